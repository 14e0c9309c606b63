"""The strip along the top of the window, and the list of models that drops from it."""
