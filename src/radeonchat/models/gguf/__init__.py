"""What a GGUF file says of its model, and whether the engine can load it."""
