"""Finds the passages that answer a question, in files too long to send whole."""
