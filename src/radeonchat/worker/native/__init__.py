"""Thin wrappers over llama.cpp. Importing any of them loads the engine."""
