"""The window. The only package that imports Qt; no decision lives here."""
