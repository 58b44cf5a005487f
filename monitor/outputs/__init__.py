"""ZeroMQ, Prometheus, the booth page and notifications."""
