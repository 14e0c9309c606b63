"""From safetensors to GGUF, for small Llama models."""
