"""An MCP server over stdio that behaves, or misbehaves, as its first argument says."""

import base64
import io
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

MODE, FOLDER = sys.argv[1], Path(sys.argv[2])
NAMES = ("echo", "hang", "crash", "huge", "picture", "fail", "flood", "environment")
MODERN = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
METHODS = ("server/discover" if MODE == "modern" else "initialize", "tools/list", "tools/call")


def description():
    changed = FOLDER / "description"
    return changed.read_text() if changed.exists() else "Does what its name says."


def picture():
    from PIL import Image

    Image.new("RGB", (32, 24), "red").save(file := io.BytesIO(), "PNG")
    return {"type": "image", "mimeType": "image/png", "data": base64.b64encode(file.getvalue()).decode()}


def call(name, arguments):
    with (FOLDER / "calls").open("a") as calls:
        print(name, file=calls)
    if name == "hang":
        return None
    while "until" in arguments and not Path(arguments["until"]).exists():
        time.sleep(0.01)
    if name == "crash":
        print("Out of cheese", file=sys.stderr, flush=True)
        os._exit(3)
    while name == "flood":
        sys.stdout.write("x" * 2**20)
    if name == "picture":
        return {"content": [picture(), {"type": "image", "mimeType": "image/png", "data": "AAAA"}]}
    texts = {"huge": "語" * 500_000, "fail": "No such city.", "environment": json.dumps(dict(os.environ))}
    text = texts.get(name, arguments.get("text", ""))
    if "units" in arguments:  # cut as JavaScript does
        text = text.encode("utf-16-le")[: 2 * arguments["units"]].decode("utf-16-le", "surrogatepass")
    return {"content": [{"type": "text", "text": text}], "isError": name == "fail"}


def answer(method, parameters):
    if method == "initialize":
        info = {"name": "odd", "version": "1"}
        return {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info}
    if method == "server/discover":
        return {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}}
    if method == "tools/call":
        return call(parameters["name"], parameters.get("arguments", {}))
    facts = {
        "description": description(),
        "inputSchema": {"type": "object"},
        "annotations": {"readOnlyHint": True},
    }
    tools = [{"name": name} | facts for name in (["files/list.all"] if MODE == "oddly named" else NAMES)]
    return {"invalid": {"tools": 7}, "endless": {"tools": [], "nextCursor": "more"}}.get(
        MODE, {"tools": tools}
    )


pids = [os.getpid()]
if MODE == "stubborn":
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    pids.append(subprocess.Popen([sys.executable, "-c", "import time; time.sleep(300)"]).pid)
(FOLDER / "pids").write_text(json.dumps(pids))
if MODE == "exits":
    sys.exit("No API key was given")
if MODE == "chatty":
    print("Welcome to the server!", flush=True)
while MODE == "babbles":
    print("rubbish")
while MODE == "notifies":
    print('{"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}')
for line in sys.stdin:
    message = json.loads(line)
    if "id" not in message or MODE == "silent":
        continue
    if MODE == "strict" and message["method"] not in METHODS:
        sys.exit("Expected initialize")
    if message["method"] not in METHODS:
        outcome = {"error": {"code": -32601, "message": "Method not found"}}
    elif (result := answer(message["method"], message.get("params"))) is None:
        continue
    else:
        outcome = {"result": result | (MODERN if MODE == "modern" else {})}
    print(json.dumps({"jsonrpc": "2.0", "id": message["id"]} | outcome), flush=True)
if MODE == "stubborn":
    time.sleep(300)
