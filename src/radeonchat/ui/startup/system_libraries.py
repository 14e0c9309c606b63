"""The libraries that Qt expects a Linux system to have, and the line that installs them. Imports no Qt."""

import ctypes
import platform
from contextlib import suppress

from radeonchat.base.findings import Finding
from radeonchat.base.program import is_frozen

_INSTALLERS = {
    ("debian", "ubuntu"): "sudo apt install",
    ("fedora", "rhel"): "sudo dnf install",
    ("arch",): "sudo pacman -S",
    ("suse", "opensuse"): "sudo zypper install",
}
# Each library's package, in the order of the installers.
_Table = dict[str, tuple[str, str, str, str]]
_ALWAYS: _Table = {
    "libEGL.so.1": ("libegl1", "libglvnd-egl", "libglvnd", "libglvnd"),
    "libGL.so.1": ("libgl1", "libglvnd-glx", "libglvnd", "libglvnd"),
    "libX11.so.6": ("libx11-6", "libX11", "libx11", "libX11-6"),
    "libdbus-1.so.3": ("libdbus-1-3", "dbus-libs", "dbus", "libdbus-1-3"),
    "libfontconfig.so.1": ("libfontconfig1", "fontconfig", "fontconfig", "libfontconfig1"),
    "libglib-2.0.so.0": ("libglib2.0-0", "glib2", "glib2", "libglib-2_0-0"),
    "libgthread-2.0.so.0": ("libglib2.0-0", "glib2", "glib2", "libgthread-2_0-0"),
    "libgssapi_krb5.so.2": ("libgssapi-krb5-2", "krb5-libs", "krb5", "krb5"),
    "libxkbcommon.so.0": ("libxkbcommon0", "libxkbcommon", "libxkbcommon", "libxkbcommon0"),
}
_FOR_X11: _Table = {
    "libX11-xcb.so.1": ("libx11-xcb1", "libX11-xcb", "libx11", "libX11-xcb1"),
    "libxcb-cursor.so.0": ("libxcb-cursor0", "xcb-util-cursor", "xcb-util-cursor", "libxcb-cursor0"),
    "libxcb-icccm.so.4": ("libxcb-icccm4", "xcb-util-wm", "xcb-util-wm", "libxcb-icccm4"),
    "libxcb-image.so.0": ("libxcb-image0", "xcb-util-image", "xcb-util-image", "libxcb-image0"),
    "libxcb-keysyms.so.1": ("libxcb-keysyms1", "xcb-util-keysyms", "xcb-util-keysyms", "libxcb-keysyms1"),
    "libxcb-randr.so.0": ("libxcb-randr0", "libxcb", "libxcb", "libxcb-randr0"),
    "libxcb-render-util.so.0": (
        "libxcb-render-util0", "xcb-util-renderutil", "xcb-util-renderutil", "libxcb-render-util0",
    ),
    "libxcb-shape.so.0": ("libxcb-shape0", "libxcb", "libxcb", "libxcb-shape0"),
    "libxcb-sync.so.1": ("libxcb-sync1", "libxcb", "libxcb", "libxcb-sync1"),
    "libxcb-xfixes.so.0": ("libxcb-xfixes0", "libxcb", "libxcb", "libxcb-xfixes0"),
    "libxcb-xkb.so.1": ("libxcb-xkb1", "libxcb", "libxcb", "libxcb-xkb1"),
    "libxkbcommon-x11.so.0": (
        "libxkbcommon-x11-0", "libxkbcommon-x11", "libxkbcommon-x11", "libxkbcommon-x11-0",
    ),
}  # fmt: skip
# The packaged app carries these beside Qt, where only Qt looks.
_BUNDLED = ("libxcb-cursor", "libxcb-icccm", "libxcb-image", "libxcb-keysyms", "libxcb-render-util")


def missing_libraries(*, x11: bool) -> Finding | None:
    table = _ALWAYS | _FOR_X11 if x11 else _ALWAYS
    missing = [name for name in table if not (is_frozen() and name.startswith(_BUNDLED)) and not _loads(name)]
    if not missing:
        return None
    title = f"The window needs system libraries that are not installed: {', '.join(missing)}."
    fix = "Install them with your distribution's package manager."
    family = _distribution_family()
    for column, (names, installer) in enumerate(_INSTALLERS.items()):
        if family.intersection(names):
            packages = dict.fromkeys(table[name][column] for name in missing)
            fix = f"Install them with this line:\n\n    {installer} {' '.join(packages)}"
    return Finding("system_library_missing", title, fix)


def _loads(name: str) -> bool:
    try:
        ctypes.CDLL(name)
    except OSError:
        return False
    return True


def _distribution_family() -> set[str]:
    with suppress(OSError):
        release = platform.freedesktop_os_release()
        return {release["ID"], *release.get("ID_LIKE", "").split()}
    return set()
