"""What senders declare of the decks: tracks, grids, playheads and rates."""
