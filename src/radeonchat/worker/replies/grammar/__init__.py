"""JSON Schema to GBNF, llama.cpp's notation for what a model may write.

A grammar may admit fewer texts than its schema does, never more. What cannot be enforced is refused.
"""
