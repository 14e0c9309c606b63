"""Examines the machine, and reports on it."""
