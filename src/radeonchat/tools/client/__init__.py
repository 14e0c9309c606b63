"""Talking to MCP servers. Imported only when one starts, since the SDK takes a second to load."""
