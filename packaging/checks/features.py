"""The commands whose libraries load late, and which a bundle could therefore lack unnoticed."""

import io
import json
from pathlib import Path

from pypdf import PdfWriter
from toolbox import VERSION

from checks.using import Command, ask
from radeonchat.base.program import COMMANDS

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
    ask(radeonchat, model, *(f"--attach={folder_as_seen}/{name}" for name in ("old.txt", "locked.pdf")))
