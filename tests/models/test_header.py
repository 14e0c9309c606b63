import os
import re
import struct
import sys
import tracemalloc
from pathlib import Path

import gguf
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from radeonchat.base.findings import RadeonChatError
from radeonchat.models import is_supported_architecture, read_model
from radeonchat.models.gguf import header
from radeonchat.models.gguf.architectures import architecture_kinds
from radeonchat.models.gguf.info import Part, assemble, read_file_header
from radeonchat.models.gguf.quantisation import FILE_TYPES, TENSOR_TYPES, quantisation_in
from tests.support.model_files import refusal, write_model
from tests.support.shapes import write_shape


def parse(content, size=None, spans=None, fetched=None):
    def fetch(offset, count):
        if fetched is not None:
            fetched.append(count)
        return content[offset : offset + count].ljust(count, b"\0")

    return header.read_header(fetch, size or len(content), "m.gguf", spans)


def text(value):
    return struct.pack("<Q", len(value)) + value


def start(tensors, keys):
    return b"GGUF" + struct.pack("<IQQ", 3, tensors, keys)


@pytest.mark.parametrize("shape", ["tiny-llama", "tiny-hybrid", "tiny-gemma4", "tiny-moe"])
def test_agrees_with_the_reference_reader(tmp_path, shape):
    path = write_shape(shape, tmp_path / "m.gguf", random=False, type=gguf.GGMLQuantizationType.Q8_0)
    model, reference = read_model(path), gguf.GGUFReader(path)
    assert [(t.name, t.shape, t.ggml_type, t.bytes) for t in model.tensors] == [
        (t.name, tuple(t.shape), t.tensor_type, t.n_bytes) for t in reference.tensors
    ]
    expected = {
        key: tuple(field.contents()) if len(field.types) > 1 else field.contents()
        for key, field in reference.fields.items()
        if not key.startswith("GGUF.") and not (key.startswith("tokenizer.") and len(field.types) > 1)
    }
    assert model.metadata == expected
    assert model.vocab_size == len(reference.fields["tokenizer.ggml.tokens"].data)
    assert (model.quantisation, model.bytes) == ("Q8_0", path.stat().st_size)


def test_steps_over_real_vocabularies(engine_source):
    llama3 = read_file_header(engine_source / "models/ggml-vocab-llama-bpe.gguf")
    assert llama3.list_lengths["tokenizer.ggml.tokens"] == 128256
    assert llama3.metadata["tokenizer.ggml.bos_token_id"] == 128000
    for path in (engine_source / "models").glob("ggml-vocab-*.gguf"):
        assert 0 <= path.stat().st_size - read_file_header(path).file_bytes < 32, path


@pytest.mark.parametrize("window", [1, 7, 8, 9, 61])
def test_any_size_of_read_gives_the_same_header(tmp_path, monkeypatch, window):
    content = write_model(tmp_path / "m.gguf", words=200).read_bytes()
    whole = parse(content)
    monkeypatch.setattr(header, "FIRST_READ", window)
    monkeypatch.setattr(header, "LARGEST_READ", window)
    assert parse(content) == whole


def test_a_known_vocabulary_is_not_fetched_again_and_a_wrong_guess_is_harmless(tmp_path):
    content = write_model(tmp_path / "m.gguf", words=60_000).read_bytes()
    spans, first, second = {}, [], []
    whole = parse(content, spans=spans, fetched=first)
    assert parse(content, spans=spans, fetched=second) == whole
    assert sum(second) < sum(first) / 4
    for error in (-9, -1, 1, 8, 2**40):
        assert parse(content, spans={key: span + error for key, span in spans.items()}) == whole


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "empty"),
        (b"\n<!DOCTYPE html><html>", "web page"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (b"PK\x03\x04", "not a GGUF model"),
        (b"GG", "not a GGUF model"),
        (b"GGUF\x03\0", "cut short"),
        (b"GGUF" + struct.pack(">IQQ", 3, 1, 1), "version"),
    ],
)
def test_other_files_are_named_for_what_they_are(tmp_path, content, words):
    (tmp_path / "m.gguf").write_bytes(content)
    finding = refusal(read_model, tmp_path / "m.gguf")
    assert finding.cause == "corrupt_model"
    assert words in finding.title


