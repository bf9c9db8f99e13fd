"""--download: the files that a list names by their web addresses."""
