"""Choosing the way to run a model, and saying why when none fits."""
