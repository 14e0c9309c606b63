"""Tool calls: how each family of models writes them, and reading them back as JSON."""
