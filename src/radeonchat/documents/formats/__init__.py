"""One reader for each kind of document. They run in a child process, under limits of time and memory."""
