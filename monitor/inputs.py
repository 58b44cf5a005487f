"""Inputs that the wiring makes itself. The journal keeps them in order with the users' events."""

from monitor.events import Stamped


class Gap(Stamped, frozen=True, tag="gap"):
    """Time that passed with no audio."""

    frames: int
    reason: str | None = None
    """What the driver knows of the cause, in words for the operator."""
