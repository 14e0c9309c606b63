"""Measures which way of running a model is fastest."""
