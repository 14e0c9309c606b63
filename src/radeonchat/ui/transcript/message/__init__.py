"""One message in the transcript, and its parts."""
