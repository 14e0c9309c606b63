"""Builds the Linux release files in dist/: a .deb, an archive and, given appimagetool, an AppImage."""

import os
import re
import shutil
import string
import sys
from pathlib import Path

from build_engine import linux_engine
from dependencies import link_as_site_packages
from frozen.contents import CARRIED_FROM_SYSTEM
from notices import write_notices
from toolbox import (
    DIST,
    HOME,
    ICON,
    PACKAGING,
    RESOURCES,
    ROOT,
    VERSION,
    emptied,
    output,
    require_debian_packages,
    run,
    write_checksums,
)

WORK = HOME / "stage-linux"
NAME = f"RadeonChat-{VERSION}-linux-x86_64"
DEB = DIST / f"radeonchat_{VERSION}_amd64.deb"
ARCHIVE = DIST / f"{NAME}.tar.xz"
TOOLS = ("binutils", "dpkg-dev", "librsvg2-bin", "patchelf", "xz-utils")
# PyInstaller and dpkg-shlibdeps must find what Qt links to.
QT_NEEDS = (
    "libdbus-1-3", "libegl1", "libfontconfig1", "libgl1", "libglib2.0-0", "libgssapi-krb5-2",
    "libwayland-client0", "libwayland-cursor0", "libx11-xcb1", "libxcb-cursor0", "libxcb-icccm4",
    "libxcb-keysyms1", "libxcb-shape0", "libxkbcommon-x11-0",
)  # fmt: skip


def freeze() -> Path:
    """The portable folder, from which every release file is made."""
    require_debian_packages(*TOOLS, *QT_NEEDS)
    emptied(WORK)
    run(sys.executable, "-m", "venv", "--without-pip", WORK / "python")
    link_as_site_packages(next(WORK.glob("python/lib/*/site-packages")), "linux")
    spec = PACKAGING / "frozen" / "radeonchat.spec"
    folders = ["--workpath", WORK / "analysis", "--distpath", WORK]
    settings = {"PYTHONPATH": str(ROOT / "src"), "PYTHONPYCACHEPREFIX": str(HOME / "linux-bytecode")}
    run(WORK / "python/bin/python", "-m", "PyInstaller", "--log-level=WARN", *folders, spec, env=settings)
    app = (WORK / "radeonchat").rename(WORK / NAME)
    _tidy_libraries(app / "_internal")
    shutil.copytree(linux_engine(), app / "_internal" / "engine", symlinks=True)
    write_notices("linux", app)
    _add_desktop_files(app / "share")
    shutil.copy(RESOURCES / "linux" / "add-to-menu.sh", app)
    run("chmod", "-R", "u=rwX,go=rX", app)
    return app


def elf_files(folder: Path) -> list[Path]:
    def is_elf(file: Path) -> bool:
        with file.open("rb") as stream:
            return stream.read(4) == b"\x7fELF"

    return [
        file
        for file in sorted(folder.rglob("*"))
        if file.is_file() and not file.is_symlink() and is_elf(file)
    ]


def oldest_glibc(app: Path) -> str:
    needs = output("readelf", "--version-info", "--wide", *elf_files(app))
    return f"2.{max(map(int, re.findall(r'Name: GLIBC_2[.]([0-9]+)', needs)))}"


def _tidy_libraries(internal: Path) -> None:
    for library in (*internal.glob("libpython*"), *internal.glob("python3*/lib-dynload/*.so")):
        run("strip", "--strip-unneeded", library)
        run("patchelf", "--remove-rpath", library)  # it names a folder of the build machine
    for package in ("yaml", "zstandard"):  # their wheels keep their debugging symbols
        run("strip", "--strip-debug", *elf_files(internal / package))
    for name in CARRIED_FROM_SYSTEM:
        run("patchelf", "--set-rpath", "$ORIGIN", internal / "PySide6" / "Qt" / "lib" / name)


