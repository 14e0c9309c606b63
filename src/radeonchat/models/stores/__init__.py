"""The folders that hold models, ours and other programs', and the files in them."""
