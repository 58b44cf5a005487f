"""Failures that reach the user as one message, with no traceback."""


class InputError(Exception):
    """Bad usage, config or input (exit status 2). The message names the thing and the fix."""


class RunError(Exception):
    """A failure while running (exit status 1)."""
