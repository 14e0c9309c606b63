"""A dense model that fits only in part is placed by the length of its chats."""

import sys

import pytest

from radeonchat.base.text import MIB
from radeonchat.models import read_model
from radeonchat.planning import plan_model
from radeonchat.runtime.pool import admission
from tests.support.machines import RX_7600_XT, device_folder, write
from tests.support.running import WAIT, endless
from tests.support.shapes import write_shape

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the described machines are Linux")


def test_the_first_long_chat_moves_all_attention_to_the_gpu_for_good(computer, tmp_path, monkeypatch):
    monkeypatch.setattr(admission, "LONG_CHAT", 20)
    computer.model = write_shape(
        "tiny-llama", tmp_path / "wide.gguf", blocks=8, feed_forward=16384, context=16384
    )
    computer.has(RX_7600_XT)
    computer.gpu_engine("vulkan")
    runtime, roomy = computer.runtime, computer.chat(context=16384, kv_type="q8_0", slots=1)
    needed = plan_model(read_model(computer.model), roomy.budget, roomy.options).gpu_bytes + 256 * MIB
    runtime.unload().result(WAIT)
    write(
        device_folder(computer.root, RX_7600_XT),
        "mem_info_vram_used",
        computer.gpu.vram_bytes - needed + 30 * MIB,
    )

    def placed_after(text):
        assert runtime.complete(endless(text, max_tokens=2)).result(WAIT).tokens == 2
        plan = runtime.state.loaded.plan
        assert runtime.preview(runtime.state.options).cpu_ffn_layers == plan.cpu_ffn_layers
        return runtime.state.loaded.placement.layers, plan.cpu_ffn_layers, runtime.state.load_id

    layers, split, first_load = placed_after("Hi")
    assert (0 < layers < 9, split) == (True, 0)

    layers, split, second_load = placed_after("word " * 20)
    assert (split > 0, layers + split, second_load) == (True, 9, first_load + 1)
    assert "split_for_long_chats" in [finding.cause for finding in runtime.state.findings]
    assert placed_after("Hi") == (layers, split, second_load)
