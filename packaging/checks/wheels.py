"""Upstream's published wheels for this system, against what the app assumes. Needs the internet."""

import sys
from fnmatch import fnmatchcase

from toolbox import CACHE

from radeonchat.base.download import download, sha256_of
from radeonchat.engines import inspect_path
from radeonchat.engines.installing import index
from radeonchat.engines.installing.wheels import check_wheel
from radeonchat.engines.rocm.runtime import WHEEL_LIBRARIES
from radeonchat.hardware.cards import targets

SYSTEM = "windows" if sys.platform == "win32" else "linux"
# What every such system has, or the app supplies. Nothing is looked up, since a build machine has far more.
EVERYWHERE = {
    "linux": ("ld-linux*", "lib[cm].so.6", "libdl.so.2", "librt.so.1", "libpthread.so.0", "libgcc_s.so.1",
              "libstdc++.so.6", "libgomp.so.1"),
    "windows": ("api-ms-win-*", "ucrtbase.dll", "kernel32.dll", "advapi32.dll", "user32.dll", "shell32.dll",
                "ole32.dll", "ntdll.dll", "ws2_32.dll", "version.dll", "shlwapi.dll", "bcrypt.dll",
                "msvcp140*.dll", "vcruntime140*.dll", "vcomp140.dll", "libomp140.x86_64.dll"),
}  # fmt: skip
FROM_THE_DRIVER_OR_RUNTIME = {
    ("linux", "vulkan"): ("libvulkan.so.1",),
    ("linux", "rocm"): WHEEL_LIBRARIES,
    ("windows", "vulkan"): ("vulkan-1.dll",),
    ("windows", "rocm"): ("amdhip64_7.dll",),
}


def check(backend: str) -> None:
    link = index.engine_wheel(backend, SYSTEM)
    wheel = download(link.url, CACHE / "check-wheels" / backend / link.name, sha256=link.sha256)
    check_wheel(wheel, backend, SYSTEM)
    contents = inspect_path(wheel)
    print(f"  {link.name}, {wheel.stat().st_size:,} bytes, SHA-256 {sha256_of(wheel)}\n  {contents}")
    wheel.unlink()
    known = (*EVERYWHERE[SYSTEM], *FROM_THE_DRIVER_OR_RUNTIME.get((SYSTEM, backend), ()))
    unknown = [name for name in contents.needs[backend] if not any(fnmatchcase(name, one) for one in known)]
    promised = {
        one.gfx for one in targets().values() if getattr(one, f"{SYSTEM}_wheel") and backend == "rocm"
    }
    faults = {
        f"it imports {unknown}": unknown,
        f"it lacks the targets {promised - set(contents.gfx_targets)}": promised - set(contents.gfx_targets),
        "it lacks mtmd": not contents.has_mtmd,
        "its index publishes no hash": not link.sha256,
    }
    assert not any(faults.values()), "; ".join(text for text, found in faults.items() if found)


def cpu() -> None:
    check("cpu")


def vulkan() -> None:
    check("vulkan")


def rocm() -> None:
    check("rocm")


STEPS = (cpu, vulkan, rocm)
