"""The models on this computer, each with the files that belong to it."""
