"""Sound: decoding it, cutting it, and storing it as WAV."""
