"""Which of the files that PyInstaller finds belong in the bundle. Names use forward slashes."""

from fnmatch import fnmatchcase

EXCLUDED_MODULES = (
    "_bz2", "_crypt", "curses", "nis", "pkg_resources", "pydoc_data", "qtawesome", "readline", "rich",
    "setuptools", "tkinter", "zstandard.backend_cffi", "zstandard._cffi",
    "PIL._imagingcms", "PIL._imagingft", "PIL._imagingtk", "PIL.ImageQt", "PIL.ImageTk",
    "llguidance.hf", "llguidance.llamacpp", "llguidance.mlx", "llguidance.torch", "mcp.cli",
    "charset_normalizer",  # Beautiful Soup would use it, unnoticed, if cchardet did not load
)  # fmt: skip
IMPORTED_BY_NAME = ("cchardet", "llama_cpp.mtmd_cpp", "ziafont.fonts", "ziamath.fonts")
READS_OWN_VERSION = ("httpx2", "llguidance")
QT_MODULES = ("Core", "DBus", "Gui", "Network", "Svg", "WaylandClient", "Widgets", "XcbQpa")
QT_PLUGINS = (
    "iconengines/*qsvgicon.*",
    "imageformats/*qsvg.*",
    "platforminputcontexts/libcompose*",
    "platforminputcontexts/libibus*",
    "platforms/libqwayland.so",
    "platforms/libqxcb.so",
    "platforms/qwindows.dll",
    "platformthemes/libqxdgdesktopportal.so",
    "wayland-decoration-client/*",
    "wayland-shell-integration/libxdg-shell.so",
)
# Qt needs these on X11, and many desktops lack them. Every other Linux library is the system's own:
# a GPU driver that met our older libstdc++, libz or libdrm would fail to load, and look like no GPU.
CARRIED_FROM_SYSTEM = (
    "libxcb-cursor.so.0",
    "libxcb-icccm.so.4",
    "libxcb-image.so.0",
    "libxcb-keysyms.so.1",
    "libxcb-render-util.so.0",
    "libxcb-util.so.1",
)
UNUSED = (
    "*/translations/*",
    "*opengl32sw.dll",
    "api-ms-win-*",  # these two are part of Windows 10
    "ucrtbase.dll",
)


def destination(name: str, system: str) -> str | None:
    """Where a file goes inside the bundle, or None to leave it out."""
    base = name.rpartition("/")[2]
    if any(fnmatchcase(name.lower(), pattern) for pattern in UNUSED):
        return None
    if name.startswith("PySide6/") and "/plugins/" in name:
        return name if any(fnmatchcase(name, f"*/plugins/{plugin}") for plugin in QT_PLUGINS) else None
    if base.removeprefix("lib").startswith("Qt6"):
        module = base.partition("Qt6")[2].partition(".")[0]
        if module not in QT_MODULES:
            return None
    if system == "linux" and fnmatchcase(name, "lib*.so*") and name == base:
        # PyInstaller puts the top folder on the library search path, so it holds Python and no more.
        if name in CARRIED_FROM_SYSTEM:
            return f"PySide6/Qt/lib/{name}"
        return name if name.startswith("libpython") else None
    return name
