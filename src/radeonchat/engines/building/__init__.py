"""Compiling an engine from source."""
