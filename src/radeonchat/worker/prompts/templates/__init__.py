"""Chat templates: running them safely, and adapting a conversation to what each can show."""
