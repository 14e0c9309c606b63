"""What processes hold on one GPU, from their fdinfo. Only root is shown other users' processes."""

import os
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from radeonchat.base.text import MIB
from radeonchat.hardware.linux import files
from radeonchat.hardware.machine import Gpu, GpuUser
from radeonchat.hardware.users import by_program

# Newer kernels write both spellings; the first one found counts.
_KEYS = {
    "vram": ("drm-resident-vram", "drm-memory-vram", "drm-resident-vram0", "drm-resident-local0"),
    "shared": ("drm-resident-gtt", "drm-memory-gtt", "drm-resident-system0"),
    "evicted": ("amd-evicted-vram",),
}
# These open the card for the desktop, and keep a copy of its descriptor.
_BROKERS = ("systemd", "systemd-logind", "elogind", "elogind-daemon", "seatd")
_SHORT_NAME_LENGTH = 15
# Searching every process costs far more than reading known descriptors, so it waits for a reason.
_SEARCH_SECONDS = 10.0
_NOTABLE_BYTES = 64 * MIB


class ProcessMemory:
    def __init__(self, gpu: Gpu, root: Path) -> None:
        self._gpu, self._root = gpu, root
        self._known: dict[int, list[Path]] = {}
        self._names: dict[int, str] = {}
        self._next_search, self._unexplained = 0.0, 0

    def total(self, pids: Collection[int]) -> dict[str, int]:
        """Bytes of "vram", "shared" and "evicted", as far as the kernel counts them."""
        totals: Counter[str] = Counter()
        for sizes in self._held({pid: self._descriptors(pid) for pid in pids}).values():
            totals.update(sizes)
        return dict(totals)

    def users(self, apart_from: Collection[int], vram_used: int | None) -> tuple[GpuUser, ...]:
        def unexplained() -> int:
            return (vram_used or 0) - sum(sizes["vram"] for sizes in held.values())

        held = self._held(self._known)
        if time.monotonic() >= self._next_search or unexplained() > self._unexplained + _NOTABLE_BYTES:
            self._search()
            held = self._held(self._known)
            self._next_search, self._unexplained = time.monotonic() + _SEARCH_SECONDS, unexplained()
        others = (
            GpuUser(self._names[pid], sizes["vram"], sizes["shared"], (pid,))
            for pid, sizes in held.items()
            if pid not in apart_from
        )
        return by_program(others, self._gpu)

    def _search(self) -> None:
        on_rocm = set(_numbers_in(self._root / "sys/class/kfd/kfd/proc"))
        found = {
            pid: paths
            for pid in _numbers_in(self._root / "proc")
            if (paths := self._descriptors(pid)) or pid in on_rocm
        }
        self._names = {pid: self._name(pid) for pid in found}
        self._known = {pid: found[pid] for pid in sorted(found, key=lambda pid: self._names[pid] in _BROKERS)}

    def _descriptors(self, pid: int) -> list[Path]:
        # Plain strings: a desktop has some ten thousand descriptors, and Path would triple the time.
        folder, paths = f"{self._root / 'proc'}/{pid}", []
        for number in _numbers_in(f"{folder}/fdinfo"):
            with suppress(OSError):  # a copy of a machine may lack the links
                if "dri/" not in os.readlink(f"{folder}/fd/{number}"):  # noqa: PTH115
                    continue
            if self._gpu.pci in files.text(path := Path(f"{folder}/fdinfo/{number}")):
                paths.append(path)
        return paths

    def _held(self, descriptors: dict[int, list[Path]]) -> dict[int, Counter[str]]:
        """A client that several descriptors or processes share counts once, for the first."""
        held: defaultdict[int, Counter[str]] = defaultdict(Counter)
        seen = set[object]()
        for pid, paths in descriptors.items():
            for info in (files.pairs(files.text(path), ":") for path in paths):
                client = info.get("drm-client-id", pid)
                if info.get("drm-pdev") == self._gpu.pci and client not in seen:
                    seen.add(client)
                    held[pid].update(dict(_sizes(info)))
            # On some kernels ROCm's allocations show only here.
            rocm = files.number(self._root / f"sys/class/kfd/kfd/proc/{pid}/vram_{self._gpu.kfd_id}")
            if rocm and not self._gpu.integrated:
                held[pid]["vram"] = max(held[pid]["vram"], rocm - held[pid]["evicted"])
        return held

    def _name(self, pid: int) -> str:
        name = files.text(self._root / f"proc/{pid}/comm")
        if len(name) < _SHORT_NAME_LENGTH:
            return name
        # The kernel cut it. A game under Wine has a Windows path.
        program = files.text(self._root / f"proc/{pid}/cmdline").partition("\0")[0]
        whole = program.partition(" -")[0].replace("\\", "/").rpartition("/")[2]
        return whole if whole.startswith(name) else name


def _sizes(info: dict[str, str]) -> Iterable[tuple[str, int]]:
    for name, keys in _KEYS.items():
        if (size := files.to_bytes(next((info[key] for key in keys if key in info), None))) is not None:
            yield name, size


def _numbers_in(folder: Path | str) -> list[int]:
    try:
        return sorted(int(name) for name in os.listdir(folder) if name.isdecimal())  # noqa: PTH208
    except OSError:
        return []
