"""From a model and options to a running worker: engines, self-test, plan, fallback."""
