"""Windows: everything comes from system libraries through ctypes. Importable anywhere, for tests."""

from radeonchat.hardware.windows.host import Windows

__all__ = ["Windows"]
