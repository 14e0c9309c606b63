import json

import pytest

from radeonchat.base.text import MIB
from radeonchat.cli.main import run
from radeonchat.planning.shape import architectures
from tests.support.shapes import write_shape


@pytest.fixture
def plan(tmp_path, capsys):
    def invoke(*options, shape="tiny-llama", status=0):
        assert run(["plan", str(write_shape(shape, tmp_path / "model.gguf")), *options]) == status
        printed = capsys.readouterr().out
        return json.loads(printed) if "--json" in options else printed

    return invoke


def test_it_plans_for_a_gpu_that_is_not_there(plan):
    answer = plan("--vram", "4096", "--ram", "4096", "--json")
    assert (answer["fits"], answer["layers"], answer["total_layers"]) == (True, 3, 3)
    assert (answer["context"], answer["kv_type"], answer["cpu_expert_layers"]) == (8192, "f16", 0)
    assert answer["kv_bytes"] == 2 * 8192 * 2 * 64 * 2
    assert answer["kv_bytes"] < answer["gpu_bytes"] < 4096 * MIB and answer["ram_bytes"] > 0


def test_a_plan_that_does_not_fit_is_an_answer_with_advice(plan):
    options = ("--vram", "512", "--ram", "4096", "--layers", "3", "--context", "1000000", "--kv-type", "F16")
    answer = plan(*options, "--json")
    assert not answer["fits"]
    assert [finding["cause"] for finding in answer["findings"]] == ["out_of_vram", "context_beyond_training"]
    assert f"It would fit with a context of {answer['most_context']:,} tokens" in plan(*options)


def test_without_vram_it_plans_for_this_computer(plan):
    assert "Context  512 tokens" in plan("--context", "512")


def test_the_engine_is_asked_about_an_unknown_architecture(plan, monkeypatch):
    options = ("--vram", "4096", "--context", "8192", "--json")
    exact = plan(*options, shape="tiny-mamba"), plan(*options, shape="tiny-gemma3")
    monkeypatch.setattr(architectures, "_KNOWN", frozenset())
    monkeypatch.setattr(architectures, "SLIDING_WINDOWS", {})
    for shape, known in zip(("tiny-mamba", "tiny-gemma3"), exact, strict=True):
        assert plan(*options, shape=shape)["kv_bytes"] == pytest.approx(known["kv_bytes"], rel=0.01)


@pytest.mark.parametrize("option", ["--vram=-1", "--context=0", "--layers=-2", "--kv-type=q3", "--ram=lots"])
def test_impossible_values_are_refused_by_name(plan, option):
    error = plan(option, "--json", status=2)["error"]
    assert error["cause"] == "usage" and option.partition("=")[0] in error["message"]
