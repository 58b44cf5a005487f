"""The running order of an endless set. Any part can be worked out without the parts before it.

Time is cut into slots. Each opens with the blend into a new track, which then plays alone; ramps
and incidents fall in that stretch. All times here are frames of the run.
"""

from bisect import bisect_right
from dataclasses import dataclass
from itertools import accumulate
from random import Random
from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from monitor.model.config import MAX_RATE, MIN_RATE
from monitor.model.schema import Name, Record
from monitor.model.taps import Tap
from monitor.simulate.synth import SynthLoop, compose


class Scenario(Record, frozen=True):
    seed: int = 0
    """Fixes the tracks and the timing."""
    rate: Annotated[int, Meta(ge=MIN_RATE, le=MAX_RATE)] = 48_000
    decks: Annotated[int, Meta(ge=2, le=4)] = 2
    beat_error_ms: Annotated[float, Meta(ge=0, le=200)] = 4.0
    """The AI's typical beat error. Each transition differs from it by a millisecond or so."""
    system: Name = "simulated"
    """Seeds those differences, so that two equally good systems differ by noise alone."""
    declared: bool = True
    """The AI sends heartbeats and its track, transport and transition events."""
    incidents: bool = True
    """There are takeovers, overloads and silences."""


DECKS = (Tap.DECK1, Tap.DECK2, Tap.DECK3, Tap.DECK4)
TRACKS_PER_TEMPO = 3
TEMPO_STEP_BPM = 2.5
SLOTS_PER_TEMPO = 4  # the last of them ramps to the other tempo
PHRASE_BEATS = 32
OPENING_BEATS = (16, 64)  # the first slots are short, so that a demo soon has something to show
SLOT_BEATS = 96
SHORT_BLEND_BEATS, LONG_BLEND_BEATS = 16, 32
SPREAD_MS = 1.2

# Where things fall in a slot, in beats.
RAMP_BEATS = (56, 72)
OVERLOAD_BEATS = (34, 40)
SILENCE_BEAT = 34
FIRST_TAKEOVER_BEAT, TAKEOVER_BEAT = 20, 38
SILENCE_S = 6

OPENING_INCIDENTS = {0: "", 1: "takeover overload", 2: "silence"}
INCIDENT_ODDS = {"": 88, "takeover": 6, "takeover overload": 2, "overload": 2, "silence": 2}

Span = tuple[int, int]


@dataclass(frozen=True)
class Ramp:
    """The playback rate moves in a straight line from 1 to `rate`, and stays there."""

    start: int
    end: int
    rate: float

    def rate_at(self, frame: float) -> float:
        return 1 + (self.rate - 1) * min(1, max(0, (frame - self.start) / (self.end - self.start)))

    def gained(self, frames: Any) -> Any:
        """How many frames the playhead is ahead of one that stayed at rate 1."""
        length = self.end - self.start
        inside = np.clip(frames - self.start, 0, length)
        after = np.maximum(frames - self.end, 0)
        return (self.rate - 1) * (inside * inside / (2 * length) + after)


@dataclass(frozen=True)
class Slot:
    index: int
    deck: Tap
    loop: SynthLoop
    start: int
    origin: int
    """When the track's beat 0 sounds."""
    blend: Span
    bass_swap: bool
    ramp: Ramp | None
    takeover: int | None
    overload: Span | None
    silence: Span | None

    @property
    def swap(self) -> int:
        """The middle of the blend."""
        return sum(self.blend) // 2

    def playhead(self, frames: Any) -> Any:
        """Frames of the track since its beat 0, at one frame of the run or an array of them."""
        return frames - self.origin + (self.ramp.gained(frames) if self.ramp else 0)

    def beat_at(self, frame: int) -> float:
        return float(self.playhead(frame) / self.loop.beat_frames)

    def rate_at(self, frame: int) -> float:
        return self.ramp.rate_at(frame) if self.ramp else 1.0


