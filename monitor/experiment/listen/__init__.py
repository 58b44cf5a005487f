"""Blind listening: the trials, the page, the votes and their summary."""