def test_a_file_cut_anywhere_is_refused(tmp_path):
    content = write_model(tmp_path / "m.gguf", rows=1).read_bytes()
    for length in range(1, len(content)):

        def read(cut=content[:length]):
            assemble([Part(Path("m.gguf"), len(cut), "", parse(cut))])

        assert refusal(read).cause == "corrupt_model", length
    (tmp_path / "m.gguf").write_bytes(content[:-1])
    assert "cut short by 1 byte." in refusal(read_model, tmp_path / "m.gguf").title


ABSURD = {
    "tensors": start(2**60, 0),
    "keys": start(0, 2**60),
    "key length": start(0, 1) + struct.pack("<Q", 2**62),
    "string length": start(0, 1) + text(b"k") + struct.pack("<IQ", 8, 2**63),
    "number of strings": start(0, 1) + text(b"k") + struct.pack("<IIQ", 9, 8, 2**40),
    "length in a list": start(0, 1) + text(b"k") + struct.pack("<IIQQ", 9, 8, 2, 2**64 - 1),
    "number of numbers": start(0, 1) + text(b"k") + struct.pack("<IIQ", 9, 4, 2**61),
    "nested list": start(0, 1) + text(b"k") + struct.pack("<IIQ", 9, 9, 1),
    "rank": start(1, 0) + text(b"t") + struct.pack("<I", 2**31),
    "tensor size": start(1, 0) + text(b"t") + struct.pack("<IQQIQ", 2, 2**40, 2**40, 0, 0),
    "tensor offset": start(1, 0) + text(b"t") + struct.pack("<IQIQ", 1, 8, 0, 2**50),
    "alignment": start(0, 1) + text(b"general.alignment") + struct.pack("<II", 4, 0),
}


@pytest.mark.parametrize("what", ABSURD)
def test_absurd_claims_in_a_huge_file_are_refused_after_one_read(what):
    fetched = []
    tracemalloc.start()
    finding = refusal(parse, ABSURD[what], size=2**42, fetched=fetched)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (finding.cause, len(fetched)) == ("corrupt_model", 1)
    assert peak < 2**20


def test_the_limit_on_a_header_is_exact(tmp_path, monkeypatch):
    content = start(0, 1) + text(b"k") + struct.pack("<II", 4, 1)
    monkeypatch.setattr(header, "MAX_HEADER_BYTES", len(content))
    assert parse(content).metadata == {"k": 1}
    content = start(0, 1) + text(b"k" * 64) + struct.pack("<II", 4, 1)
    monkeypatch.setattr(header, "MAX_HEADER_BYTES", len(content) - 1)
    assert "a header of more than" in refusal(parse, content).title


def test_a_count_past_its_limit_names_the_limit():
    assert "16,385 properties, and the limit is 16,384" in refusal(parse, start(0, 2**14 + 1)).title


def test_long_values_cannot_fill_the_memory():
    def strings(length):
        return start(0, 5) + b"".join(
            text(b"k%d" % n) + struct.pack("<I", 8) + text(b"x" * length) for n in range(5)
        )

    assert parse(strings(2**20 + 1)).metadata == {}
    assert "more than 4 MiB" in refusal(parse, strings(2**20)).title


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    keys = {"llama.attention.head_count_kv": [1, 2], "general.file_type": 1, "split.count": 0}
    return write_model(tmp_path_factory.mktemp("fuzz") / "m.gguf", rows=1, words=3, keys=keys).read_bytes()


EDGES = [struct.pack("<Q", n) for n in (0, 1, 2**31, 2**63, 2**64 - 1)] + [bytes([n]) for n in range(14)]


