"""Pure functions from a model, the free memory and the user's options to a plan."""

from radeonchat.planning.architectures import knows_architecture
from radeonchat.planning.planner import plan_model
from radeonchat.planning.retreat import smaller_plan
from radeonchat.planning.values import Budget, DryRunResult, GpuBudget, GpuPlan, Plan

__all__ = [
    "Budget",
    "DryRunResult",
    "GpuBudget",
    "GpuPlan",
    "Plan",
    "knows_architecture",
    "plan_model",
    "smaller_plan",
]
