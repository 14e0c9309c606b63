"""What runs only where the whole model is on a GPU, with software Vulkan in a real worker."""

import json
import os

import pytest
from msgspec.structs import replace

from radeonchat.inference import Reply, Text
from radeonchat.runtime.process.worker_process import WorkerProcess
from radeonchat.worker.protocol import (
    Complete,
    Done,
    DraftSpec,
    DryRun,
    Load,
    LoadSpec,
    Placement,
    ProjectorSpec,
    WarmUp,
)
from tests.support.drafting import write_with_head
from tests.support.vision import picture, write_seeing_model
from tests.worker.in_process import ask, words


@pytest.fixture
def worker(lavapipe):
    with WorkerProcess(os.environ) as process:
        yield process


def on_gpu(path, **spec):
    plain = {"devices": ("Vulkan0",), "layers": 99, "context": 1024, "threads": 1, "flash_attention": False}
    return LoadSpec(os.fsencode(path), **plain | spec)


def together(worker, *requests):
    return [job.result(900) for job in [worker.submit(Complete(request), Reply) for request in requests]]


def test_each_slot_and_the_head_have_their_own_shortlist(worker, tmp_path):
    # Its blocks add nothing, so rounding cannot make a batch differ from single tokens.
    path = write_with_head("tiny-nextn", tmp_path / "model.gguf", 0)
    worker.call(Load(on_gpu(path, slots=4, rollback=3, draft=DraftSpec("mtp"))), Placement)
    worker.call(WarmUp("short"), Done)
    requests = [ask(prompt=f"Text {letter}", max_tokens=16) for letter in "BCDF"]
    from_all_logits = [together(worker, replace(request, logprobs=0))[0].text for request in requests]
    assert len(set(from_all_logits)) > 2
    assert [reply.text for reply in together(worker, *requests)] == from_all_logits

    (guessed,) = together(worker, replace(requests[0], speculation=True))
    assert guessed.text == from_all_logits[0]
    assert guessed.accepted_tokens == guessed.drafted_tokens > 0

    schema = {
        "type": "object",
        "properties": {"a": {"const": 1}},
        "required": ["a"],
        "additionalProperties": False,
    }
    free, bound = together(worker, requests[1], ask("Hi", json_schema=schema, max_tokens=200))
    assert (free.text, json.loads(bound.text)) == (from_all_logits[1], {"a": 1})


def test_a_projector_on_the_gpu_is_reported_and_agrees_with_the_cpu(worker, tmp_path):
    model, projector = write_seeing_model("gemma", tmp_path)
    reports, firsts = [], []
    worker.on_projector(reports.append)
    for wanted in (True, False):
        worker.call(
            Load(on_gpu(model, projector=ProjectorSpec(os.fsencode(projector), wanted, 256))), Placement
        )
        (reply,) = together(worker, ask((picture(), Text(words(8, 1))), logprobs=0, max_tokens=1))
        firsts.append(reply.logprobs[0].logprob)
    assert [(report.device, report.gpu_bytes > 0) for report in reports] == [("Vulkan0", True), (None, False)]
    assert firsts[0] == pytest.approx(firsts[1], abs=0.1)


def test_the_expert_cache_is_placed_as_its_dry_run_says(worker, tiny):
    spec = on_gpu(tiny("moe"), cpu_tensors=(r"\.ffn_(up|down|gate)_exps",), expert_cache_bytes=2**20)
    dry, real = (worker.call(command(spec), Placement).gpus["Vulkan0"].experts for command in (DryRun, Load))
    assert 2**19 < real == dry <= 2**20
    assert together(worker, ask("Hi"))[0].tokens == 12


def test_clients_keep_their_caches_when_slots_trade_numbers(worker, tiny):
    worker.call(Load(on_gpu(tiny("gemma3"), slots=3)), Placement)
    firsts = [together(worker, ask(words(150, client), max_tokens=4))[0] for client in "AB"]
    again = [together(worker, ask(words(150, client), max_tokens=4))[0] for client in "AB"]
    assert [reply.text for reply in again] == [reply.text for reply in firsts]
    assert all(reply.cached_tokens >= 64 for reply in again)
