"""Not reading a prompt twice: in the context, and on disk."""
