"""Readers of the files that describe a controller: Mixxx mappings and profiles."""
