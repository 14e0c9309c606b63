"""Living on beside the window: the tray icon, and starting at login."""
