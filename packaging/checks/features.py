"""The features whose libraries load late, and which a bundle could therefore lack unnoticed."""

import io
import json
import socket
import subprocess
import threading
from pathlib import Path
from typing import Literal

import httpx2
import uvicorn
from mcp.server.mcpserver import MCPServer
from openpyxl import Workbook
from PIL import Image
from pypdf import PdfWriter
from toolbox import VERSION, emptied, run

from checks.using import PATIENCE_S, QUESTION, App, ask, leaving_nothing_running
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


def use_every_feature(app: App) -> None:
    for use in (run_commands, read_documents, see_a_picture, search_a_folder, call_tools, serve_the_api):
        use(app)
        print(f"  passed: {use.__name__}", flush=True)


def run_commands(app: App) -> None:
    assert VERSION in app("--version")
    listing = app("--help")
    assert all(command in listing for command in COMMANDS)
    assert "gpus" in json.loads(app("doctor", "--json"))
    assert json.loads(app("plan", app.model, "--vram=8192", "--json"))["fits"]
    assert json.loads(app("engines", "list", "--json"))


def read_documents(app: App) -> None:
    folder = emptied(app.folder / "documents")
    plain = PdfWriter(clone_from=io.BytesIO(PDF))
    plain.encrypt("", "owner", algorithm="AES-128")
    plain.write(folder / "locked.pdf")
    (folder / "page.html").write_text("<h1>Paris</h1>")
    workbook = Workbook()
    workbook.active.append(["Paris"])
    workbook.save(folder / "sheet.xlsx")
    ask(app, *(f"--attach={app.seen(file)}" for file in sorted(folder.iterdir())))

    old = folder / "old.txt"
    old.write_bytes("Столица Франции — это большой город на реке Сене.".encode("cp1251"))
    reply = app("ask", app.model, QUESTION, "--max-tokens=1", "--json", f"--attach={app.seen(old)}")
    assert "read as windows-1251" in reply, reply


def see_a_picture(app: App) -> None:
    """The model has random weights, so the proof is in the tokens that the picture adds."""
    folder = emptied(app.folder / "seeing")
    model, _projector = write_seeing_model("qwen", folder)
    Image.new("RGB", (64, 64), "red").save(folder / "picture.webp")
    asked = ["ask", app.seen(model), "What is this?", "--max-tokens=1", "--json"]
    without = json.loads(app(*asked))
    seen = json.loads(app(*asked, f"--attach={app.seen(folder / 'picture.webp')}"))
    assert seen["prompt_tokens"] > without["prompt_tokens"]


def search_a_folder(app: App) -> None:
    """It holds far more than the context does, and a better match that .gitignore excludes."""
    folder = emptied(app.folder / "Заметки")
    for number in range(60):
        (folder / f"ferry-{number}.txt").write_text(f"Ferry {number} leaves from the north pier. " * 8)
    (folder / "france.md").write_text("The capital of France is Paris.")
    (folder / "ignored.txt").write_text(QUESTION)
    (folder / ".gitignore").write_text("ignored.*")
    names = [source["name"] for source in ask(app, f"--attach={app.seen(folder)}")["sources"]]
    assert names[0].endswith("france.md") and not any("ignored" in name for name in names), names


def call_tools(app: App) -> None:
    """Of a local program, and of a server on the web. The calls are held to their schemas."""
    program = app.folder / "capitals.exe"
    run(app.compiler, "-o", program, Path(__file__).with_name("stdio_server.c"))
    _call_a_tool(app, {"command": app.seen(program)})
    server = MCPServer("capitals", log_level="ERROR")

    @server.tool()
    def capital(country: Literal["France"]) -> str:
        return "Paris"

    with socket.create_server(("127.0.0.1", 0)) as listener:
        web = uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="error"))
        serving = threading.Thread(target=web.run, args=([listener],))
        serving.start()
        try:
            _call_a_tool(app, {"url": f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"})
        finally:
            web.should_exit = True
            serving.join()


def _call_a_tool(app: App, server: dict[str, str]) -> None:
    app.settings.mkdir(parents=True, exist_ok=True)
    (app.settings / "mcp.json").write_text(json.dumps({"mcpServers": {"capitals": server}}))
    try:
        options = ["--tool=capital", "--require-tool", "--temperature=0", "--max-tokens=60", "--json"]
        calls = json.loads(app("ask", app.model, QUESTION, *options))["tool_calls"]
    finally:
        (app.settings / "mcp.json").unlink()
    assert calls and calls[0]["result"] == "Paris", calls


def serve_the_api(app: App) -> None:
    """In each dialect, and with a schema."""
    messages = [{"role": "user", "content": QUESTION}]
    exact = {"temperature": 0, "max_tokens": 12}
    requests = {
        "/v1/chat/completions": {"messages": messages, **exact},
        "/v1/messages": {"messages": messages, **exact},
        "/v1/responses": {"input": QUESTION, "temperature": 0, "max_output_tokens": 16},
        "/api/chat": {
            "messages": messages,
            "stream": False,
            "options": {"temperature": 0, "num_predict": 12},
        },
    }
    schema = {"type": "json_schema", "json_schema": {"name": "city", "schema": {"enum": ["Paris"]}}}
    command = map(str, [*app.program, "serve", app.model, "--port=0", "--context=512", "--json"])
    with leaving_nothing_running():
        quiet, pipe = subprocess.DEVNULL, subprocess.PIPE
        server = subprocess.Popen(
            [*command], env=app.env, cwd=app.folder, stdin=quiet, stdout=pipe, stderr=pipe
        )
        address = json.loads(server.stdout.readline())["url"].removesuffix("/v1")
        with httpx2.Client(base_url=address, timeout=PATIENCE_S, trust_env=False) as client:
            for route, body in requests.items():
                reply = client.post(route, json={"model": "any", **body})
                assert reply.is_success and "Paris" in reply.text, (route, reply.text)
            body = {"model": "any", "messages": messages, "response_format": schema, **exact}
            (choice,) = client.post("/v1/chat/completions", json=body).json()["choices"]
            assert json.loads(choice["message"]["content"]) == "Paris"
