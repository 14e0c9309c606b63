import re
import subprocess
import sys

import pytest

from radeonchat.base.settings import Settings
from radeonchat.models import read_model, scan_library
from tests.support.model_files import add_blob, ollama_manifest, put, refusal, write_model


@pytest.mark.parametrize("endings", [(".part1of2", ".part2of2"), ("-split-a", "-split-b"), (".001", ".002")])
def test_the_advice_for_a_file_in_pieces_really_joins_it(tmp_path, endings):
    content = write_model(tmp_path / "source/m.gguf").read_bytes()
    folder = tmp_path / "pieces"
    folder.mkdir()
    for ending, piece in zip(endings, (content[:900], content[900:]), strict=True):
        (folder / f"my model.gguf{ending}").write_bytes(piece)
    (entry,) = scan_library(Settings(model_folders=(str(folder),)))
    finding = refusal(read_model, folder / f"my model.gguf{endings[1]}")
    assert entry.problem.cause == finding.cause == "byte_split"
    subprocess.run(re.search("`(.*)`", finding.fix)[1], shell=sys.platform != "win32", cwd=folder, check=True)
    assert (folder / "my model.gguf").read_bytes() == content


def test_a_missing_piece_is_named_before_joining(tmp_path):
    (tmp_path / "m.gguf.part1of3").write_bytes(b"GGUF")
    assert "all 3 pieces" in refusal(read_model, tmp_path / "m.gguf.part1of3").fix


@pytest.mark.parametrize(
    ("name", "architecture", "tensors", "replacement"),
    [
        ("gemma3/4b", "gemma3", ["v.blk.0.attn_q.weight"], "gemma-3 4b"),
        ("qwen3.5/9b-q8_0", "qwen35", ["mtp.fc.weight"], "unsloth/Qwen3.5-9B-MTP-GGUF:UD-Q4_K_XL"),
        ("gpt-oss/20b", "gptoss", [], "ggml-org/gpt-oss-20b-GGUF:MXFP4"),
        ("qwen3-vl/latest", "qwen3vl", ["mm.0.weight"], "qwen3-vl"),
    ],
)
def test_a_file_that_only_ollama_loads_is_marked_with_its_replacement(
    tmp_path, name, architecture, tensors, replacement
):
    store = tmp_path / "store"
    blob = add_blob(store, write_model(tmp_path / "m.gguf", architecture, tensors=tensors).read_bytes())
    put(store / "manifests/ollama.com/library" / name, ollama_manifest(model=blob))
    (entry,) = scan_library(Settings(model_folders=(str(store),)))
    assert (entry.problem.cause, entry.replacement) == ("ollama_only", replacement)
    assert replacement in entry.problem.fix
