"""Grids, keys and phrases from the user's DJ library."""
