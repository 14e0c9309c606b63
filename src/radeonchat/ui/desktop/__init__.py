"""The tray icon, and starting at login."""
