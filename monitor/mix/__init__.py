"""Transitions and their measurements, from declared or estimated evidence."""
