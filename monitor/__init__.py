"""setwatch: watches a live DJ set played by an AI."""
