"""The message being written: its files, and what it will cost in tokens."""
