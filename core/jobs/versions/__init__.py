"""Nightly's versions: what changed, what is kept, and how a version is published."""
