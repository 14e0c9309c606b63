"""The previous release, built from its own commit, and what an upgrade from it must keep."""

import json
import sys
from collections.abc import Callable
from pathlib import Path

from build_engine import linux_engine, source, windows_engine
from toolbox import CACHE, ENGINE_VERSION, ROOT, cached, run

from checks import using

COMMIT = "549cd3e"
BUILD = """
import pathlib, build_{system} as build
build.{system}_engine = lambda: pathlib.Path({engine!r})
build.main()
"""


def previous_release(system: str, pattern: str) -> Path:
    """One of its files. It pins the same llama.cpp, so today's engine saves compiling another."""

    def build(folder: Path) -> None:
        run("git", "archive", f"--output={folder / 'tree.tar'}", COMMIT, cwd=ROOT)
        run("tar", "--extract", "--file=tree.tar", cwd=folder)
        (folder / "cache" / ENGINE_VERSION).mkdir(parents=True)
        for name in ("source", "source.recipe"):
            (folder / "cache" / ENGINE_VERSION / name).symlink_to(source().with_name(name))
        engine = linux_engine() if system == "linux" else windows_engine()
        settings = {"RADEONCHAT_BUILD_CACHE": str(folder / "cache"), "PYTHONPATH": ""}
        quickly = {"DPKG_DEB_COMPRESSOR_LEVEL": "0", "XZ_OPT": "-0"}
        script = BUILD.format(system=system, engine=str(engine))
        run(sys.executable, "-c", script, cwd=folder / "packaging", env=settings | quickly)

    (file,) = cached(CACHE / f"previous-{system}", COMMIT, build).glob(f"dist/{pattern}")
    return file


def upgrade_keeps_chats(app: using.App, chat: Callable[[str], None], upgrade: Callable[[], object]) -> None:
    """`app` is the previous release until `upgrade` has run. `chat` asks in its window."""
    version = app("--version")
    chat("before-upgrade")
    written = using.saved_messages(app.data)
    upgrade()
    assert app("--version") != version
    chat("after-upgrade")
    export = app.folder / "chats.json"
    export.unlink(missing_ok=True)
    app("chats", "export", app.seen(export))
    chats = json.loads(export.read_text(encoding="utf-8"))["chats"]
    kept = {message["id"]: message["text"] for one in chats for message in one["messages"]}
    assert len(kept) > len(written) >= 2
    assert all(kept[message["id"]] == message["text"] for message in written), (written, kept)


def files_in(folder: Path) -> set[Path]:
    return {file.relative_to(folder) for file in folder.rglob("*")}
