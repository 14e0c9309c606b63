"""A Debian sid tree with Mesa's RADV and a HIP toolchain, and running commands in it.

Mounts exist only in each command's own namespace, so the tree is always safe to delete.
"""

import os
import shlex
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from toolbox import CACHE, ROOT, cached, conda_environment, emptied, output, run

WORK = CACHE / "check-amd"
PACKAGES = (
    "base-files", "bash", "dash", "coreutils", "sed", "grep", "libc-bin", "g++", "cmake", "ninja-build",
    "ccache", "hipcc", "libhipblas-dev", "librocblas-dev", "mesa-vulkan-drivers", "mesa-drm-shim",
    "vulkan-tools",
)  # fmt: skip
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


def tree() -> Path:
    def unpack(folder: Path) -> None:
        for name in ("bin", "lib", "lib64", "sbin"):
            (folder / "usr" / name).mkdir(parents=True)
            (folder / name).symlink_to(f"usr/{name}")
        for package in _download():
            with subprocess.Popen(["dpkg-deb", "--fsys-tarfile", package], stdout=subprocess.PIPE) as files:
                extract = ["tar", "--extract", "--keep-directory-symlink", "-C", folder]
                subprocess.run(extract, stdin=files.stdout, check=True)
        run("chroot", folder, "ldconfig")

    return cached(WORK / "sid", PACKAGES, unpack)


def _download() -> list[Path]:
    """With an apt state of its own, from this machine's Debian mirror."""
    apt = WORK / "apt"
    for name in ("lists/partial", "cache/archives/partial", "parts"):
        (apt / name).mkdir(parents=True, exist_ok=True)
    mirror = output("apt-get", "indextargets", "--format=$(REPO_URI)", "Label: Debian").split()[0]
    (apt / "sources.list").write_text(f"deb [signed-by={KEYRING}] {mirror} sid main\n")
    (apt / "status").touch()
    places = {
        "Dir::Etc::sourcelist": "sources.list",
        "Dir::Etc::sourceparts": "parts",
        "Dir::State::lists": "lists",
        "Dir::State::status": "status",
        "Dir::Cache": "cache",
    }
    (apt / "apt.conf").write_text("".join(f'{key} "{apt / name}";\n' for key, name in places.items()))
    for step in (
        ["update"],
        ["autoclean"],
        ["install", "--download-only", "--no-install-recommends", *PACKAGES],
    ):
        run("apt-get", "-c", apt / "apt.conf", "-qq", "--yes", *step)
    return sorted((apt / "cache/archives").glob("*.deb"))


def python() -> Path:
    """Of this Python's version, so that its packages fit, and with no need of this system's libraries."""
    return (
        conda_environment(WORK / "python", f"python={sys.version_info[0]}.{sys.version_info[1]}")
        / "bin/python"
    )


def new_home(name: str) -> Path:
    return emptied(WORK / "homes" / name)


def _packages() -> list[Path]:
    return [Path(entry) for entry in sys.path if entry.endswith("-packages") and Path(entry).is_dir()]


def python_path(*first: Path) -> str:
    return os.pathsep.join(map(str, [*first, ROOT / "src", *_packages()]))


def output_of(*command: object, variables: Mapping[str, object], machine: Path | None = None) -> str:
    finished = subprocess.run(
        inside(*command, variables=variables, machine=machine), stdout=subprocess.PIPE, text=True
    )
    assert finished.returncode == 0, f"{command} ended with {finished.returncode}: {finished.stdout[-3000:]}"
    return finished.stdout


def inside(*command: object, variables: Mapping[str, object], machine: Path | None = None) -> list[str]:
    """`machine` is a described one, whose sys/ and dev/ take the place of this machine's."""
    root = tree()
    script = ["set -e"]

    def mount(source: Path, target: Path, *options: str) -> None:
        place = root / target.relative_to("/")
        script.append(shlex.join(["mkdir", "-p", str(place)]))
        script.append(shlex.join(["mount", *options, str(source), str(place)]))

    for folder in (ROOT, *_packages()):
        mount(folder, folder, "--bind", "--read-only")
    mount(CACHE, CACHE, "--bind")
    mount(Path("proc"), Path("/proc"), "--types=proc")
    mount(Path("tmpfs"), Path("/dev"), "--types=tmpfs")
    for name in ("null", "zero", "random", "urandom"):
        script.append(f"cp --archive /dev/{name} {shlex.quote(str(root / 'dev'))}")
    if machine:
        mount(machine / "sys", Path("/sys"), "--bind")
        script.append(shlex.join(["cp", "--recursive", f"{machine}/dev/.", str(root / "dev")]))
    basics = {
        "PATH": "/usr/bin",
        "HOME": "/root",
        "LANG": "C.UTF-8",
        "PYTHONPATH": python_path(),
        "PYTHONPYCACHEPREFIX": WORK / "bytecode",
    }
    settings = [f"{name}={value}" for name, value in (basics | dict(variables)).items()]
    words = ["chroot", root, "env", "--ignore-environment", *settings, *command]
    script.append("exec " + shlex.join(map(str, words)))
    return ["unshare", "--mount", "--pid", "--fork", "--kill-child", "sh", "-c", "\n".join(script)]
