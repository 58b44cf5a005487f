"""An endless, seeded DJ set that knows its own ground truth."""

from bisect import bisect_left
from functools import lru_cache
from math import ceil
from operator import attrgetter

import numpy as np

from monitor.config import Config
from monitor.config.audio import Audio, DeckTap, Fader, Limiter, MasterTap, Taps
from monitor.config.control import MidiPort, Role
from monitor.events import FileEvent, Heartbeat, Port
from monitor.simulate.mixer import Strip, overdrive
from monitor.simulate.plan import DECKS, Plan
from monitor.simulate.scenario import Scenario
from monitor.simulate.script import AI_PORT, HUMAN_PORT, script
from monitor.simulate.truth import Truth, truth_of
from monitor.taps import Block

CHUNK_FRAMES = 8192  # small enough to stay in the processor's cache
CACHED_SLOTS = 4

_time = attrgetter("t")


class SimulatedSet:
    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self.config = _config(scenario)
        plan = self._plan = Plan(scenario)
        cached = lru_cache(CACHED_SLOTS)
        self._strip = cached(lambda index: Strip(plan.slot(index), plan.slot(index + 1)))
        self._script = cached(
            lambda index: script(plan.slot(index), plan.slot(index + 1), scenario)
        )

    def render(self, start_frame: int, frames: int) -> Block:
        """Any stretch of the set: the master's two columns, then two for each deck."""
        block = np.zeros((frames, 2 + 2 * self.scenario.decks), np.float32)
        for offset in range(0, frames, CHUNK_FRAMES):
            self._mix(block[offset : offset + CHUNK_FRAMES], start_frame + offset)
        return block

    def events(self, start_s: float, end_s: float) -> list[FileEvent]:
        """The events with `start_s <= t < end_s`, in time order."""
        events: list[FileEvent] = []
        if start_s <= 0 < end_s:
            events += [Port(port.port, connected=True) for port in self.config.midi]
        first, last = (self._plan.index_at(int(t * self.scenario.rate)) for t in (start_s, end_s))
        for index in range(max(0, first - 1), last + 2):
            sent = self._script(index)
            begin, end = (bisect_left(sent, t, key=_time) for t in (start_s, end_s))
            events += sent[begin:end]
        if self.scenario.declared:
            events += [Heartbeat(t=float(t)) for t in range(max(0, ceil(start_s)), ceil(end_s))]
        return sorted(events, key=_time)

    def truth(self, until_s: float) -> Truth:
        return truth_of(self._plan, self.scenario.rate, until_s)

    def _mix(self, chunk: Block, start: int) -> None:
        end = start + len(chunk)
        master = np.zeros((2, len(chunk)), np.float32)
        for index in range(max(0, self._plan.index_at(start) - 1), self._plan.index_at(end) + 1):
            strip = self._strip(index)
            first, last = max(start, strip.start), min(end, strip.end)
            if first >= last:
                continue
            sound, rows = strip.render(first, last), slice(first - start, last - start)
            column = 2 + 2 * DECKS.index(strip.slot.deck)
            chunk[rows, column], chunk[rows, column + 1] = sound[0], sound[1]
            master[:, rows] += sound
            if overload := strip.slot.overload:
                overdrive(master[:, max(0, overload[0] - start) : max(0, overload[1] - start)])
        chunk[:, 0], chunk[:, 1] = master[0], master[1]


def _config(scenario: Scenario) -> Config:
    decks = {
        deck.value: DeckTap((3 + 2 * number, 4 + 2 * number), Fader.POST, Limiter.PRE)
        for number, deck in enumerate(DECKS[: scenario.decks])
    }
    return Config(
        audio=Audio(sample_rate=scenario.rate),
        taps=Taps(MasterTap((1, 2), Limiter.PRE), **decks),
        midi=(MidiPort(AI_PORT, Role.AI), MidiPort(HUMAN_PORT, Role.HUMAN)),
    )
