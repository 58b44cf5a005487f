"""Tells a hand from jitter, dumps, echoes and motors."""
