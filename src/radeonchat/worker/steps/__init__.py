"""Writing several replies at once, one batch at a time."""
