"""A run's folder: the journal, the recording and the clips."""
