"""Chats on the disk: the database, its thread, and exported files."""
