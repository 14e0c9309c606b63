"""The commands whose libraries load late, and which a bundle could therefore lack unnoticed."""

import io
import json
import socket
import threading
from pathlib import Path
from typing import Literal

import uvicorn
from mcp.server.mcpserver import MCPServer
from openpyxl import Workbook
from PIL import Image
from pypdf import PdfWriter
from toolbox import VERSION, emptied

from checks.using import QUESTION, Command, ask
from radeonchat.base.program import COMMANDS
from tests.support.vision import write_seeing_model

PDF = b"""%PDF-1.4
1 0 obj <</Type /Catalog /Pages 2 0 R>> endobj
2 0 obj <</Type /Pages /Kids [3 0 R] /Count 1>> endobj
3 0 obj <</Type /Page /Parent 2 0 R /MediaBox [0 0 200 200] /Contents 4 0 R
/Resources <</Font <</F <</Type /Font /Subtype /Type1 /BaseFont /Helvetica>>>>>>>> endobj
4 0 obj <</Length 56>> stream
BT /F 9 Tf 9 9 Td (The capital of France is Paris.) Tj ET
endstream endobj
trailer <</Root 1 0 R /Size 5>>
startxref
0
%%EOF"""


def use_commands(radeonchat: Command, model: object, folder: Path, folder_as_seen: str) -> None:
    assert VERSION in radeonchat("--version")
    listing = radeonchat("--help")
    assert all(command in listing for command in COMMANDS)
    assert "gpus" in json.loads(radeonchat("doctor", "--json"))
    assert json.loads(radeonchat("plan", model, "--vram=8192", "--json"))["fits"]
    assert json.loads(radeonchat("engines", "list", "--json"))

    (folder / "old.txt").write_bytes("Le siège du gouvernement français est à Paris, déjà.".encode("cp1252"))
    plain = PdfWriter(clone_from=io.BytesIO(PDF))
    plain.encrypt("", "owner", algorithm="AES-128")
    plain.write(folder / "locked.pdf")
    (folder / "page.html").write_text("<h1>Paris</h1>")
    workbook = Workbook()
    workbook.active.append(["Paris"])
    workbook.save(folder / "sheet.xlsx")
    names = ("old.txt", "locked.pdf", "page.html", "sheet.xlsx")
    ask(radeonchat, model, *(f"--attach={folder_as_seen}/{name}" for name in names))
    see_a_picture(radeonchat, folder, folder_as_seen)


def see_a_picture(radeonchat: Command, folder: Path, folder_as_seen: str) -> None:
    model, _projector = write_seeing_model("qwen", emptied(folder / "seeing"))
    Image.new("RGB", (64, 64), "red").save(folder / "picture.webp")
    asked = [f"{folder_as_seen}/seeing/{model.name}", "What is this?", "--max-tokens=1", "--json"]
    without = json.loads(radeonchat("ask", *asked))
    seen = json.loads(radeonchat("ask", *asked, f"--attach={folder_as_seen}/picture.webp"))
    assert seen["prompt_tokens"] > without["prompt_tokens"]


def call_a_tool(radeonchat: Command, model: object, settings_folder: Path) -> None:
    """The server runs here, since the system under test has no Python. The call is held to its schema."""
    server = MCPServer("capitals")

    @server.tool()
    def capital(country: Literal["France"]) -> str:
        return "Paris"

    with socket.create_server(("127.0.0.1", 0)) as listener:
        web = uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="error"))
        serving = threading.Thread(target=web.run, args=([listener],))
        serving.start()
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        settings_folder.mkdir(parents=True, exist_ok=True)
        (settings_folder / "mcp.json").write_text(json.dumps({"mcpServers": {"capitals": {"url": address}}}))
        try:
            options = ["--tool=capital", "--require-tool", "--temperature=0", "--max-tokens=60", "--json"]
            calls = json.loads(radeonchat("ask", model, QUESTION, *options))["tool_calls"]
        finally:
            web.should_exit = True
            serving.join()
            (settings_folder / "mcp.json").unlink()
    assert calls and "Paris" in calls[0]["result"], calls
