"""Pure functions from a model, the free memory and the user's options to a plan."""

from radeonchat.planning.alternatives import alternatives, for_short_chats
from radeonchat.planning.choice.search import USEFUL_CONTEXT
from radeonchat.planning.planner import plan_model
from radeonchat.planning.retreat import smaller_plan
from radeonchat.planning.shape.architectures import knows_architecture
from radeonchat.planning.values import (
    Budget,
    DraftPlan,
    DryRunResult,
    GpuBudget,
    GpuPlan,
    Plan,
    ProjectorPlan,
)

__all__ = [
    "USEFUL_CONTEXT",
    "Budget",
    "DraftPlan",
    "DryRunResult",
    "GpuBudget",
    "GpuPlan",
    "Plan",
    "ProjectorPlan",
    "alternatives",
    "for_short_chats",
    "knows_architecture",
    "plan_model",
    "smaller_plan",
]
