"""What the window and the commands share above the runtime, without Qt."""
