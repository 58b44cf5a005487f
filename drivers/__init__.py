"""Devices and the host. Knows nothing of DJing."""
