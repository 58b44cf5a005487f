"""The meter: peaks, loudness and the signs of a fault, in one pass over the audio."""
