"""Starts this program again, as a worker."""

import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from radeonchat.base.program import WORKER_FLAG, is_frozen


def launch_worker(environment: Mapping[str, str]) -> "subprocess.Popen[bytes]":
    environment = {**environment, "GGML_NO_BACKTRACE": "1", "OPENBLAS_NUM_THREADS": "1"}
    program = Path(sys.executable)
    if is_frozen():
        command = [str(program.with_name(f"radeonchat{program.suffix}")), WORKER_FLAG]
    else:
        if sys.platform == "win32":
            # A virtual environment's python.exe only launches the real one, which is the process to watch.
            environment["__PYVENV_LAUNCHER__"] = str(program)
            program = Path(getattr(sys, "_base_executable", program))
        command = [str(program), "-P", "-m", "radeonchat", WORKER_FLAG]
    process = subprocess.Popen(
        command,
        env=environment,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,  # Ctrl+C is for the app, which then stops the worker
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    )
    if sys.platform == "win32":
        from radeonchat.runtime.process.job_object import end_with_this_process

        end_with_this_process(process.pid)
    return process
