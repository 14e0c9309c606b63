"""Puts into words how the running model differs from what was asked for, and why."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from radeonchat.base.findings import Finding
from radeonchat.base.wishes import BACKEND_NAMES, Backend, Wishes
from radeonchat.hardware import Machine
from radeonchat.planning import Plan
from radeonchat.runtime.ladder import TOO_LARGE
from radeonchat.runtime.routes import Target
from radeonchat.runtime.state import Loaded

# An automatic choice passes over a backend that simply is not there without calling that a fallback.
_ABSENT = frozenset({"engine_missing", "cpu_only_build", "wrong_vendor_build", "no_gpu_found"})


class Setback(NamedTuple):
    backend: Backend
    finding: Finding
    plan: Plan | None  # the plan that was too large; None if the backend was given up


def explain_outcome(
    loaded: Loaded, first: Backend, wishes: Wishes, setbacks: Sequence[Setback], chosen_pci: str | None
) -> tuple[bool, list[Finding]]:
    """Whether this is a fallback, and a finding for each step on the way."""
    on_cpu = loaded.backend == "cpu"
    wanted_cpu = first == "cpu" or wishes.layers == 0
    given_up = [setback for setback in setbacks if setback.plan is None]
    if wanted_cpu:
        given_up = []
    elif on_cpu:
        # Once the first backend's reason is told, another that is merely absent adds nothing.
        given_up = [s for s in given_up if s.backend == first or s.finding.cause not in _ABSENT]
    elif wishes.backend is None:
        given_up = [setback for setback in given_up if setback.finding.cause not in _ABSENT]
    findings = [_gave_up(setback, loaded, wishes) for setback in given_up]

    shrunk = [s for s in setbacks if s.plan and all(other.backend != s.backend for other in given_up)]
    findings += [
        _shrank(setback, loaded) for setback in {s.finding.cause: s for s in reversed(shrunk)}.values()
    ]
    if on_cpu and not wanted_cpu and not findings:
        title = "Running on the CPU. The GPU has too little free memory for any of this model's layers."
        fix = "Close other programs that use the GPU, or choose a smaller model."
        findings.append(Finding("no_layers_offloaded", title, fix, action="refit"))
    if loaded.placement.layers < loaded.plan.layers and not on_cpu:
        title = "The GPU refused some of the model's weights, so those run on the CPU."
        findings.append(Finding("allocation_limit", title, "Update the graphics driver.", "warning"))
    other_gpu = not on_cpu and chosen_pci is not None and ":" in loaded.device and loaded.device != chosen_pci
    if other_gpu:
        title = f"Running on {loaded.device_name}. The engine does not see the GPU at {chosen_pci}."
        findings.append(
            Finding("no_gpu_found", title, "Check that card's driver.", "warning", action="open_doctor")
        )
    return bool(given_up) or other_gpu or (on_cpu and not wanted_cpu), findings


def _gave_up(setback: Setback, loaded: Loaded, wishes: Wishes) -> Finding:
    finding, name = setback.finding, BACKEND_NAMES[setback.backend]
    now = "the CPU" if loaded.backend == "cpu" else BACKEND_NAMES[loaded.backend]
    named = name in finding.title or (wishes.backend is None and finding.cause in _ABSENT)
    return replace(
        finding,
        title=f"Running on {now}. {finding.title}"
        if named
        else f"Running on {now}, not {name}. {finding.title}",
        severity="error" if loaded.backend == "cpu" else "warning",
        action=finding.action or ("refit" if finding.cause in TOO_LARGE else "open_doctor"),
    )


def _shrank(setback: Setback, loaded: Loaded) -> Finding:
    before, after = setback.plan, loaded.plan
    assert before is not None
    changes = []
    if after.layers != before.layers:
        changes.append(f"{after.layers} layers on the GPU instead of {before.layers}")
    if after.context != before.context:
        changes.append(f"a context of {after.context:,} tokens instead of {before.context:,}")
    title = f"Running with {' and '.join(changes) or 'more careful settings'}. {setback.finding.title}"
    on_cpu = loaded.backend == "cpu" and setback.backend != "cpu"
    return replace(setback.finding, title=title, severity="error" if on_cpu else "warning", action=None)


def unknown_device(device: str | None, machine: Machine, targets: Sequence[Target]) -> Finding | None:
    known = {gpu.pci for gpu in machine.gpus} | {target.budget.id for target in targets}
    names = {name.lower() for name in known} | {target.device.name.lower() for target in targets}
    if device is None or device.lower() in names:
        return None
    return Finding(
        "invalid_request", f"There is no GPU called {device}.", f"Choose from: {', '.join(sorted(known))}."
    )
