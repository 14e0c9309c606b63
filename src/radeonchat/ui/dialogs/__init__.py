"""The small dialogs, and what opens every dialog."""
