"""The index of a source, and what is decided from it: classes, splits, order and chunks."""
