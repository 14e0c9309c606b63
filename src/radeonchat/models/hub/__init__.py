"""Hugging Face: addresses, repositories, and the record of what was taken from them."""
