"""The chips that Mesa's DRM shim can present, each described to sysfs as the shim describes it to RADV."""

from dataclasses import replace

from tests.support.machines import GIB, MIB, RAPHAEL_IGPU, RX_9070_XT, Card

ADDRESS = "0000:04:00.0"  # the shim's only one
CHIPS = {
    "navi33": Card(0x7480, 0xCF, 110002, 8176 * MIB, ADDRESS, 16757649408, graphics_block="11.0.2"),
    "gfx1201": replace(RX_9070_XT, pci=ADDRESS, vram=16 * GIB, gtt=16785289216),
    "strix1": Card(0x150E, 0xC1, 110500, 512 * MIB, ADDRESS, 16488497152, True, graphics_block="11.5.0"),
    "raphael_mendocino": replace(RAPHAEL_IGPU, pci=ADDRESS, gtt=33254252544),
}
NAMES = {"navi33": "RX 7600", "gfx1201": "RX 9070 XT", "strix1": "890M"}
LARGEST_ALLOCATION = 4 * GIB - 4
