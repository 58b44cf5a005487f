"""The user's music: DJ libraries, and what is known of each track."""
