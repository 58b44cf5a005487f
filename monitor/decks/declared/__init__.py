"""What events and telemetry state of a deck."""
