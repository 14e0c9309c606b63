"""A host for each model, under one thread and one memory budget."""
