"""What each deck is doing, by whatever evidence there is."""
