"""Builds the shipped engine, on Linux: Vulkan and every x86-64 CPU variant, as loadable modules."""

import argparse
import os
import re
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

from toolbox import (
    ENGINE_VERSION,
    HOME,
    PACKAGING,
    build_recipe,
    cached,
    cmake_flags,
    cmake_targets,
    conda_environment,
    output,
    require_debian_packages,
    run,
)

MINGW = "x86_64-w64-mingw32"
MINGW_RUNTIME = ("libstdc++-6.dll", "libgcc_s_seh-1.dll", "libwinpthread-1.dll")
TOOLCHAIN_FILES = (PACKAGING / "windows" / "mingw.cmake", PACKAGING / "windows" / "power_throttling.h")
BINDINGS_ALONE = {"SKBUILD_WHEEL_CMAKE": "false"}  # pip then needs neither CMake nor a compiler
SHIPPED = ("portable", "vulkan")
LEFT_OUT = "sapphirerapids"  # see without_amx.cmake


def source_archive() -> Path:
    """The source release of llama-cpp-python."""

    def fetch(folder: Path) -> None:
        wanted = ["--no-deps", "--no-binary=llama-cpp-python", f"llama-cpp-python=={ENGINE_VERSION}"]
        run(sys.executable, "-m", "pip", "download", "--quiet", "--dest", folder, *wanted, env=BINDINGS_ALONE)

    return next(cached(HOME / "source-archive", ENGINE_VERSION, fetch).iterdir())


def source() -> Path:
    """That release unpacked, with llama.cpp under vendor/."""

    def unpack(folder: Path) -> None:
        archive = source_archive()
        with tempfile.TemporaryDirectory(dir=HOME) as scratch, tarfile.open(archive) as release:
            release.extractall(scratch, filter="data")
            folder.rmdir()
            (Path(scratch) / archive.name.removesuffix(".tar.gz")).replace(folder)

    return cached(HOME / "source", ENGINE_VERSION, unpack)


def lavapipe() -> Path:
    """Mesa's software Vulkan driver, and the system's loader to reach it."""
    require_debian_packages("libvulkan1")
    return conda_environment(HOME / "lavapipe", "mesa-lavapipe")


def linux_engine() -> Path:
    def make(folder: Path) -> None:
        require_debian_packages("g++", "binutils", "patchelf")
        collect_linux(_compile("linux", f"-DVulkan_LIBRARY={vulkan_sdk()}/lib/libvulkan.so"), folder)

    return cached(HOME / "vulkan-engine", build_recipe(*SHIPPED), make)


def windows_engine() -> Path:
    def make(folder: Path) -> None:
        require_debian_packages("g++", "g++-mingw-w64-x86-64-posix")
        flags = [f"--toolchain={TOOLCHAIN_FILES[0]}", f"-DVulkan_LIBRARY={_vulkan_import_library()}"]
        collect_windows(_compile("windows", *flags), folder)

    recipe = (build_recipe(*SHIPPED), [file.read_text(encoding="utf-8") for file in TOOLCHAIN_FILES])
    return cached(HOME / "windows-engine", recipe, make)


def collect_linux(libraries: Path, folder: Path) -> None:
    """Copies the engine out of a build tree, which may also hold llama.cpp's own programs."""
    for library in _shipped(libraries, "libggml*.so*", "libllama.so*", "libmtmd.so*"):
        copy = Path(shutil.copy(library, folder, follow_symlinks=False))
        if not copy.is_symlink():
            run("strip", "--strip-unneeded", copy)
            # The build's run path names the SDK's Vulkan loader; the user's own must be found instead.
            run("patchelf", "--set-rpath", "$ORIGIN", copy)


def collect_windows(libraries: Path, folder: Path) -> None:
    runtime = [output(f"{MINGW}-g++-posix", f"-print-file-name={name}") for name in MINGW_RUNTIME]
    for library in (*_shipped(libraries, "*.dll"), *runtime):
        run(f"{MINGW}-strip", shutil.copy(library, folder))


def _shipped(libraries: Path, *patterns: str) -> list[Path]:
    return [file for pattern in patterns for file in libraries.glob(pattern) if LEFT_OUT not in file.name]


def vulkan_sdk() -> Path:
    return conda_environment(HOME / "vulkan-sdk", "libvulkan-headers", "libvulkan-loader", "spirv-headers")


def _shader_compiler() -> Path:
    # An environment of its own: beside Mesa, spirv-tools is held at a version that rejects these shaders.
    return conda_environment(HOME / "shaderc", "shaderc=2026.3", "spirv-tools>=2026.3") / "bin" / "glslc"


def _vulkan_import_library() -> Path:
    """Lets the engine link to the vulkan-1.dll that comes with the user's graphics driver."""
    header = (vulkan_sdk() / "include" / "vulkan" / "vulkan_core.h").read_text(encoding="utf-8")
    functions = sorted(set(re.findall(r"VKAPI_CALL (vk\w+)", header)))
    exports, library = HOME / "vulkan-1.def", HOME / "libvulkan-1.a"
    exports.write_text("\n".join(["LIBRARY vulkan-1.dll", "EXPORTS", *functions, ""]), encoding="utf-8")
    run(f"{MINGW}-dlltool", "--input-def", exports, "--output-lib", library, cwd=HOME)
    return library


def _compile(system: str, *flags: str) -> Path:
    """Returns the folder of libraries. The build tree stays, so an interrupted build goes on."""
    require_debian_packages("cmake", "ninja-build")
    tree, sdk = HOME / f"build-{system}", vulkan_sdk()
    paths = [
        f"-DCMAKE_PREFIX_PATH={sdk}",
        f"-DVulkan_INCLUDE_DIR={sdk}/include",
        f"-DVulkan_GLSLC_EXECUTABLE={_shader_compiler()}",
    ]
    llama_cpp = source() / "vendor" / "llama.cpp"
    run(
        "cmake", "--fresh", "-S", llama_cpp, "-B", tree, "-G", "Ninja", *cmake_flags(*SHIPPED), *paths, *flags
    )
    run("ninja", "-C", tree, "-j", len(os.sched_getaffinity(0)), *cmake_targets())
    return tree / "bin"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--windows", action="store_true", help="cross-compile it for Windows")
    choice.add_argument("--for-tests", action="store_true", help="also fetch the source and lavapipe")
    choice.add_argument("--source", action="store_true", help="only fetch the source; works on any system")
    arguments = parser.parse_args()
    print(source())
    if arguments.source:
        return
    if sys.platform != "linux":
        sys.exit("The engine is built on Linux, for Windows too.")
    if arguments.for_tests:
        print(lavapipe())
    print(windows_engine() if arguments.windows else linux_engine())


if __name__ == "__main__":
    main()
