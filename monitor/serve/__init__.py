"""Outputs of a live run: ZeroMQ, HTTP, Prometheus, notifications and the log."""