@settings(max_examples=300)
@given(
    st.lists(
        st.tuples(st.integers(4, 640), st.sampled_from(EDGES) | st.binary(max_size=8), st.integers(-1, 1)),
        max_size=4,
    )
)
def test_fuzzed_headers_give_a_model_or_a_finding(sample, edits):
    content = bytearray(sample)
    for position, patch, slip in edits:
        content[position : position + len(patch) + slip] = patch
    try:
        model = assemble([Part(Path("m.gguf"), len(content), "", parse(bytes(content)))])
    except RadeonChatError as error:
        assert error.finding.cause in (
            "corrupt_model",
            "not_a_chat_model",
            "missing_shard",
            "unsupported_architecture",
        )
    else:
        assert sum(tensor.bytes for tensor in model.tensors) <= len(content)


def test_an_unknown_architecture_is_readable_and_an_unknown_number_format_is_not(tmp_path):
    path = write_model(tmp_path / "m.gguf", keys={})
    path.write_bytes(path.read_bytes().replace(text(b"llama"), text(b"novel")))
    model = read_model(path)
    assert (model.architecture, model.block_count) == ("novel", 2)
    assert not is_supported_architecture("novel")
    future = start(1, 0) + text(b"t") + struct.pack("<IQIQ", 1, 32, 137, 0)
    assert refusal(parse, future).cause == "unsupported_architecture"


def test_the_fingerprint_follows_the_file(tmp_path):
    path = write_model(tmp_path / "m.gguf")
    before = read_model(path).fingerprint
    assert read_model(path).fingerprint == before
    os.utime(path, (1, 1))
    assert read_model(path).fingerprint != before


def test_what_is_no_file_is_refused(tmp_path):
    assert refusal(read_model, tmp_path / "absent.gguf").cause == "file_not_found"
    assert refusal(read_model, tmp_path / "absent-00001-of-00002.gguf").cause == "file_not_found"
    assert "not a file" in refusal(read_model, tmp_path).title


@pytest.mark.skipif(sys.platform == "win32", reason="named pipes are not files there")
def test_a_pipe_does_not_hang_the_reader(tmp_path):
    os.mkfifo(tmp_path / "pipe.gguf")
    assert "not a file" in refusal(read_model, tmp_path / "pipe.gguf").title


def test_parts_that_were_renamed_or_swapped_are_refused(tmp_path):
    first = write_model(tmp_path / "m.gguf", parts=2)
    second = first.with_name("m-00002-of-00002.gguf")
    (tmp_path / "alone.gguf").write_bytes(second.read_bytes())
    assert "only part 2 of a model in 2 parts" in refusal(read_model, tmp_path / "alone.gguf").title
    second.write_bytes(first.read_bytes())
    assert "is not part 2 of 2" in refusal(read_model, first).title


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Qwen3.5-9B-UD-Q4_K_XL", "UD-Q4_K_XL"),
        ("llama-2-7b.q5_k_m", "Q5_K_M"),
        ("BF16/gemma-BF16-IQ2_XXS", "IQ2_XXS"),
        ("gpt-oss-20b-mxfp4", "MXFP4"),
        ("tiny_IQ4_NL", "IQ4_NL"),
        ("Qwen3-0.6B", ""),
    ],
)
def test_quantisations_in_names(name, expected):
    assert quantisation_in(name) == expected


def test_the_tables_match_the_pinned_engine(engine_source):
    names = (
        (engine_source / "src/llama-arch.cpp").read_text("utf-8").split("LLM_ARCH_NAMES = ")[1].split("};")[0]
    )
    assert set(architecture_kinds()) == set(re.findall(r'"([^"(]+)"\s*}', names))
    types = re.findall(
        r"^\s+GGML_TYPE_(\w+)\s+= (\d+)", (engine_source / "ggml/include/ggml.h").read_text("utf-8"), re.M
    )
    assert {number: row[0] for number, row in TENSOR_TYPES.items()} == {
        int(n): t for t, n in types if t != "COUNT"
    }
    for kind, sizes in gguf.GGML_QUANT_SIZES.items():
        assert (
            TENSOR_TYPES[kind][1:] == sizes or kind.name == "Q8_1"
        )  # never stored; the package's figure is old
    files = re.findall(
        r"^\s+LLAMA_FTYPE_(?:ALL|MOSTLY)_\w+\s+= (\d+)",
        (engine_source / "include/llama.h").read_text("utf-8"),
        re.M,
    )
    assert set(FILE_TYPES) == set(map(int, files))
