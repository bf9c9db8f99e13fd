"""Runs a user's Python function on all cores, in processes that can crash without harm."""
