import json
import subprocess
import sys

import pytest

from radeonchat.base import folders
from radeonchat.cli.main import run
from tests.support.shapes import write_shape
from tests.support.vision import picture, write_seeing_model


def radeonchat(*arguments, stdin=None):
    command = [sys.executable, "-m", "radeonchat", *map(str, arguments)]
    done = subprocess.run(command, input=stdin, capture_output=True, timeout=300)
    assert b"Traceback" not in done.stderr
    return done


def failure_of(*arguments):
    done = radeonchat("ask", *arguments, "--json")
    assert done.returncode != 0
    return json.loads(done.stdout)["error"]


def test_it_answers_from_stdin_and_an_attachment(smol_model, tmp_path):
    (note := tmp_path / "note.txt").write_text("The cat is called Biscuit.", encoding="utf-16")
    options = ["--attach", note, "--backend", "cpu", "--temperature", 0, "--max-tokens", 20, "--json"]
    result = json.loads(radeonchat("ask", smol_model, "-", *options, stdin=b"What is the cat called?").stdout)
    assert "Biscuit" in result["text"]
    assert (result["backend"], result["layers"], result["findings"]) == ("cpu", 0, [])
    assert result["tokens"] > 0 < result["tokens_per_second"]


def test_a_fallback_exits_zero_and_is_reported_unless_strict(tiny):
    done = radeonchat("ask", tiny(), "Hi", "--backend", "rocm", "--max-tokens", 2, "--json")
    result = json.loads(done.stdout)
    assert (done.returncode, result["requested_backend"]) == (0, "rocm")
    assert result["backend"] != "rocm"
    assert "ROCm" in result["findings"][0]["title"]
    assert (
        failure_of(tiny(), "Hi", "--backend", "rocm", "--strict")["cause"] == result["findings"][0]["cause"]
    )


def test_model_text_cannot_drive_the_terminal(tiny):
    output = radeonchat(
        "ask", tiny(), "Hi", "--backend", "cpu", "--temperature", 50, "--max-tokens", 1500, "--seed", 1
    )
    assert len(output.stdout) > 100
    assert not {byte for byte in output.stdout if byte < 32} - set(b"\n\r\t")


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda raw: b"", "corrupt_model"),
        (lambda raw: b"<!DOCTYPE html><html>Sign in</html>", "corrupt_model"),
        (lambda raw: raw[:300], "corrupt_model"),
        (lambda raw: raw[:-100], "corrupt_model"),
        (lambda raw: raw.replace(b"blk.1.ffn_up", b"blk.1.ffn_xx"), "unsupported_architecture"),
        (lambda raw: raw.replace(b"llama", b"lxaxa"), "unsupported_architecture"),
    ],
    ids=["empty", "html", "cut header", "cut weights", "tensor missing", "architecture"],
)
def test_a_bad_file_gets_its_cause(tiny, tmp_path, damage, cause):
    (path := tmp_path / "bad.gguf").write_bytes(damage(tiny().read_bytes()))
    assert failure_of(path, "Hi")["cause"] == cause


def test_weights_of_zeros_are_the_models_fault(tmp_path):
    assert (
        failure_of(write_shape("tiny-llama", tmp_path / "zeros.gguf", random=False), "Hi")["cause"]
        == "corrupt_model"
    )


def test_a_prompt_longer_than_the_context(tiny):
    error = failure_of(tiny(), "x" * 600, "--context", 256)
    assert error["cause"] == "prompt_too_long"
    assert "256" in error["message"]


@pytest.mark.parametrize(
    "option",
    [
        ("--context", -5),
        ("--context", 2**32 + 512),
        ("--max-tokens", 0),
        ("--temperature", "nan"),
        ("--device", "0000:99:00.0"),
    ],
)
def test_a_bad_value_is_refused(tiny, option):
    assert failure_of(tiny(), "Hi", *option)["cause"] in ("usage", "invalid_request")


