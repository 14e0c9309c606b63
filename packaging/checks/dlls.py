"""How the app treats an engine's DLLs, under Wine. Small ones stand for the engine."""

import json
import subprocess
from pathlib import Path

import wine
from build_engine import MINGW
from toolbox import CACHE, emptied, require_debian_packages, run

from tests.support.fake_engines import make_wheel

WORK = CACHE / "check-dlls"
JOURNAL = WORK / "journal.txt"
OPENMP = "libomp140.x86_64.dll"
# On being loaded, it writes a word to the journal.
SOURCE = """
#include <stdio.h>
#include <windows.h>
{declarations}
__declspec(dllexport) int {name}(void) {{ return {value}; }}
BOOL WINAPI DllMain(HINSTANCE self, DWORD reason, void *unused) {{
    FILE *journal = reason == DLL_PROCESS_ATTACH ? fopen({journal}, "a") : NULL;
    if (journal) fprintf(journal, "{word} "), fclose(journal);
    return TRUE;
}}
"""


def dll(file: Path, word: str, calls: str = "", *linked: Path) -> Path:
    """It exports a function of its own name, which passes on what `calls` returns."""
    require_debian_packages("g++-mingw-w64-x86-64-posix")
    file.parent.mkdir(parents=True, exist_ok=True)
    text = SOURCE.format(
        declarations=f"int {calls}(void);" if calls else "",
        name=file.stem.replace("-", "_"),
        value=f"{calls}()" if calls else 0,
        journal=json.dumps(wine.windows_path(JOURNAL)),
        word=word,
    )
    (WORK / "dll.c").write_text(text)
    run(f"{MINGW}-gcc-posix", "-shared", "-o", file, WORK / "dll.c", *linked)
    return file


def engine(folder: Path, word: str, calls: str = "", *linked: Path) -> Path:
    cpu = dll(folder / "ggml-cpu.dll", f"{word}-cpu", calls, *linked)
    dll(
        folder / "llama.dll",
        f"{word}-llama",
        "ggml",
        dll(folder / "ggml.dll", f"{word}-ggml", "ggml_cpu", cpu),
    )
    return folder


def python(*arguments: object, cwd: Path = WORK, **variables: str) -> str:
    JOURNAL.write_text("")
    command, environment = wine.python_command(
        "-P", *arguments, env={"RADEONCHAT_HOME": wine.windows_path(WORK / "home")} | variables
    )
    finished = subprocess.run(
        command, env=environment, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    print(finished.stderr[-2000:], end="")
    return finished.stdout


def install(folder: Path, cwd: Path = WORK) -> dict:
    libraries = {file.name: file.read_bytes() for file in folder.iterdir()}
    wheel = wine.windows_path(make_wheel(WORK, libraries, platform="win_amd64"))
    return json.loads(
        python("-m", "radeonchat", "engines", "install", "cpu", "--from", wheel, "--json", cwd=cwd)
    )


def the_current_folder_is_not_searched() -> None:
    ours, stray = engine(emptied(WORK) / "engine", "ours"), engine(WORK / "Downloads", "stray")
    python("-c", "import llama_cpp", cwd=stray, LLAMA_CPP_LIB_PATH=wine.windows_path(ours))
    assert "stray-ggml" in JOURNAL.read_text(), "the bindings alone no longer show the fault"
    install(ours, cwd=stray)
    assert set(JOURNAL.read_text().split()) == {"ours-cpu", "ours-ggml", "ours-llama"}


def import_library(name: str, function: str) -> Path:
    (WORK / "exports.def").write_text(f'LIBRARY "{name}"\nEXPORTS\n{function}\n')
    run(f"{MINGW}-dlltool", "--input-def", WORK / "exports.def", "--output-lib", WORK / "imports.a", cwd=WORK)
    return WORK / "imports.a"


def an_absent_dll_is_named() -> None:
    folder = engine(emptied(WORK) / "engine", "ours", "lost", import_library("lost.dll", "lost"))
    (finding,) = install(folder)["findings"]
    assert finding["cause"] == "library_missing" and "needs lost.dll," in finding["title"], finding


def llvms_openmp_runtime_takes_the_place_of_microsofts() -> None:
    function = "omp_get_max_threads"
    folder = engine(emptied(WORK) / "engine", "ours", function, import_library(OPENMP, function))
    installed = install(folder)
    assert "ours-llama" in JOURNAL.read_text(), installed
    call = f"import ctypes; print(ctypes.CDLL({installed['path'] + '/llama.dll'!r}).llama())"
    assert python("-c", call, OMP_NUM_THREADS="7").strip() == "7"


STEPS = (
    the_current_folder_is_not_searched,
    an_absent_dll_is_named,
    llvms_openmp_runtime_takes_the_place_of_microsofts,
)
