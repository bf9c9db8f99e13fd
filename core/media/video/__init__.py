"""Video: choosing frames, decoding only those, and storing them."""
