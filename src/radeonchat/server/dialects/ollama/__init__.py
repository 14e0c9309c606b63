"""Ollama's API."""

from radeonchat.server.dialects.ollama.replies import OllamaChat, OllamaGenerate, ollama_error

__all__ = ["OllamaChat", "OllamaGenerate", "ollama_error"]
