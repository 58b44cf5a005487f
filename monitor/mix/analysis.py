"""The mix metrics' part of the engine: audio, readings and declarations in; facts out."""

import math

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from monitor.config import Config
from monitor.events import Phase, Track, TransitionDeclared, Transport
from monitor.mix.booth import Booth
from monitor.mix.facts import Flaw, MixFact, MixMetric, MixState, Part, Rejected, Status
from monitor.mix.guard import Guard
from monitor.mix.headroom import Headroom
from monitor.mix.live import Live
from monitor.mix.measure import measure, statement
from monitor.mix.shares import Shares
from monitor.mix.tempo import TempoWatch
from monitor.mix.windows import Window
from monitor.schema import MAX_TEXT
from monitor.taps import READINGS_PER_S, Block, Layout, Readings, Tap

TALLY_READINGS = 10 * READINGS_PER_S
TRANSITIONS = MixMetric.TRANSITION_DURATION
"""Finding the transitions is that metric's work."""

Levels = NDArray[np.float32]


class Mix:
    def __init__(self, layout: Layout, config: Config) -> None:
        self._layout = layout
        self._facts: list[MixFact] = []
        self._readings = 0
        self._guard = Guard(lambda: self._readings / READINGS_PER_S, self._facts.append)
        self._booth = Booth(layout, config, self._guard)
        self._tempo = TempoWatch(self._booth)
        self._live = Live(self._booth)
        self._recovered = [layout.taps.index(deck) for deck in config.taps.pre_fader]
        self._shares = Shares(layout) if self._recovered else None
        self._headroom = Headroom(layout) if layout.decks and not self._recovered else None

    @property
    def busy(self) -> bool:
        """A transition is in progress, or not yet measured."""
        return bool(self._booth.windows.pending) and TRANSITIONS not in self._guard.down

    def configure(self, config: Config) -> None:
        self._booth.configure(config)

    def feed(self, audio: Block, readings: Readings) -> list[MixFact]:
        """Take whole readings, with exactly their audio."""
        frame = self._layout.reading_frame
        while len(readings):
            # The estimator's totals are read at fixed times, so it must not be fed past them.
            count = min(len(readings), TALLY_READINGS - self._readings % TALLY_READINGS)
            frames = frame(self._readings + count) - frame(self._readings)
            self._hear(audio[:frames], readings[:count])
            audio, readings = audio[frames:], readings[count:]
        return self._take_facts()

    def apply(self, event: Track | Transport | TransitionDeclared) -> list[MixFact]:
        if isinstance(event, Track):
            flaws = self._guard.attempt(
                Part.DECLARATIONS, self._booth.decks[event.deck].load, event
            )
            for flaw, detail in flaws or ():
                self._reject(event.deck, flaw, detail)
            return self._take_facts()
        if latency_s := self._booth.rules.latency_s(event.source):
            event = replace(event, t=event.t + latency_s)
        if isinstance(event, Transport):
            playhead = self._booth.decks[event.deck].playhead
            self._guard.attempt(Part.DECLARATIONS, playhead.add, event)
            changes = self._guard.run(MixMetric.TEMPO_CHANGE, self._tempo.transport, event)
            self._facts += changes or ()
        else:
            self._guard.run(TRANSITIONS, self._declare, event)
            self._facts += self._guard.run(MixMetric.TEMPO_CHANGE, self._tempo.reconsider) or ()
        return self._take_facts()

    def lookup_failed(self, deck: Tap, t: float, reason: str) -> list[MixFact]:
        self._facts.append(
            Rejected(t=t, deck=deck, flaw=Flaw.LOOKUP_FAILED, detail=reason[:MAX_TEXT])
        )
        return self._take_facts()

    def finish(self, t: float) -> list[MixFact]:
        run = self._guard.run
        self._tempo.expect(self._booth.ear.finish())
        run(TRANSITIONS, self._booth.blends.finish)
        run(TRANSITIONS, self._conclude, math.inf)
        self._facts += run(MixMetric.TEMPO_CHANGE, self._tempo.decide, math.inf) or ()
        self._facts += run(MixMetric.TEMPO_CHANGE, self._tempo.tally) or ()
        return [replace(fact, t=t) for fact in self._take_facts()]

    def snapshot(self) -> MixState:
        return self._live.snapshot()

    def carry(self, t: float) -> tuple[Track | Transport, ...]:
        """The events that restore what is loaded and playing, in a run that begins at `t`."""
        latency_s = self._booth.rules.latency_s
        return tuple(
            # `apply` will add the source's latency again.
            replace(event, t=-latency_s(event.source)) if isinstance(event, Transport) else event
            for deck in self._booth.decks.values()
            for event in self._guard.attempt(Part.DECLARATIONS, deck.carry, t) or ()
        )

    def _hear(self, audio: Block, readings: Readings) -> None:
        booth, run, frame = self._booth, self._guard.run, self._layout.reading_frame
        first, origin = self._readings, frame(self._readings)
        power, low = self._levels(audio, readings)
        booth.levels.add(power, low)
        if self._layout.decks and (estimates := booth.ear.feed(audio)):
            self._tempo.expect(estimates)
        headroom = self._headroom
        rows = zip(power[:, 1:].tolist(), readings["peak"].tolist(), strict=True)
        for index, (powers, peaks) in enumerate(rows, first):
            self._readings = booth.readings = index + 1
            run(TRANSITIONS, self._follow_transitions, index, powers)
            if headroom and run(Part.SUM_PEAK, headroom.wants, index, peaks):
                sound = audio[frame(index) - origin : frame(index + 1) - origin]
                self._facts += run(Part.SUM_PEAK, headroom.look, sound, peaks[0], booth.now_s) or ()
            if self._readings % READINGS_PER_S == 0:
                self._facts += run(MixMetric.TEMPO_CHANGE, self._tempo.tick) or ()
        if self._readings % TALLY_READINGS == 0:
            self._facts += run(MixMetric.TEMPO_CHANGE, self._tempo.tally) or ()

    def _levels(self, audio: Block, readings: Readings) -> tuple[Levels, Levels]:
        """Each tap's power and low-band power as it reaches the room; NaN in a gap."""
        heard = readings["frames"] > self._layout.reading_frame(1) // 2
        heard &= np.isfinite(readings["power"] + readings["low_power"])
        power = np.where(heard, readings["power"], np.nan)
        low = np.where(heard, readings["low_power"], np.nan)
        if self._shares:
            columns, frame = self._recovered, self._layout.reading_frame
            edges = [frame(self._readings + row) for row in range(len(readings) + 1)]
            for row, sound in enumerate(np.split(audio, np.subtract(edges[1:-1], edges[0]))):
                shares = self._guard.run(Part.FADER_RECOVERY, self._shares.step, sound)
                for levels, share in zip((power, low), shares or (None, None), strict=True):
                    levels[row, columns] *= (
                        np.nan if share is None else share[np.subtract(columns, 1)]
                    )
        return power, low

    def _follow_transitions(self, index: int, powers: list[float]) -> None:
        for blend in self._booth.blends.step(index, powers):
            self._announce(self._booth.windows.hear(blend))
        if self._booth.windows.pending:
            self._conclude(self._booth.now_s)

    def _declare(self, event: TransitionDeclared) -> None:
        windows = self._booth.windows
        if event.phase is Phase.END:
            if not windows.close(event):
                self._reject(event.outgoing, Flaw.END_WITHOUT_START)
        elif windows.full:
            self._reject(event.outgoing, Flaw.TOO_MANY_WINDOWS)
        else:
            self._announce(windows.open(event))

    def _announce(self, window: Window | None) -> None:
        if window:
            self._facts.append(statement(self._booth, window, Status.STARTED))

    def _conclude(self, now_s: float) -> None:
        for window, status in self._booth.windows.take_due(now_s):
            if status is Status.MEASURED:
                measured = measure(self._booth, window)
                self._facts += measured
            else:
                self._facts.append(statement(self._booth, window, status))

    def _reject(self, deck: Tap, flaw: Flaw, detail: str | None = None) -> None:
        self._facts.append(Rejected(t=self._booth.now_s, deck=deck, flaw=flaw, detail=detail))

    def _take_facts(self) -> list[MixFact]:
        facts = self._facts.copy()
        self._facts.clear()
        self._live.note(facts)
        return facts
