"""AMD's ROCm runtime: where it is, and whether it suits an engine and a GPU."""
