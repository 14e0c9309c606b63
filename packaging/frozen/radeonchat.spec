# The PyInstaller recipe for both systems. build_linux.py and build_windows.py run it, then add the engine.
import os
import sys
from importlib.util import find_spec
from pathlib import Path

from PyInstaller.utils.hooks import collect_data_files, copy_metadata

sys.path.insert(0, SPECPATH)
from contents import EXCLUDED_MODULES, IMPORTED_BY_NAME, READS_OWN_VERSION, destination

import radeonchat

windows = sys.platform == "win32"
package = Path(radeonchat.__file__).parent
# Commands are imported by name, so no import statement leads to them.
modules = [".".join(file.relative_to(package.parent).with_suffix("").parts) for file in package.rglob("*.py")]
icon_fonts = Path(find_spec("qtawesome").origin).parent
# A Windows wheel looks for its DLLs in a folder of its own, but PyInstaller keeps one copy of a DLL that two have.
wheel_libraries = Path(find_spec("numpy").origin).parents[1].glob("*.libs/*.dll")

analysis = Analysis(
    [os.path.join(SPECPATH, "launcher.py")],
    hiddenimports=[name.removesuffix(".__init__") for name in modules] + list(IMPORTED_BY_NAME),
    binaries=[(str(library), library.parent.name) for library in wheel_libraries],
    datas=[
        *(file for name in ("radeonchat", "latex2mathml", "ziafont", "ziamath") for file in collect_data_files(name)),
        *(record for name in READS_OWN_VERSION for record in copy_metadata(name)),
        (str(icon_fonts / "__init__.py"), "qtawesome"),
        (str(icon_fonts / "fonts" / "phosphor*"), "qtawesome/fonts"),
    ],
    excludes=list(EXCLUDED_MODULES),
)
# This hook would load Qt into the worker and the command line, and put the bundle on their search paths.
scripts = [script for script in analysis.scripts if script[0] != "pyi_rth_pyside6"]
files = [
    (target, origin, kind)
    for name, origin, kind in analysis.binaries + analysis.datas
    if (target := destination(name.replace(os.sep, "/"), "windows" if windows else "linux"))
]
code = PYZ(analysis.pure)


def program(name, console):
    look = {"icon": os.environ["ICON_FILE"], "version": version_resource(name)} if windows else {}
    return EXE(code, scripts, exclude_binaries=True, name=name, console=console, upx=False, **look)


def version_resource(name):
    from PyInstaller.utils.win32 import versioninfo as info

    numbers = (*map(int, radeonchat.__version__.split(".")), 0)
    texts = {
        "FileDescription": "RadeonChat",
        "FileVersion": radeonchat.__version__,
        "LegalCopyright": "MIT licence",
        "OriginalFilename": f"{name}.exe",
        "ProductName": "RadeonChat",
        "ProductVersion": radeonchat.__version__,
    }
    english = info.StringTable("040904B0", [info.StringStruct(*text) for text in texts.items()])
    return info.VSVersionInfo(
        info.FixedFileInfo(filevers=numbers, prodvers=numbers),
        [info.StringFileInfo([english]), info.VarFileInfo([info.VarStruct("Translation", [0x409, 1200])])],
    )


programs = [program("radeonchat", console=True)]
if windows:
    programs.append(program("RadeonChat-Desktop", console=False))
COLLECT(*programs, files, upx=False, name="radeonchat")