def test_bench_names_a_winner(tiny):
    result = json.loads(radeonchat("bench", tiny(), "--context", 256, "--json").stdout)
    assert result["winner"] in {run["backend"] for run in result["runs"]}
    assert all(run["tokens_per_second"] > 0 < run["prompt_tokens_per_second"] for run in result["runs"])


def answer(*arguments, stdin=None):
    done = radeonchat("ask", *arguments, "--backend", "cpu", "--max-tokens", 8, "--json", stdin=stdin)
    assert done.returncode == 0, done.stdout
    return json.loads(done.stdout)


def test_a_picture_reaches_a_model_that_sees_and_no_other(tiny, tmp_path):
    model, projector = write_seeing_model("gemma", tmp_path)
    (path := tmp_path / "shot.PNG").write_bytes(picture(1).data)
    seen = answer(model, "What?", "--attach", path)["prompt_tokens"]
    apart = projector.rename(tmp_path / "apart.bin")
    assert failure_of(model, "What?", "--attach", path)["cause"] == "no_vision"
    assert answer(model, "What?", "--attach", path, "--projector", apart)["prompt_tokens"] == seen


def test_a_folder_is_searched_and_what_that_leaves_on_disk_can_be_cleared(tiny, tmp_path):
    for number in range(30):
        (tmp_path / f"{number}.txt").write_text(
            f"Shed {number} holds {'the okapi' if number == 9 else 'hay'}. " * 8
        )
    options = ["--attach", tmp_path, "--context", 2048, "--embedding-model", tiny("embedder")]
    result = answer(tiny(), "Where is the okapi?", *options)
    assert result["sources"][0].keys() == {"name", "page", "text"} and not result["findings"]
    assert any(source["name"].endswith("9.txt") and "okapi" in source["text"] for source in result["sources"])

    def kept():
        return [
            path for name in ("prompts", "documents") for path in (folders.cache_dir() / name).rglob("*.*")
        ]

    assert len(kept()) >= 2
    assert radeonchat("chats", "clear-cache").returncode == 0 and not kept()


def test_a_guessed_encoding_is_named_unless_it_is_given(tiny):
    text = "Hélène a préféré le café très sucré à la crème brûlée. ".encode("cp1252")
    assert [finding["cause"] for finding in answer(tiny(), "-", stdin=text)["findings"]] == [
        "encoding_guessed"
    ]
    assert answer(tiny(), "-", "--encoding", "cp1252", stdin=text)["findings"] == []


def test_a_draft_model_is_reported(tiny):
    result = answer(tiny(), "Hi", "--draft", tiny(), "--temperature", 0)
    assert result["drafter"] == "model" and result["drafted_tokens"] >= result["accepted_tokens"]
    assert answer(tiny(), "Hi", "--no-speculation")["drafter"] is None


def test_more_than_a_hundred_attachments_are_refused(tiny):
    assert failure_of(tiny(), "Hi", *["--attach", __file__] * 101)["cause"] == "too_many_attachments"


@pytest.mark.parametrize(
    ("stdin", "cause"),
    [("Hello".encode("utf-16-le"), "invalid_request"), (b"a" * (32 * 2**20 + 1), "prompt_too_long")],
    ids=["unmarked UTF-16", "too large"],
)
def test_a_prompt_on_stdin_that_cannot_be_used_is_refused(tiny, stdin, cause):
    done = radeonchat("ask", tiny(), "-", "--json", stdin=stdin)
    assert json.loads(done.stdout)["error"]["cause"] == cause


def test_a_closed_input_counts_as_an_empty_one(tiny, monkeypatch, capsys):
    monkeypatch.setattr(sys, "stdin", None)
    assert run(["ask", str(tiny()), "-", "--json"]) == 1
    assert json.loads(capsys.readouterr().out)["error"]["cause"] == "invalid_request"


def test_bench_shows_its_table_and_fails_if_the_winner_cannot_be_stored(tiny):
    (folders.data_dir() / "tuning.json").mkdir(parents=True)
    done = radeonchat("bench", tiny())
    assert done.returncode == 1 and b"CPU" in done.stdout and b"tuning.json" in done.stderr
