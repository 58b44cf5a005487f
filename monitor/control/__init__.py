"""Who has the set: gestures, mappings and the ownership rules."""
