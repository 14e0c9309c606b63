"""Fetching a model from the hub, at once or in the background."""
