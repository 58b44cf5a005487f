"""Who has the set: gestures, controller mappings and the ownership rules."""
