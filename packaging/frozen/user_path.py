"""Edits the user's PATH for the Windows installer, whose own strings would cut a long one short."""

import ntpath


def edited(path: str, folder: str, wanted: bool) -> str:
    """Leaves every other entry exactly as it was, empty ones included."""
    entries = path.split(";") if path else []
    others = [entry for entry in entries if _canonical(entry) != _canonical(folder)]
    return ";".join([*others, folder] if wanted else others)


def _canonical(entry: str) -> str:
    return ntpath.normcase(entry).rstrip("\\")


def set_on_path(folder: str, wanted: bool) -> None:
    import winreg

    with winreg.CreateKey(winreg.HKEY_CURRENT_USER, "Environment") as key:
        try:
            path, kind = winreg.QueryValueEx(key, "Path")
        except FileNotFoundError:
            path, kind = "", winreg.REG_EXPAND_SZ
        if changed := edited(path, folder, wanted):
            winreg.SetValueEx(key, "Path", 0, kind, changed)
        elif path:
            winreg.DeleteValue(key, "Path")
