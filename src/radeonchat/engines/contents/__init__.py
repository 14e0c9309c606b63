"""What an engine's folder or archive holds, read without running any of it."""
