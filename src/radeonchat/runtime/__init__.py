"""Runs models: the pool of hosts, the self-test and the ladder, the watch over the GPUs, and tuning."""

from radeonchat.runtime.learned.speeds import Pace, SpeedHistory, read_speeds
from radeonchat.runtime.loading.budgets import estimate_budget
from radeonchat.runtime.loading.setups import current_budget
from radeonchat.runtime.pool.turns import MAX_QUEUED
from radeonchat.runtime.previews import dry_run_on_cpu
from radeonchat.runtime.runtime import Runtime
from radeonchat.runtime.state import HostState, Loaded, State
from radeonchat.runtime.tuning.race import Race, Run, race_table
from radeonchat.worker.protocol import Device, Placement

__all__ = [
    "MAX_QUEUED",
    "Device",
    "HostState",
    "Loaded",
    "Pace",
    "Placement",
    "Race",
    "Run",
    "Runtime",
    "SpeedHistory",
    "State",
    "current_budget",
    "dry_run_on_cpu",
    "estimate_budget",
    "race_table",
    "read_speeds",
]
