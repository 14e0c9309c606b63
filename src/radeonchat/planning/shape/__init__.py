"""A model as the planner sees it: its layers, caches and drafter."""