def _add_desktop_files(share: Path) -> None:
    def place(origin: Path, name: str) -> None:
        (share / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(origin, share / name)

    place(RESOURCES / "linux" / "radeonchat.desktop", "applications/radeonchat.desktop")
    place(RESOURCES / "linux" / "gguf.xml", "mime/packages/radeonchat.xml")
    place(RESOURCES / "linux" / "metainfo.xml", "metainfo/org.radeonchat.RadeonChat.metainfo.xml")
    place(ICON, "icons/hicolor/scalable/apps/radeonchat.svg")
    for size in (48, 256):
        run("rsvg-convert", f"--width={size}", f"--height={size}", f"--output={WORK / 'icon.png'}", ICON)
        place(WORK / "icon.png", f"icons/hicolor/{size}x{size}/apps/radeonchat.png")


def _system_dependencies(tree: Path) -> str:
    (WORK / "debian").mkdir(exist_ok=True)
    (WORK / "debian" / "control").touch()  # dpkg-shlibdeps insists on one
    # Vulkan is only recommended: without it the engine leaves this module out and runs on the CPU.
    files = [file for file in elf_files(tree) if file.name != "libggml-vulkan.so"]
    found = output("dpkg-shlibdeps", "-O", "--warnings=0", "--ignore-missing-info", *files, cwd=WORK)
    # For these two Debian states its own version, whatever is used, which would shut out Ubuntu 22.04.
    return re.sub(r"(libx11-xcb1|libzstd1) \(.*?\)", r"\1", found.removeprefix("shlibs:Depends="))


def make_deb(app: Path) -> None:
    tree = emptied(WORK / "deb")
    shutil.copytree(app / "share", tree / "usr" / "share")
    for folder in ("DEBIAN", "usr/bin", "usr/lib/radeonchat", "usr/share/doc/radeonchat"):
        (tree / folder).mkdir(parents=True)
    run("cp", "--archive", "--link", app / "radeonchat", app / "_internal", tree / "usr/lib/radeonchat")
    (tree / "usr/bin/radeonchat").symlink_to("../lib/radeonchat/radeonchat")
    shutil.copy(app / "LICENSE.txt", tree / "usr/share/doc/radeonchat/copyright")
    for notice in ("LICENSE.txt", "THIRD-PARTY-NOTICES.txt"):
        shutil.copy(app / notice, tree / "usr/lib/radeonchat")
    control = string.Template((RESOURCES / "linux" / "control").read_text(encoding="utf-8")).substitute(
        version=VERSION, depends=_system_dependencies(tree), size=output("du", "-sk", tree).split()[0]
    )
    (tree / "DEBIAN" / "control").write_text(control, encoding="utf-8")
    run("chmod", "-R", "u=rwX,go=rX", tree)
    run("dpkg-deb", "--root-owner-group", "-Zxz", "--build", tree, DEB)


def make_archive(app: Path) -> None:
    anonymous = ["--owner=0", "--group=0", "--sort=name"]
    run(
        "tar",
        "--create",
        "--use-compress-program=xz -T0",
        *anonymous,
        "--file",
        ARCHIVE,
        "-C",
        WORK,
        app.name,
    )


def make_app_dir(app: Path) -> Path:
    folder = emptied(WORK / "RadeonChat.AppDir")
    run("cp", "--archive", "--link", app, folder / "usr")
    for name, target in (
        ("AppRun", "usr/radeonchat"),
        ("radeonchat.desktop", "usr/share/applications/radeonchat.desktop"),
        ("radeonchat.png", "usr/share/icons/hicolor/256x256/apps/radeonchat.png"),
    ):
        (folder / name).symlink_to(target)
    return folder


def make_appimage(app: Path) -> None:
    """APPIMAGE_RUNTIME names the runtime to embed; without it, appimagetool downloads the latest."""
    folder = make_app_dir(app)
    if not shutil.which("appimagetool"):
        print(f"No AppImage: appimagetool is not on PATH. It would pack {folder}.")
        return
    runtime = ["--runtime-file", chosen] if (chosen := os.environ.get("APPIMAGE_RUNTIME")) else []
    settings = {"ARCH": "x86_64", "APPIMAGE_EXTRACT_AND_RUN": "1"}
    run("appimagetool", "--no-appstream", *runtime, folder, DIST / f"{NAME}.AppImage", env=settings)


def main() -> None:
    app = freeze()
    DIST.mkdir(exist_ok=True)
    make_deb(app)
    make_archive(app)
    make_appimage(app)
    write_checksums()
    print(f"Needs glibc {oldest_glibc(app)} or later.")


if __name__ == "__main__":
    main()
