"""A live run: its sources, its loop and the threads that keep the disk away from it."""
