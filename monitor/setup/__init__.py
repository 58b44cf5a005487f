"""Setting a booth up: writing its config, and judging its wiring from a few seconds of it."""
