"""The mix metrics' part of the engine: audio, readings and declarations in; facts out.

A reading gives each deck's level (`heard/shares`, for taps before the fader). Levels say which
decks are audible, and so where blends begin and end (`heard/blends`). Those are joined with the
declared transitions (`windows`), and each window is measured once it has settled (`transition`).
"""

import math
from operator import itemgetter
from typing import Any

from msgspec.structs import replace

from monitor.decks.estimated.estimator import Estimator
from monitor.decks.headroom import Headroom
from monitor.decks.shares import Shares
from monitor.model.config import Config
from monitor.model.events import Track, TransitionDeclared, Transport
from monitor.model.mix import MixFact, MixMetric, MixState, Part, Rejected, RejectionReason
from monitor.model.schema import MAX_TEXT
from monitor.model.taps import READING, READINGS_PER_S, Block, Layout, Readings, Tap
from monitor.transitions.booth import Booth
from monitor.transitions.live import Live
from monitor.transitions.measure import TransitionWatch
from monitor.transitions.tempo import TempoWatch

TALLY_READINGS = 10 * READINGS_PER_S
LISTENING, TEMPO = MixMetric.TRANSITION_DURATION, MixMetric.TEMPO_CHANGE
"""Finding transitions in the audio is the first metric's work."""

Row = list[tuple[Any, ...]]
"""One reading of every tap, as plain numbers: at this size, numpy only costs time."""
_fields = itemgetter(
    *map(list(READING.names or ()).index, ("frames", "peak", "power", "low_power"))
)


class Mix:
    def __init__(self, layout: Layout, config: Config) -> None:
        self._booth = booth = Booth(layout, config)
        self._transitions = TransitionWatch(booth)
        self._tempo = TempoWatch(booth)
        self._live = Live(booth)
        self._half_reading = layout.reading_frame(1) // 2
        self._tapped = bool(layout.decks)
        self._recovered = [layout.taps.index(deck) for deck in booth.pre_fader]
        self._shares = Shares(layout) if self._recovered else None
        self._headroom = Headroom(layout) if self._tapped and not self._recovered else None

    @property
    def busy(self) -> bool:
        """A transition is in progress, or not yet measured."""
        return bool(self._booth.windows.pending) and Part.WINDOWS not in self._booth.guard.down

    def configure(self, config: Config) -> None:
        self._booth.configure(config)

    def feed(self, audio: Block, readings: Readings) -> list[MixFact]:
        """Take whole readings, with exactly their audio."""
        booth, rows = self._booth, readings.tolist()
        # The estimator's totals are read at fixed times, so it must not be fed past them.
        while len(rows) > (count := TALLY_READINGS - booth.readings % TALLY_READINGS):
            frame = booth.layout.reading_frame
            frames = frame(booth.readings + count) - frame(booth.readings)
            self._hear(audio[:frames], rows[:count])
            audio, rows = audio[frames:], rows[count:]
        if rows:
            self._hear(audio, rows)
        return self._take_facts() if booth.facts else []

    def apply(self, event: Track | Transport | TransitionDeclared) -> list[MixFact]:
        booth, guard = self._booth, self._booth.guard
        if isinstance(event, Track):
            flaws = guard.attempt(Part.DECLARATIONS, booth.decks[event.deck].load, event)
            for flaw, detail in flaws or ():
                booth.reject(event.deck, flaw, detail)
            return self._take_facts()
        if latency_s := booth.rules.latency_s(event.source):
            event = replace(event, t=event.t + latency_s)
        if isinstance(event, Transport):
            guard.attempt(Part.DECLARATIONS, booth.decks[event.deck].playhead.add, event)
            guard.run(TEMPO, self._tempo.transport, event)
        else:
            guard.run(Part.WINDOWS, self._transitions.declare, event)
            guard.run(TEMPO, self._tempo.reconsider)
        return self._take_facts()

    def lookup_failed(self, deck: Tap, t: float, reason: str) -> list[MixFact]:
        rejected = Rejected(
            t=t, deck=deck, flaw=RejectionReason.LOOKUP_FAILED, detail=reason[:MAX_TEXT]
        )
        self._booth.facts.append(rejected)
        return self._take_facts()

    def finish(self, t: float) -> list[MixFact]:
        run = self._booth.guard.run
        self._tempo.estimates += self._booth.ear.tell(Estimator.finish) or ()
        run(LISTENING, self._booth.blends.finish)
        run(Part.WINDOWS, self._transitions.conclude, math.inf)
        run(TEMPO, self._tempo.decide, math.inf)
        run(TEMPO, self._tempo.tally)
        return [replace(fact, t=t) for fact in self._take_facts()]

    def snapshot(self) -> MixState:
        """The same object, for as long as nothing in it can have changed."""
        return self._live.snapshot()

    def carry(self, t: float) -> tuple[Track | Transport, ...]:
        """The events that restore what is loaded and playing, in a run that begins at `t`."""
        latency_s = self._booth.rules.latency_s
        return tuple(
            # `apply` will add the source's latency again.
            replace(event, t=-latency_s(event.source)) if isinstance(event, Transport) else event
            for deck in self._booth.decks.values()
            for event in self._booth.guard.attempt(Part.DECLARATIONS, deck.carry, t) or ()
        )

    def _hear(self, audio: Block, rows: list[Row]) -> None:
        booth = self._booth
        run, frame = booth.guard.run, booth.layout.reading_frame
        if self._tapped:
            self._tempo.estimates += booth.ear.tell(Estimator.feed, audio) or ()
        headroom, shares, origin = self._headroom, self._shares, frame(booth.readings)

        def sound(index: int) -> Block:
            return audio[frame(index) - origin : frame(index + 1) - origin]

        for index, row in enumerate(rows, booth.readings):
            booth.readings = index + 1
            peaks, powers, lows = self._levels(row)
            if shares:
                found = run(Part.FADER_RECOVERY, shares.of, sound(index))
                for tap in self._recovered:
                    powers[tap] *= found[0][tap] if found else math.nan
                    lows[tap] *= found[1][tap] if found else math.nan
            booth.levels.add(powers, lows)
            for blend in run(LISTENING, booth.blends.step, index, powers) or ():
                run(Part.WINDOWS, self._transitions.hear, blend)
            if booth.windows.pending or self._transitions.stray_end:
                run(Part.WINDOWS, self._transitions.conclude, booth.now_s)
            if headroom and run(Part.SUM_PEAK, headroom.wants, index, peaks):
                booth.facts += run(Part.SUM_PEAK, headroom.look, index, sound(index), peaks) or ()
            if booth.readings % READINGS_PER_S == 0:
                run(TEMPO, self._tempo.tick)
        if booth.readings % TALLY_READINGS == 0:
            run(TEMPO, self._tempo.tally)

    def _levels(self, row: Row) -> tuple[list[float], list[float], list[float]]:
        """Each tap's peak, power and low-band power. The powers are NaN in a gap."""
        peaks, powers, lows = [], [], []
        for frames, peak, power, low in map(_fields, row):
            heard = frames > self._half_reading
            peaks.append(peak)
            powers.append(power if heard else math.nan)
            lows.append(low if heard else math.nan)
        return peaks, powers, lows

    def _take_facts(self) -> list[MixFact]:
        facts, self._booth.facts = self._booth.facts, []
        self._live.note(facts)
        return facts
