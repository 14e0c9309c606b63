"""GET /health: whether the selected model can answer, and where it runs."""

import msgspec

from radeonchat import __version__
from radeonchat.base.findings import Finding, RadeonChatError
from radeonchat.models import cached_model
from radeonchat.runtime import State
from radeonchat.server.dialects.wire import Json


def health(state: State) -> tuple[Json, int]:
    """The body and the status. Waits for the disk."""
    model, loaded, damage = state.model, state.loaded, _file_problem(state)
    failed = state.host and any(finding.severity == "error" for finding in state.host.findings)
    if model is None:
        status = "no_model"
    elif damage or (state.phase == "idle" and failed):
        status = "error"
    else:
        status = "ok" if loaded else "unloaded" if state.phase == "idle" else "loading"
    findings = [*state.findings, *([damage] if damage and damage not in state.findings else [])]
    body = {
        "status": status,
        "version": __version__,
        "model": model and model.name,
        "summary": state.summary,
        "backend": loaded and loaded.backend,
        "device": loaded and loaded.device_name,
        "fell_back": loaded and loaded.fell_back,
        "layers": loaded and loaded.placement.layers,
        "total_layers": loaded and loaded.placement.total_layers,
        "context": loaded and loaded.placement.context,
        "slots": loaded and loaded.plan.slots,
        "placement": loaded and msgspec.to_builtins(msgspec.structs.asdict(loaded.placement)),
        "findings": [
            {"cause": f.cause, "title": f.title, "fix": f.fix, "severity": f.severity} for f in findings
        ],
    }
    # After a crash the next request loads the model again, so whoever waits for a 200 must still get one.
    return body, 200 if model and not damage else 503


def _file_problem(state: State) -> Finding | None:
    if state.model is None:
        return None
    try:
        if sum(part.stat().st_size for part in state.model.parts) == state.model.bytes:
            return None
    except OSError:
        if state.loaded:  # a running model has its files open, and outlives their names
            return None
    try:
        cached_model(state.model.path)
    except RadeonChatError as error:
        return error.finding
    return None
