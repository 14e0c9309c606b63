"""One turn of a conversation: its rules, its prompt, and the runner that carries it out."""
