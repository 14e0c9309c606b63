"""Builds the Windows release files in dist/, on Debian with MinGW and Wine: an installer and a zip."""

import shutil
import sys
from pathlib import Path

import wine
from build_engine import windows_engine
from dependencies import REDISTRIBUTABLE, packages
from notices import write_notices
from toolbox import (
    DIST,
    HOME,
    ICON,
    PACKAGING,
    VERSION,
    emptied,
    require_debian_packages,
    run,
    write_checksums,
)

WORK = HOME / "stage-windows"
NAME = f"RadeonChat-{VERSION}-windows-x64"
INSTALLER = DIST / f"{NAME}-setup.exe"
ICON_FILE = WORK / "radeonchat.ico"


def make_icon() -> None:
    pictures = {size: WORK / f"icon-{size}.png" for size in (16, 24, 32, 48, 64, 256)}
    for size, picture in pictures.items():
        run("rsvg-convert", f"--width={size}", f"--height={size}", f"--output={picture}", ICON)
    largest = pictures.pop(256)
    run("icotool", "--create", f"--output={ICON_FILE}", *pictures.values(), f"--raw={largest}")


def freeze() -> Path:
    """The portable folder, from which both release files are made."""
    require_debian_packages("icoutils", "librsvg2-bin", "nsis")
    emptied(WORK)
    make_icon()
    spec, analysis, target, icon = map(
        wine.windows_path, (PACKAGING / "frozen" / "radeonchat.spec", WORK / "analysis", WORK, ICON_FILE)
    )
    options = ["--log-level=WARN", "--workpath", analysis, "--distpath", target]
    if wine.run_python("-m", "PyInstaller", *options, spec, env={"ICON_FILE": icon}):
        sys.exit("PyInstaller failed.")
    app = (WORK / "radeonchat").rename(WORK / NAME)
    shutil.copytree(windows_engine(), app / "_internal" / "engine")
    shutil.copytree(packages("windows") / REDISTRIBUTABLE, app / "_internal" / REDISTRIBUTABLE)
    write_notices("windows", app)
    return app


def removals(app: Path) -> str:
    """Uninstaller lines that name each installed thing, so that nothing of the user's goes with them."""
    lines = []
    for entry in sorted(app.rglob("*"), reverse=True):
        name = "\\".join(entry.relative_to(app).parts).replace("$", "$$")
        lines.append(f'{"RMDir" if entry.is_dir() else "Delete"} "$INSTDIR\\{name}"\n')
    return "".join(lines)


def make_installer(app: Path) -> None:
    (WORK / "removals.nsh").write_text(removals(app), encoding="utf-8")
    values = {
        "VERSION": VERSION,
        "SIZE_KB": sum(file.stat().st_size for file in app.rglob("*")) // 1024,
        "ICON": ICON_FILE,
        "OUTPUT": INSTALLER,
        "APP": app,
        "REMOVALS": WORK / "removals.nsh",
    }
    definitions = [f"-D{name}={value}" for name, value in values.items()]
    run("makensis", "-V2", "-WX", *definitions, PACKAGING / "windows" / "installer.nsi")


def main() -> None:
    app = freeze()
    DIST.mkdir(exist_ok=True)
    make_installer(app)
    shutil.make_archive(str(DIST / NAME), "zip", WORK, app.name)
    write_checksums()


if __name__ == "__main__":
    main()
