"""What the deck taps show: who is audible, and how much of the master each is."""
