"""Windows: ties workers to this process, so that they end with it however it ends."""

import ctypes
import struct
import sys
from functools import cache

_EXTENDED_LIMITS, _EXTENDED_LIMITS_SIZE, _FLAGS_OFFSET = 9, 144, 16
_KILL_ON_CLOSE, _DIE_ON_UNHANDLED_EXCEPTION = 0x2000, 0x0400  # the second keeps the crash dialog away
_SET_QUOTA_AND_TERMINATE = 0x0101

if sys.platform == "win32":
    _kernel = ctypes.WinDLL("kernel32")
    _kernel.CreateJobObjectW.restype = _kernel.OpenProcess.restype = ctypes.c_void_p

    @cache
    def _job() -> ctypes.c_void_p:
        job = ctypes.c_void_p(_kernel.CreateJobObjectW(None, None))
        limits = ctypes.create_string_buffer(_EXTENDED_LIMITS_SIZE)
        struct.pack_into("<I", limits, _FLAGS_OFFSET, _KILL_ON_CLOSE | _DIE_ON_UNHANDLED_EXCEPTION)
        _kernel.SetInformationJobObject(job, _EXTENDED_LIMITS, limits, _EXTENDED_LIMITS_SIZE)
        return job

    def end_with_this_process(pid: int) -> None:
        """If Windows refuses, the worker still exits when its pipe closes."""
        if process := _kernel.OpenProcess(_SET_QUOTA_AND_TERMINATE, False, pid):
            _kernel.AssignProcessToJobObject(_job(), ctypes.c_void_p(process))
            _kernel.CloseHandle(ctypes.c_void_p(process))
