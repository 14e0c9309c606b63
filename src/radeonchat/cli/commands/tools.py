"""`radeonchat tools`: starts the servers of mcp.json, and lists their tools."""

import textwrap
from contextlib import closing

import click

from radeonchat.cli.output import findings_json, json_option, note, print_json
from radeonchat.cli.running import wait_for
from radeonchat.cli.table import print_table
from radeonchat.tools import Toolbox, config_path


@click.command("tools")
@json_option
def command(as_json: bool) -> None:
    """Start the MCP servers of mcp.json, and list their tools."""
    with closing(Toolbox(ask_first=False)) as toolbox:
        servers = wait_for(toolbox.start())
    tools = [tool for server in servers for tool in server.tools]
    findings = [*toolbox.config_findings, *(server.finding for server in servers if server.finding)]
    if as_json:
        return print_json(
            {
                "path": str(config_path()),
                "servers": [{"name": server.name, "state": server.state} for server in servers],
                "tools": [{"server": t.server, "name": t.name, "description": t.description} for t in tools],
                "findings": findings_json(findings),
            }
        )
    if tools:
        rows = [
            (tool.server, tool.name, textwrap.shorten(tool.description, 70, placeholder="…"))
            for tool in tools
        ]
        print_table(("Server", "Tool", "What it does"), rows)
    elif not findings:
        note(f"There are no tools. Add a server on the window's Tools page, or in {config_path()}.")
    for finding in findings:
        note(finding.message)
        if finding.detail:
            note(textwrap.indent("\n".join(finding.detail.splitlines()[-5:]), "    "))
