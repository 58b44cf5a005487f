"""Calls for help: what to say and when, and getting it to each receiver."""
