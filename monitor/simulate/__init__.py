"""Seeded sets that know their own ground truth."""
