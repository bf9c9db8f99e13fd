"""Decoding, changing and storing pictures."""
