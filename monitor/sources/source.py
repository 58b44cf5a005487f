"""What the loop asks of a source: a sound card and its ports, the simulator, or a recording."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

from monitor.model.inputs import Input
from monitor.model.taps import Block


@dataclass(frozen=True)
class NewRate:
    """The device opened at another sample rate. What follows belongs to a new run, from frame 0."""

    rate: int


@dataclass(frozen=True)
class Interleaved:
    """A block, and inputs that fall inside it and need not cut it, each with its frame."""

    block: Block
    inputs: list[tuple[int, Input]]


Delivery = Block | Input | NewRate | Interleaved


@dataclass
class SourceHealth:
    """Totals since the source opened."""

    underruns: int = 0
    """Overflows that the driver flagged, whether or not frames were lost."""
    dropped_frames: int = 0
    """Frames lost while the device was open. Time without a device is not counted here."""
    restarts: int = 0
    dropped_midi: int = 0
    lag_s: float = 0.0
    """How old the newest audio was when it was delivered."""


class Source(Protocol):
    @property
    def rate(self) -> int: ...

    def poll(self) -> Iterable[Delivery]:
        """What has come since the last call, in order. A live source waits 0.3 s at most.

        Blocks hold the columns of `Taps.channels`. Blocks and gaps together cover all time.
        """

    def close(self) -> None: ...


class RealTimeSource(Source, Protocol):
    health: SourceHealth

    def time_at(self, monotonic: float) -> float:
        """The run's time at a reading of `time.monotonic()`."""

    def drain(self) -> list[Delivery]:
        """The audio that has come in since the last poll, for a run that is about to end."""

    def rebase(self) -> None:
        """Make the next frame to be delivered frame 0 of a new run."""
