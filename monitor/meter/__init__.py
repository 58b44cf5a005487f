"""The meter: peaks, loudness and low-band level, in one pass over the audio."""
