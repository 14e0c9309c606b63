"""Entries for mcp.json."""

import json
import sys
from pathlib import Path

from radeonchat.tools import config_path, parse_servers

TIME = {"command": sys.executable, "args": ["-m", "mcp_server_time", "--local-timezone", "UTC"]}
GIT = {"command": sys.executable, "args": ["-m", "mcp_server_git"]}
PATIENT = {"timeoutSeconds": 120}


def odd(folder, mode="plain", **keys):
    script = Path(__file__).with_name("odd_server.py")
    return {"command": sys.executable, "args": [str(script), mode, str(folder)]} | PATIENT | keys


def calls_made(folder):
    return (folder / "calls").read_text().split() if (folder / "calls").exists() else []


def write_config(**servers):
    config_path().parent.mkdir(parents=True, exist_ok=True)
    config_path().write_text(json.dumps({"mcpServers": servers}))


def add(toolbox, **servers):
    """As the user does on the Tools page."""
    toolbox.add(parse_servers(json.dumps(servers), "The snippet")[0]).result()
