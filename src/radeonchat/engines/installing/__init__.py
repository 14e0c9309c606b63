"""Downloading and unpacking engines and AMD's runtime."""
