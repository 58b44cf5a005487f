"""How long work tells its caller where it has got to."""

from collections.abc import Callable

OnProgress = Callable[[float, float], None]
"""Takes how much is done and how much there is in all: seconds of a replay, or tracks."""
