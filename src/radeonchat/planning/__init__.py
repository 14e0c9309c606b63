"""Pure functions from a model, the free memory and the user's wishes to a plan."""

from radeonchat.planning.values import Budget, DryRunResult, GpuBudget, GpuPlan, Plan

__all__ = ["Budget", "DryRunResult", "GpuBudget", "GpuPlan", "Plan"]
