import sys

import pytest

from radeonchat.base.text import GIB
from tests.scenarios.conftest import computer, tiny_model  # noqa: F401
from tests.support.machines import RADEON_780M, device_folder, write


@pytest.mark.skipif(sys.platform != "linux", reason="the described machines are Linux")
def test_an_integrated_gpu_without_room_is_said_to_lack_ram(computer):  # noqa: F811
    computer.has(RADEON_780M)
    computer.gpu_engine("vulkan")
    write(device_folder(computer.root, RADEON_780M), "mem_info_vram_used", 64 * GIB)
    (banner,) = computer.chat(context=256).findings
    assert banner.cause == "no_layers_offloaded" and "RAM" in banner.title and "GPU" not in banner.fix
