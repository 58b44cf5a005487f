"""Tempo, beat offset and key from a deck's audio, with no reference."""
