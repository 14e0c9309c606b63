"""Starts a copy of this program as a child process."""

import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from radeonchat.base.program import is_frozen


def start_child(flag: str, environment: Mapping[str, str], *, stderr: int) -> "subprocess.Popen[bytes]":
    """This program in the role that `flag` names, with pipes for its input and output."""
    environment = {**environment, "OPENBLAS_NUM_THREADS": "1"}
    program = Path(sys.executable)
    if is_frozen():
        command = [str(program.with_name(f"radeonchat{program.suffix}")), flag]
    else:
        if sys.platform == "win32":
            # A virtual environment's python.exe only launches the real one, which is the process to watch.
            environment["__PYVENV_LAUNCHER__"] = str(program)
            program = Path(getattr(sys, "_base_executable", program))
        command = [str(program), "-P", "-m", "radeonchat", flag]
    return subprocess.Popen(
        command,
        env=environment,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=stderr,
        start_new_session=True,  # Ctrl+C is for the app, which then stops the child
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    )
