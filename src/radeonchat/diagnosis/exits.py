"""Why a worker process died."""

import msgspec

from radeonchat.base.findings import Finding
from radeonchat.diagnosis.causes import finding_for
from radeonchat.diagnosis.signs import explain

# Linux signals as subprocess reports them, then Windows' NTSTATUS codes.
_CAUSE_OF_EXIT = {
    -4: "illegal_instruction",
    -7: "model_changed",  # SIGBUS: the mapped file shrank
    -9: "worker_killed",
    0xC000001D: "illegal_instruction",
    0xC0000006: "model_changed",  # STATUS_IN_PAGE_ERROR
    0xC0000017: "out_of_ram",  # STATUS_NO_MEMORY
    0xC000012D: "out_of_ram",  # STATUS_COMMITMENT_LIMIT
}
# A log may show these, but they do not say why a process died.
_NOT_DEADLY = ("unknown", "engine_crashed", "cpu_only_build", "wrong_results")
_TAIL_LINES = 12


def explain_exit(returncode: int, log: str) -> Finding:
    # Some callers see an NTSTATUS as a signed number.
    code = returncode & 0xFFFFFFFF if returncode < -255 else returncode
    ending = f"signal {-code}" if code < 0 else f"code {code:#x}" if code > 255 else f"code {code}"
    tail = [line[:500] for line in log.rstrip().splitlines()[-_TAIL_LINES:]]
    detail = "\n".join([*tail, f"The engine ended with {ending}."])
    if code in _CAUSE_OF_EXIT:
        return finding_for(_CAUSE_OF_EXIT[code], detail=detail)
    logged = explain(f"{log}\nThe process has terminated.")  # rules out the signs of a slow but living engine
    if logged.cause in _NOT_DEADLY:
        return finding_for("engine_crashed", detail=detail)
    if logged.detail not in detail:
        detail = f"{logged.detail}\n…\n{detail}"
    return msgspec.structs.replace(logged, detail=detail)
