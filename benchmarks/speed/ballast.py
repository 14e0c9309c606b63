"""Takes GPU memory away, so that a large card can stand for a small one. Needs PyTorch for that GPU."""

import subprocess
import sys
from contextlib import contextmanager

_HOLD = """
import sys, torch
torch.zeros(1, device="cuda")
held = torch.empty(torch.cuda.mem_get_info()[0] - int(sys.argv[1]), dtype=torch.uint8, device="cuda")
print("holding", flush=True)
sys.stdin.read()
"""


@contextmanager
def leaving_free(free_bytes):
    command = [sys.executable, "-c", _HOLD, str(int(free_bytes))]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            raise RuntimeError("PyTorch could not take the GPU's memory")
        yield
