"""Tools for the model, from the MCP servers that the user has added."""

from radeonchat.tools.config import ServerConfig, parse_servers
from radeonchat.tools.config_file import config_path, other_apps
from radeonchat.tools.toolbox import Toolbox
from radeonchat.tools.values import Server, Tool, ToolResult, by_call_name, server_of

__all__ = [
    "Server",
    "ServerConfig",
    "Tool",
    "ToolResult",
    "Toolbox",
    "by_call_name",
    "config_path",
    "other_apps",
    "parse_servers",
    "server_of",
]
