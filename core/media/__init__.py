"""Decoders, which turn a file's bytes into a value."""
