"""What is stored about a conversation: the chat, its tree of messages and its options."""
