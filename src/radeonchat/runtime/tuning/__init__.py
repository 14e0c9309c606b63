"""Measures which way of running a model is fastest, and remembers it."""
