"""The edge to the OS. 64-bit Windows has one calling convention, so CDLL and CFUNCTYPE serve for all."""

import ctypes
import sys
from typing import Any

_SEARCH_SYSTEM32_ONLY = 0x800


class Unavailable(Exception):
    """A library, a function or an answer that this Windows does not have."""


def library(name: str) -> Any:
    return ctypes.CDLL(name, winmode=_SEARCH_SYSTEM32_ONLY)


def registry_text(key: str, name: str) -> str | None:
    """A value under HKEY_LOCAL_MACHINE."""
    value = None
    if sys.platform == "win32":
        import winreg

        try:
            with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, key) as opened:
                value = str(winreg.QueryValueEx(opened, name)[0]).strip()
        except OSError:
            return None
    return value


class Library:
    """Loads on first use, and turns every way of being absent into `Unavailable`."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._loaded: Any = None

    def call(self, function: str, *arguments: object, returns: type = ctypes.c_uint32) -> Any:
        try:
            self._loaded = self._loaded or library(self._name)
            native = getattr(self._loaded, function)
            native.restype = returns
            return native(*arguments)
        except (OSError, AttributeError) as error:
            raise Unavailable(f"{function}: {error}") from error

    def require(self, function: str, *arguments: object) -> None:
        """For functions that return 0 on success."""
        if status := self.call(function, *arguments):
            raise Unavailable(f"{function} returned {status:#x}")


def wide(text: str) -> bytes:
    """As a WCHAR string. ctypes adds the last zero byte."""
    return text.encode("utf-16-le") + b"\0"


def from_wide(content: bytes) -> str:
    return content.decode("utf-16-le", errors="replace").partition("\0")[0]
