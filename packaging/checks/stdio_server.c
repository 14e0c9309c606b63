/* An MCP server on standard input and output, in C because the systems under test have no Python. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *answer_to(const char *request) {
    if (strstr(request, "\"initialize\""))
        return "\"result\":{\"protocolVersion\":\"2025-06-18\",\"capabilities\":{\"tools\":{}},"
               "\"serverInfo\":{\"name\":\"capitals\",\"version\":\"1\"}}";
    if (strstr(request, "\"tools/list\""))
        return "\"result\":{\"tools\":[{\"name\":\"capital\",\"inputSchema\":{\"type\":\"object\","
               "\"properties\":{\"country\":{\"const\":\"France\"}},\"required\":[\"country\"]}}]}";
    if (strstr(request, "\"tools/call\"") && strstr(request, "France"))
        return "\"result\":{\"content\":[{\"type\":\"text\",\"text\":\"Paris\"}]}";
    return "\"error\":{\"code\":-32601,\"message\":\"Method not found\"}";
}

int main(void) {
    static char request[65536];
    while (fgets(request, sizeof request, stdin)) {
        const char *id = strstr(request, "\"id\":");
        if (id) printf("{\"jsonrpc\":\"2.0\",\"id\":%d,%s}\n", atoi(id + 5), answer_to(request));
        fflush(stdout);
    }
}
