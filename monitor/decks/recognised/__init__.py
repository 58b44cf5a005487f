"""Which of the user's own tracks are playing, and where, how fast and how loud."""
