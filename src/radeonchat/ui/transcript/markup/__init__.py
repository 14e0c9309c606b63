"""Reads Markdown and LaTeX as models write them, without Qt."""
