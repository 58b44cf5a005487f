"""Tempo, beat offset and key, from deck audio alone."""
