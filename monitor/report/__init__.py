"""A run's result, and the ways to show it."""
