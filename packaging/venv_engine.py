"""Gives the running Python llama-cpp-python in two parts, for start.py: the bindings, and an engine.

pip alone would compile libraries that the app never loads, with AMX code that crashes, in every new clone.
"""

import argparse
import os
import platform
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import threading
from importlib.metadata import distributions
from pathlib import Path

from build_engine import BINDINGS_ALONE, source
from toolbox import ENGINE_VERSION, HOME, build_recipe, cached, cmake_flags, cmake_targets, run

SITE_PACKAGES = Path(sysconfig.get_path("platlib"))
LIBRARIES = Path("llama_cpp", "lib")
PIP = (sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check")
LOAD_ENGINE = "import llama_cpp; llama_cpp.llama_backend_init()"


def install_bindings() -> None:
    def build(folder: Path) -> None:
        # From a folder, which pip never caches: another project must not be given a wheel with no engine.
        run(*PIP, "wheel", "--no-deps", "--wheel-dir", folder, source(), env=BINDINGS_ALONE)

    if not any(found.version == ENGINE_VERSION for found in distributions(name="llama-cpp-python")):
        run(*PIP, "install", "--no-deps", *cached(HOME / "bindings", ENGINE_VERSION, build).glob("*.whl"))


def install_ready_engine() -> bool:
    """Upstream's Vulkan engine, if its index answers and it loads on this computer."""
    from radeonchat.base.findings import RadeonChatError
    from radeonchat.cli.output import note, show_progress
    from radeonchat.engines.installing.install import fetch_engine
    from radeonchat.hardware import detect

    note("Setting up: looking for a ready-made Vulkan engine.")
    with tempfile.TemporaryDirectory() as scratch:
        try:
            warnings = fetch_engine(
                "vulkan",
                Path(scratch),
                detect(),
                lambda progress: show_progress(f"{progress.label}: {progress.summary}"),
                threading.Event(),
            )
        except RadeonChatError as error:
            show_progress("")
            note(f"{error.finding.title} An engine for the CPU takes its place.")
            return False
        show_progress("")
        for warning in warnings:
            note(f"Warning: {warning.message}")
        put_in_place(Path(scratch))
    if problem := why_it_does_not_load():
        note(f"That engine does not load on this computer, so one for the CPU takes its place. {problem}")
    return not problem


def why_it_does_not_load() -> str:
    """Upstream's engine needs AVX2 and the Vulkan loader, even to run on the CPU."""
    variables = {name: value for name, value in os.environ.items() if name != "LLAMA_CPP_LIB_PATH"}
    command = [sys.executable, "-P", "-c", LOAD_ENGINE]
    loading = subprocess.run(command, env=variables, capture_output=True, text=True, errors="replace")
    last_line = loading.stderr.strip().rpartition("\n")[2]
    return (last_line or f"It ended with status {loading.returncode}.") if loading.returncode else ""


def put_in_place(engine: Path) -> None:
    """`engine` is laid out like a wheel."""
    for old in (SITE_PACKAGES / LIBRARIES, SITE_PACKAGES / "llama_cpp_python.libs"):
        if old.exists():
            shutil.rmtree(old)
    shutil.copytree(engine, SITE_PACKAGES, symlinks=True, dirs_exist_ok=True)


def compiled_engine() -> Path:
    """For this processor. Every clone on this computer shares it."""
    return cached(HOME / "cpu-engine", (build_recipe("native", "cpu"), processor()), compile_into)


def processor() -> str:
    if sys.platform != "linux":
        return platform.processor()
    features = re.search(r"^(?:flags|Features)\s*:(.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return f"{platform.libc_ver()} {features and features[1]}"


def compile_into(folder: Path) -> None:
    """The build tree stays, so an interrupted build goes on."""
    import psutil

    from radeonchat.engines.contents.names import parse_binary

    print("Setting up: compiling the engine, once for this computer. That is about 4 minutes on two cores.")
    tree, cmake = HOME / "build-cpu", tool("cmake")
    # On Windows, CMake's own choice of generator finds Visual Studio from any prompt.
    generator = [] if sys.platform == "win32" else ["-GNinja", f"-DCMAKE_MAKE_PROGRAM={tool('ninja')}"]
    (tree / "CMakeCache.txt").unlink(missing_ok=True)
    places = ["-S", source() / "vendor" / "llama.cpp", "-B", tree]
    run(cmake, "--log-level=ERROR", *places, *generator, *cmake_flags("native", "cpu"))
    jobs = max(1, min(len(psutil.Process().cpu_affinity()), psutil.virtual_memory().available // 2**30))
    run(cmake, "--build", tree, "--config=Release", f"--parallel={jobs}", "--target", *cmake_targets())
    (folder / LIBRARIES).mkdir(parents=True)
    for file in (tree / "bin").rglob("*"):
        if parse_binary(file.name):
            shutil.copy(file, folder / LIBRARIES, follow_symlinks=False)


def tool(name: str) -> str:
    """The system's, or else PyPI's."""
    search = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])
    if not shutil.which(name, path=search):
        run(*PIP, "install", name)
    return shutil.which(name, path=search) or name


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=("bindings", "compiled", "ready-or-compiled"))
    part = parser.parse_args().part
    if part == "bindings":
        install_bindings()
    elif part == "compiled" or not install_ready_engine():
        from filelock import FileLock

        with FileLock(HOME / "cpu-engine.lock"):  # two clones may be set up at once
            put_in_place(compiled_engine())


if __name__ == "__main__":
    main()
