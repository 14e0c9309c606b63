import math

import pytest
from gguf import GGMLQuantizationType as Type
from msgspec.structs import replace

from radeonchat.app.advice.first_download import greeting, order_starter, suggestions
from radeonchat.app.advice.recommend import (
    Fit,
    Offer,
    best_first,
    better_fit,
    fit_of,
    preselect,
)
from radeonchat.base.findings import Finding
from radeonchat.base.settings import Settings
from radeonchat.base.text import GIB
from radeonchat.hardware import Gpu, Machine
from radeonchat.models import LibraryEntry, Starter, Variant, parse_address, read_model, starters
from radeonchat.models.hub.repository import RemoteFile
from tests.support.model_files import refusal, write_model
from tests.support.planning import budget, changed_model, model
from tests.support.shapes import write_shape


@pytest.mark.parametrize(
    ("shape", "memory", "level", "words"),
    [
        ("llama-8b-q8", budget(16), "gpu", "Fits the GPU"),
        ("llama-8b-q8", budget(6), "partial", "/33 on the GPU"),
        ("qwen3-30b-a3b", budget(8), "partial", "GPU and RAM"),
        ("llama-8b-q8", budget(), "cpu", "On the CPU"),
        ("llama-70b", budget(8, ram_gib=8), "too_big", "Too big"),
    ],
)
def test_fit_in_words(shape, memory, level, words):
    fit = fit_of(model(shape), memory)
    assert fit.level == level
    assert words in fit.text
    assert fit.speed.endswith("tok/s") == (level != "too_big")


def offers_on(memory):
    found = []
    for kind in (Type.Q4_0, Type.Q8_0, Type.F16):
        info = changed_model("llama-8b-q4", type=kind, vocabulary=512)
        bits = 8 * info.bytes / sum(math.prod(tensor.shape) for tensor in info.tensors)
        found.append(
            Offer(Variant(kind.name, (RemoteFile("m.gguf", info.bytes),)), fit_of(info, memory), bits)
        )
    return found


@pytest.mark.parametrize(
    ("memory", "expected"),
    [
        (budget(48), "Q8_0"),
        (budget(16), "Q8_0"),
        (budget(6), "Q4_0"),
        (budget(2), "Q4_0"),
        (budget(), "Q4_0"),
        (budget(ram_gib=1), "Q4_0"),
        (budget(32, integrated=True, bandwidth_gbps=50), "Q4_0"),
    ],
)
def test_preselection(memory, expected):
    assert preselect(offers_on(memory)).variant.label == expected


def test_what_cannot_run_is_preselected_last():
    small, best, large = offers_on(budget(16))
    broken = replace(best, fit=None, problem=Finding("corrupt_model", "Damaged."))
    assert preselect([small, broken, large]) == small
    assert preselect([broken]) == broken


@pytest.mark.parametrize(
    ("memory", "expected"),
    [
        (budget(4), ["Qwen3 0.6B", "Qwen3.5 2B", "Qwen3.5 4B"]),
        (budget(8), ["Qwen3.5 4B", "Qwen3.5 9B", "Gemma 4 12B"]),
        (budget(16), ["Gemma 4 12B", "gpt-oss 20B", "Gemma 4 26B A4B"]),
        (budget(16, ram_gib=1), ["Gemma 4 12B", "gpt-oss 20B"]),
        (budget(ram_gib=64), ["Qwen3.5 2B", "Qwen3.5 4B", "Qwen3.5 9B"]),
        (budget(ram_gib=1), ["Qwen3 0.6B"]),
        (budget(9, integrated=True, bandwidth_gbps=90), ["Qwen3.5 4B", "Qwen3.5 9B", "Gemma 4 12B"]),
    ],
)
def test_suggestions(memory, expected):
    found = suggestions(memory)
    assert [each.starter.name for each in found] == expected
    assert [each.role for each in found].count("recommended") == 1


def test_the_rule_of_thumb_for_starters_agrees_with_the_planner():
    for shape in ("qwen3.5-9b", "gemma3-12b", "gpt-oss-20b"):
        info = model(shape)
        least = budget(info.bytes / GIB + 1.25 + 0.5)  # the headroom, and a desktop that uses 256 MiB
        assert fit_of(info, least).level == "gpu", shape


def test_every_starter_names_a_quantisation():
    assert all(parse_address(starter.address).wanted for starter in starters())


def test_a_starter_whose_file_was_renamed_still_downloads(hub, tmp_path):
    path = write_shape("tiny-llama", tmp_path / "m.gguf")
    hub.add("a/m", {"m-Q4_K_M.gguf": path, "m-Q2_K-00001-of-00002.gguf": b"x"})
    assert order_starter(Starter("M", "a/m:Q4_0", 1, ""), Settings()).variant.label == "Q4_K_M"


@pytest.mark.parametrize(
    ("file", "stated_name", "repo"),
    [
        ("Qwen3-8B-Q8_0.gguf", "Base", "z/Qwen3-8B-GGUF"),
        ("qwen3-8b.Q8_0.gguf", "Base", "z/Qwen3-8B-Q4_0-gguf"),
        ("Qwen_Qwen3-8B-Q8_0.gguf", "Base", "z/Qwen_Qwen3-8B-GGUF"),
        ("blobs/sha256-12ab", "Qwen3 8B", "z/Qwen3-8B-GGUF"),
        ("blobs/sha256-12ab", "Meta Llama 3.1 8B Instruct", "z/Meta-Llama-3.1-8B-Instruct-GGUF"),
    ],
)
def test_a_better_fit_is_a_version_of_the_same_model(hub, tmp_path, file, stated_name, repo):
    mine = read_model(write_model(tmp_path / file, keys={"general.name": stated_name}))
    files = {"m-Q4_0.gguf": write_shape("llama-8b-q4", tmp_path / "m.gguf", False)}
    name = repo.partition("/")[2]
    hub.add(f"a/DeepSeek-R1-{name}", files)
    hub.add(f"b/{name}-abliterated", files)
    hub.add(f"c/{name}", files, architecture="gemma3")
    assert refusal(better_fit, mine, Settings(), budget(16)).cause == "not_found"
    hub.add(repo, files)
    assert better_fit(mine, Settings(), budget(16))[0].name == repo


def test_the_greeting():
    card = Machine("linux", (Gpu("gpu0", "amd", "AMD Radeon RX 7600 XT"),), 32 * GIB, 20 * GIB, 8)
    assert greeting(card, budget(15.98)) == "Found a Radeon RX 7600 XT, 16 GiB"
    assert greeting(card, budget()) == "Found a Radeon RX 7600 XT, but cannot use it yet"
    assert greeting(replace(card, gpus=()), budget()) == "Found no GPU, and 32 GiB of RAM"


def test_the_largest_model_that_runs_well_comes_first(tmp_path):
    rows = {
        "small": (1, "gpu", 200),
        "good": (8, "gpu", 30),
        "split": (20, "partial", 3),
        "huge": (70, "too_big", 1),
    }
    entries = [LibraryEntry(name, tmp_path / name, "Folder", size) for name, (size, _, _) in rows.items()]
    fits = {tmp_path / name: Fit(level, "", speed, True) for name, (_, level, speed) in rows.items()}
    assert [entry.name for entry in best_first(entries, fits)] == ["good", "small", "split", "huge"]
