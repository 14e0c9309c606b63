"""Puts into words how the running model differs from what was asked for, and why."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from radeonchat.base.findings import Finding
from radeonchat.base.load_options import BACKEND_NAMES, Backend, LoadOptions
from radeonchat.diagnosis import has_trait
from radeonchat.engines.launching.observations import last_observed
from radeonchat.hardware import Machine, unusable_cards, why_no_gpu
from radeonchat.planning import Plan
from radeonchat.runtime.loading.running import Running
from radeonchat.runtime.loading.setups import Target
from radeonchat.runtime.state import Loaded


class Setback(NamedTuple):
    backend: Backend
    finding: Finding
    plan: Plan | None  # the plan that was too large; None if the backend was given up
    installed: bool = True


def explain_outcome(
    running: Running,
    first: Backend,
    options: LoadOptions,
    setbacks: Sequence[Setback],
    chosen_pci: str | None,
) -> tuple[bool, list[Finding]]:
    """Whether this is a fallback, and a finding for each step on the way."""
    loaded = running.loaded
    on_cpu = loaded.backend == "cpu"
    wanted_cpu = first == "cpu" or options.layers == 0
    given_up = (
        [] if wanted_cpu else [s for s in setbacks if s.plan is None and _matters(s, first, options, on_cpu)]
    )
    machine = running.setup.machine
    no_gpu = why_no_gpu(machine) if on_cpu and options.backend is None else None
    if no_gpu and given_up and all(has_trait(s.finding.cause, "absent") for s in given_up):
        given_up = [given_up[0]._replace(finding=no_gpu)]  # no engine would help
    findings = [_gave_up(setback, loaded, options, not no_gpu) for setback in given_up]
    if not wanted_cpu and options.device is None:
        findings += [
            replace(card, title=f"Running on {'the CPU' if on_cpu else loaded.device_name}. {card.title}")
            for card in unusable_cards(machine)
            if not any(card.title in finding.title for finding in findings)
        ]
    shrunk = {s.finding.cause: s for s in reversed(setbacks) if s.plan and s.backend == running.setup.backend}
    findings += [_shrank(setback, loaded) for setback in shrunk.values()]
    if on_cpu and not wanted_cpu and not given_up and not shrunk:
        title = "Running on the CPU. The GPU has too little free memory for any of this model's layers."
        fix = "Close other programs that use the GPU, or choose a smaller model."
        if any(target.budget.integrated for target in running.setup.targets[:1]):
            title = "Running on the CPU. The integrated GPU shares the RAM, and too little of that is free."
            fix = "Close other programs, or choose a smaller model."
        findings.append(Finding("no_layers_offloaded", title, fix, action="refit"))
    if first == "cpu" and options.backend is None:
        title = "Running on the CPU, which was faster than the GPU when this model was last timed."
        findings.append(
            Finding("cpu_won_race", title, "Time it again after any change.", "info", action="find_fastest")
        )
    if loaded.placement.layers < loaded.plan.layers and not on_cpu:
        title = "The GPU refused some of the model's weights, so those run on the CPU."
        findings.append(Finding("allocation_limit", title, "Update the graphics driver.", "warning"))
    used = running.targets[0].gpu if running.targets else None
    other_gpu = used is not None and chosen_pci is not None and used.pci != chosen_pci
    if other_gpu:
        findings.append(_passed_over(running, chosen_pci))
    return bool(given_up) or other_gpu or (on_cpu and not wanted_cpu), findings


def _matters(setback: Setback, first: Backend, options: LoadOptions, on_cpu: bool) -> bool:
    """Why a backend cannot run is not worth a banner if nobody asked for it or installed it."""
    if setback.backend == options.backend or (on_cpu and setback.backend == first):
        return True
    return setback.installed and not has_trait(setback.finding.cause, "absent")


def _passed_over(running: Running, pci: str | None) -> Finding:
    opening = f"Running on {running.loaded.device_name}."
    if any(target.budget.id == pci for target in running.setup.targets):
        title = f"{opening} The GPU at {pci} has too little free memory."
        return Finding("out_of_vram", title, "Close the programs that use it.", "warning", action="refit")
    if reason := last_observed(running.setup.launch, running.setup.chosen).reason:
        return replace(reason, title=f"{opening} {reason.title}", severity="warning")
    title = f"{opening} The engine does not see the GPU at {pci}."
    return Finding("no_gpu_found", title, "Check that card's driver.", "warning", action="open_doctor")


def _gave_up(setback: Setback, loaded: Loaded, options: LoadOptions, any_gpu: bool) -> Finding:
    finding, name = setback.finding, BACKEND_NAMES[setback.backend]
    now = "the CPU" if loaded.backend == "cpu" else BACKEND_NAMES[loaded.backend]
    named = name in finding.title or (
        options.backend is None and (has_trait(finding.cause, "absent") or not any_gpu)
    )
    if loaded.backend != "cpu" and finding.cause == "unsupported_gfx":
        # That cause's own advice is to use the backend that is now in use.
        fix = f"Nothing more is needed. The Engines page shows whether {name} can be had for this card."
        finding = replace(
            finding, fix=fix, detail=f"{finding.fix}\n{finding.detail}".strip(), action="open_engines"
        )
    return replace(
        finding,
        title=f"Running on {now}. {finding.title}"
        if named
        else f"Running on {now}, not {name}. {finding.title}",
        severity="error" if loaded.backend == "cpu" else "warning",
        action=finding.action or ("refit" if has_trait(finding.cause, "too_large") else "open_doctor"),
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
    # Without an engine's list, only an address can be told to be wrong.
    if device is None or device.lower() in names or not (targets or ":" in device):
        return None
    return Finding(
        "invalid_request",
        f"There is no GPU called {device}.",
        f"Choose from: {', '.join(sorted(known))}." if known else "No GPU was found.",
    )
