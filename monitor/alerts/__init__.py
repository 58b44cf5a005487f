"""When a fault in the audio becomes an alert, and when it is over."""
