"""What needs all of a source's records before one can be written: duplicates, fits, sequences and packing."""
