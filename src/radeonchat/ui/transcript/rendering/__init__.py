"""Formulas and the colours of code, worked out away from the GUI thread."""