class Plan:
    def __init__(self, scenario: Scenario) -> None:
        self._scenario = scenario
        rng = self._rng("pool")
        bpm, tonic = rng.randint(122, 126), rng.randrange(12)
        self._beat_frames = [round(60 * scenario.rate / b) for b in (bpm, bpm + TEMPO_STEP_BPM)]
        # Keys a fifth apart: two blends in three are harmonically compatible.
        self._pool = [
            [
                compose(rng.getrandbits(32), (tonic + 7 * track) % 12, frames, scenario.rate)
                for track in range(TRACKS_PER_TEMPO)
            ]
            for frames in self._beat_frames
        ]
        # After the opening, the slots' lengths repeat with each round of the two tempi.
        count = len(OPENING_BEATS) + 2 * SLOTS_PER_TEMPO
        self._starts = list(accumulate(map(self._length, range(count)), initial=0))
        self._opening = self._starts[len(OPENING_BEATS)]
        self._round = self._starts[-1] - self._opening

    def index_at(self, frame: int) -> int:
        rounds = max(0, (frame - self._opening) // self._round)
        within = bisect_right(self._starts, frame - rounds * self._round) - 1
        return rounds * 2 * SLOTS_PER_TEMPO + max(0, within)

    def slot(self, index: int) -> Slot:
        rng, start = self._rng(index), self._start(index)
        loop = self._pool[_tempo(index)][index % TRACKS_PER_TEMPO]
        ramp = self._ramp(index, start)

        def at(beat: int) -> int:
            return start + beat * loop.beat_frames

        drawn = rng.choices(list(INCIDENT_ODDS), list(INCIDENT_ODDS.values()))[0]
        incidents = "" if ramp else OPENING_INCIDENTS.get(index, drawn)
        late = rng.choice((0, 0, 0, 4))
        length = rng.choice((SHORT_BLEND_BEATS, LONG_BLEND_BEATS))
        if incidents:  # leave them room, whether or not the scenario wants them
            late, length = 0, SHORT_BLEND_BEATS
        if not self._scenario.incidents:
            incidents = ""
        cue = PHRASE_BEATS - OPENING_BEATS[0] if index == 0 else 0
        silence = at(SILENCE_BEAT), at(SILENCE_BEAT) + SILENCE_S * self._scenario.rate
        takeover = at(FIRST_TAKEOVER_BEAT if index == 1 else TAKEOVER_BEAT)
        overload = at(OVERLOAD_BEATS[0]), at(OVERLOAD_BEATS[1])
        return Slot(
            index=index,
            deck=DECKS[index % self._scenario.decks],
            loop=loop,
            start=start,
            origin=at(-cue) + self._slip(index),
            blend=(at(late), at(late + length)) if index else (0, 0),
            bass_swap=index == 1 or rng.random() < 0.75,
            ramp=ramp,
            takeover=takeover if "takeover" in incidents else None,
            overload=overload if "overload" in incidents else None,
            silence=silence if "silence" in incidents else None,
        )

    def _slip(self, index: int) -> int:
        """Tracks are early and late in turn, by half the beat error, so that nothing drifts."""
        scenario = self._scenario
        error_ms = abs(self._rng(index, scenario.system).gauss(scenario.beat_error_ms, SPREAD_MS))
        return round(error_ms / 2000 * scenario.rate) * (1 if index % 2 else -1)

    def _start(self, index: int) -> int:
        rounds = max(0, (index - len(OPENING_BEATS)) // (2 * SLOTS_PER_TEMPO))
        return rounds * self._round + self._starts[index - rounds * 2 * SLOTS_PER_TEMPO]

    def _length(self, index: int) -> int:
        beats = OPENING_BEATS[index] if index < len(OPENING_BEATS) else SLOT_BEATS
        ramp = self._ramp(index, 0)
        if ramp is None:
            return beats * self._beat_frames[_tempo(index)]
        return ramp.end + (beats - RAMP_BEATS[1]) * self._beat_frames[_tempo(index + 1)]

    def _ramp(self, index: int, slot_start: int) -> Ramp | None:
        before, after = self._beat_frames[_tempo(index)], self._beat_frames[_tempo(index + 1)]
        if before == after:
            return None
        rate, (first, last) = before / after, RAMP_BEATS
        start = slot_start + first * before
        return Ramp(start, start + round((last - first) * before * 2 / (1 + rate)), rate)

    def _rng(self, *purpose: object) -> Random:
        return Random(repr((self._scenario.seed, *purpose)))


def _tempo(index: int) -> int:
    return index // SLOTS_PER_TEMPO % 2
