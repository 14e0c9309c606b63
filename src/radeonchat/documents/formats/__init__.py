"""One reader for each kind of document. Each is imported when a file needs it."""
