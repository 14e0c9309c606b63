"""The API server's dialog."""
