"""The simulator as a live source: it delivers its set at the pace of the clock."""

import time

from msgspec.structs import replace

from monitor.simulate.set import SimulatedSet
from monitor.sources.source import Delivery, SourceHealth

BLOCK_S = 0.01


class PacedSource:
    def __init__(self, simulated: SimulatedSet) -> None:
        self.rate = simulated.scenario.rate
        self.health = SourceHealth()
        self._set = simulated
        self._started = time.monotonic()
        self._frame = 0
        self._origin_s = 0.0

    def poll(self) -> list[Delivery]:
        time.sleep(max(0, self._started + self._frame / self.rate + BLOCK_S - time.monotonic()))
        due = round((time.monotonic() - self._started) * self.rate) - self._frame
        return self._next(min(self.rate, due))

    def drain(self) -> list[Delivery]:
        return []

    def time_at(self, monotonic: float) -> float:
        return monotonic - self._started - self._origin_s

    def rebase(self) -> None:
        self._origin_s = self._frame / self.rate

    def close(self) -> None:
        pass

    def _next(self, frames: int) -> list[Delivery]:
        start_s = self._frame / self.rate
        block = self._set.render(self._frame, frames)
        self._frame += frames
        events = self._set.events(start_s, self._frame / self.rate)
        return [*(replace(event, t=event.t - self._origin_s) for event in events), block]
