"""`ask --attach` with real engines: long files, folders, encodings and pictures."""

import json

import pytest

from tests.cli.test_ask import failure_of, radeonchat
from tests.documents.samples import at, pdf, png
from tests.support.vision import write_seeing_model

QUICK = ("--backend", "cpu", "--max-tokens", 1, "--context", 4096)


def answer(*arguments):
    return json.loads(radeonchat("ask", *arguments, *QUICK, "--json").stdout)


@pytest.mark.parametrize("embedder", [None, "bert"])
def test_a_folder_with_a_long_pdf_is_searched(tiny, tmp_path, embedder):
    pages = [at(9, 700, f"Step {number}: tighten the bolts. " * 4, 6) for number in range(60)]
    pages[41] = at(9, 700, "The relief valve opens at nine bar.")
    (tmp_path / "manual.pdf").write_bytes(pdf(*pages))
    (tmp_path / ".env").write_text("The relief valve has a secret.")
    options = ("--embedding-model", tiny(embedder)) if embedder else ()
    result = answer(tiny(), "When does the relief valve open?", "--attach", tmp_path, *options)
    assert result["sources"][0] == {
        "name": f"{tmp_path.name}/manual.pdf",
        "page": 42,
        "text": "The relief valve opens at nine bar.",
    }
    assert [finding["cause"] for finding in result["findings"]] == ["files_skipped"]


def test_a_guessed_encoding_is_a_finding_until_one_is_given(tiny, tmp_path):
    (note := tmp_path / "note.txt").write_bytes("Hélène, 20°C".encode("cp1252"))
    assert [each["cause"] for each in answer(tiny(), "Hi", "--attach", note)["findings"]] == [
        "encoding_guessed"
    ]
    result = answer(tiny(), "Hi", "--attach", note, "--encoding", "windows-1252")
    assert (result["findings"], result["sources"]) == ([], [])


def test_pictures_and_scans_reach_only_a_model_that_sees(tiny, tmp_path):
    (photo := tmp_path / "photo.PNG").write_bytes(png())
    (scan := tmp_path / "scan.pdf").write_bytes(pdf("", scanned=True))
    assert failure_of(tiny(), "Hi", "--attach", photo, *QUICK)["cause"] == "no_vision"
    assert failure_of(tiny(), "Hi", "--attach", scan, *QUICK)["cause"] == "attachment_scanned"
    model, _ = write_seeing_model("gemma", tmp_path)
    one, two = (answer(model, "Hi", "--attach", photo, *more) for more in ((), ("--attach", scan)))
    assert one["prompt_tokens"] < two["prompt_tokens"]
