"""Joins a source to the engine and the engine to its outputs."""
