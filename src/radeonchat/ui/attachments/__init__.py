"""Files and pictures as the composer and the chat show them, and the sources of a reply."""
