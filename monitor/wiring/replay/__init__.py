"""Runs at full speed: from files, from stored runs and in batches."""
