"""Transitions and their metrics."""
