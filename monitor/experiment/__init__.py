"""Experiments: manifests, paired comparisons and blind listening."""
