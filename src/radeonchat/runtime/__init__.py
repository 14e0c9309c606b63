"""Owns the worker: the self-test, the ladder, the placement watch, tuning, and `complete`."""

from radeonchat.runtime.jobs import MAX_QUEUED, Job
from radeonchat.runtime.loading.budgets import estimate_budget
from radeonchat.runtime.loading.setups import current_budget
from radeonchat.runtime.previews import dry_run_on_cpu
from radeonchat.runtime.runtime import Runtime
from radeonchat.runtime.state import Loaded, State
from radeonchat.runtime.tuning.race import Race, Run
from radeonchat.worker.protocol import (
    TEMPLATE_NAMES,
    Delta,
    FinishReason,
    Message,
    Placement,
    Progress,
    Reply,
    ReplyEvent,
    Request,
    Sampling,
    Started,
    ToolCall,
)

__all__ = [
    "MAX_QUEUED",
    "TEMPLATE_NAMES",
    "Delta",
    "FinishReason",
    "Job",
    "Loaded",
    "Message",
    "Placement",
    "Progress",
    "Race",
    "Reply",
    "ReplyEvent",
    "Request",
    "Run",
    "Runtime",
    "Sampling",
    "Started",
    "State",
    "ToolCall",
    "current_budget",
    "dry_run_on_cpu",
    "estimate_budget",
]
