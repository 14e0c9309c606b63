"""The page that shares the model with other programs."""
