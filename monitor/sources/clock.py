"""The frame clock of a live run: turns stamped audio into blocks and gaps that cover all time.

The device's frames are the time. The monotonic clock only measures what the device left out, and
dates events. This module reads no clock itself.
"""

from collections import deque
from dataclasses import dataclass

from monitor.model.inputs import Gap
from monitor.model.taps import Block

# How late a stamp may be in the ordinary way: a device's period of 1,024 frames, and a little.
JITTER_S = 0.022
# With no overflow to explain it, a smaller delay is a server that waited for a slow client.
MIN_STALL_S = 0.15
# Late audio is held this long, to see whether the rest of it was only queued.
SETTLE_S = 0.05
# The origin follows the promptest of so many stamps, and so follows the device's drift. With
# fewer, at a period of 2,048 frames, none of the batches need come just after a period's end.
WINDOW = 24

OVERFLOW = "the audio input overflowed or stalled"


@dataclass(slots=True)
class Arrival:
    block: Block
    stamp: float
    """The monotonic time, at or after the end of the block."""
    lost: int = 0
    """Frames that the driver counted as missing just before the block."""
    overflowed: bool = False
    """The driver may have lost frames here that it could not count."""


class FrameClock:
    def __init__(self, rate: int, start: float) -> None:
        """`start` is the monotonic time of frame 0."""
        self.rate = rate
        self.position = 0
        """Frames delivered, as blocks or as gaps."""
        self.dropped = 0
        """Frames of gap inside a stream, and not between two streams."""
        self.in_gap = False
        self._origin = start
        self._origins: deque[float] = deque(maxlen=WINDOW)  # as the latest stamps imply it
        self._held: list[Arrival] = []
        self._reason = OVERFLOW
        self._streaming = False
        self._stalled_frames = 0

    @property
    def steady(self) -> bool:
        """Whether audio has been coming on time for long enough to date it well."""
        return len(self._origins) == WINDOW and not self._held

    def time_at(self, monotonic: float) -> float:
        return monotonic - self._origin

    def add(self, arrival: Arrival) -> list[Block | Gap]:
        self._held.append(arrival)
        if not self.in_gap and self._delay() < self._tolerance():
            return self._release(0)
        if arrival.stamp - self._held[0].stamp < SETTLE_S:
            return []
        return self._release(round(self._delay() * self.rate))

    def gap_until(self, monotonic: float, reason: str) -> list[Block | Gap]:
        """No audio is coming: cover the time up to this moment."""
        covered = self._release(round(self._delay() * self.rate)) if self._held else []
        self.in_gap, self._reason = True, reason
        self._origins.clear()
        frames = round(self.time_at(monotonic) * self.rate) - self.position
        if self._streaming:
            self._stalled_frames += max(frames, 0)
        return covered + self._gap(frames, reason)

    def end_stream(self, monotonic: float, reason: str) -> list[Block | Gap]:
        """The device has closed, so the time until its next audio is no dropped audio."""
        covered = self.gap_until(monotonic, reason)
        self._streaming, self._stalled_frames = False, 0
        return covered

    def rebase(self) -> None:
        """Make the next frame frame 0."""
        shift = self.position / self.rate
        self.position = 0
        self._origin += shift
        self._origins = deque((origin + shift for origin in self._origins), WINDOW)

    def _tolerance(self) -> float:
        overflowed = any(arrival.overflowed for arrival in self._held)
        return JITTER_S if overflowed else MIN_STALL_S

    def _delay(self) -> float:
        """How late the held audio is, going by the promptest part of it."""
        # Small slips do not add up to a stall: each is measured from the one before.
        latest = self._origins[-1] if self._origins else self._origin
        origin = max(self._origin, latest - JITTER_S)
        end, delay = self.position, float("inf")
        for arrival in self._held:
            end += self._credible_loss(arrival, end) + len(arrival.block)
            delay = min(delay, arrival.stamp - end / self.rate - origin)
        return delay

    def _credible_loss(self, arrival: Arrival, position: int) -> int:
        """No more frames were lost than there was time for. A gap has covered them already."""
        if not arrival.lost or self.in_gap:
            return 0
        room = (self.time_at(arrival.stamp) + JITTER_S) * self.rate - position - len(arrival.block)
        return max(0, min(arrival.lost, int(room)))

    def _release(self, missing: int) -> list[Block | Gap]:
        """Deliver the held audio after a gap or, if negative, less what a gap has covered."""
        start, heard = self.position, 0
        delivered = self._gap(missing, self._reason if self.in_gap else OVERFLOW)
        covered = max(0, -missing)
        for arrival in self._held:
            delivered += self._gap(self._credible_loss(arrival, self.position), OVERFLOW)
            block = arrival.block[covered:]
            covered -= len(arrival.block) - len(block)
            if len(block):
                delivered.append(block)
                heard += len(block)
                self.position += len(block)
                self._origins.append(arrival.stamp - self.position / self.rate)
                self._origin = min(self._origins)
        if self._streaming:
            self.dropped += self._stalled_frames + self.position - start - heard
        self._held.clear()
        self.in_gap, self._streaming, self._stalled_frames = False, True, 0
        return delivered

    def _gap(self, frames: int, reason: str) -> list[Block | Gap]:
        if frames <= 0:
            return []
        gap = Gap(t=self.position / self.rate, frames=frames, reason=reason)
        self.position += frames
        return [gap]
