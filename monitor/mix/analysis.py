"""The mix metrics' part of the engine: audio, readings and declarations in; facts out."""

import math

import numpy as np
from msgspec.structs import replace

from monitor.config import Config
from monitor.events import Phase, Track, TransitionDeclared, Transport
from monitor.mix.booth import Booth
from monitor.mix.facts import Flaw, MixFact, MixMetric, MixState, Part, Rejected, Status
from monitor.mix.guard import Guard
from monitor.mix.heard.headroom import Headroom
from monitor.mix.heard.history import Levels
from monitor.mix.heard.shares import Shares
from monitor.mix.live import Live
from monitor.mix.tempo import TempoWatch
from monitor.mix.transition.measure import measure, statement
from monitor.mix.windows import Window
from monitor.schema import MAX_TEXT
from monitor.taps import READINGS_PER_S, Block, Layout, Readings, Tap

TALLY_READINGS = 10 * READINGS_PER_S
LISTENING = MixMetric.TRANSITION_DURATION
"""Finding transitions in the audio is that metric's work."""


class Mix:
    def __init__(self, layout: Layout, config: Config) -> None:
        self._layout = layout
        self._facts: list[MixFact] = []
        self._readings = 0
        self._tapped = bool(layout.decks)
        self._guard = Guard(lambda: self._readings / READINGS_PER_S, self._facts.append)
        self._booth = Booth(layout, config, self._guard)
        self._tempo = TempoWatch(self._booth)
        self._live = Live(self._booth)
        self._stray_end: TransitionDeclared | None = None
        """An `end` with no `start`, which may yet come with the same stamp."""
        self._recovered = [layout.taps.index(deck) for deck in config.taps.pre_fader]
        self._shares = Shares(layout) if self._recovered else None
        self._headroom = Headroom(layout) if self._tapped and not self._recovered else None

    @property
    def busy(self) -> bool:
        """A transition is in progress, or not yet measured."""
        return bool(self._booth.windows.pending) and Part.WINDOWS not in self._guard.down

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
            self._guard.run(Part.WINDOWS, self._declare, event)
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
        run(LISTENING, self._booth.blends.finish)
        run(Part.WINDOWS, self._conclude, math.inf)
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
        if self._tapped and (estimates := booth.ear.feed(audio)):
            self._tempo.expect(estimates)
        headroom = self._headroom
        rows = zip(power[:, 1:].tolist(), readings["peak"].tolist(), strict=True)
        for index, (powers, peaks) in enumerate(rows, first):
            self._readings = booth.readings = index + 1
            for blend in run(LISTENING, booth.blends.step, index, powers) or ():
                run(Part.WINDOWS, self._announce, run(Part.WINDOWS, booth.windows.hear, blend))
            if booth.windows.pending or self._stray_end:
                run(Part.WINDOWS, self._conclude, booth.now_s)
            if headroom and run(Part.SUM_PEAK, headroom.wants, index, peaks):
                sound = audio[frame(index) - origin : frame(index + 1) - origin]
                self._facts += run(Part.SUM_PEAK, headroom.look, index, sound, peaks) or ()
            if self._readings % READINGS_PER_S == 0:
                self._facts += run(MixMetric.TEMPO_CHANGE, self._tempo.tick) or ()
        if self._readings % TALLY_READINGS == 0:
            self._facts += run(MixMetric.TEMPO_CHANGE, self._tempo.tally) or ()

    def _levels(self, audio: Block, readings: Readings) -> tuple[Levels, Levels]:
        """Each tap's power and low-band power as it reaches the room; NaN in a gap."""
        power, low, frames = readings["power"], readings["low_power"], readings["frames"]
        half = self._layout.reading_frame(1) // 2
        if min(frames.ravel().tolist()) <= half:
            power, low = (np.where(frames > half, levels, np.nan) for levels in (power, low))
        if not self._shares:
            return power, low
        shares = self._guard.run(Part.FADER_RECOVERY, self._shares.of, audio, len(readings))
        gains = np.ones((2, *power.shape), np.float32)
        gains[..., self._recovered] = np.nan if shares is None else shares[..., self._recovered]
        return power * gains[0], low * gains[1]

    def _declare(self, event: TransitionDeclared) -> None:
        windows = self._booth.windows
        if event.phase is Phase.END:
            if not windows.close(event):
                self._reject_stray_end()
                self._stray_end = event
        elif windows.full:
            self._reject(event.outgoing, Flaw.TOO_MANY_WINDOWS)
        else:
            self._announce(windows.open(event))
            if self._stray_end and windows.close(self._stray_end):
                self._stray_end = None

    def _reject_stray_end(self) -> None:
        if self._stray_end:
            self._reject(self._stray_end.outgoing, Flaw.END_WITHOUT_START)
            self._stray_end = None

    def _announce(self, window: Window | None) -> None:
        if window:
            self._facts.append(statement(self._booth, window, Status.STARTED))

    def _conclude(self, now_s: float) -> None:
        self._reject_stray_end()
        for window, status in self._booth.windows.take_due(now_s):
            if status is Status.MEASURED:
                self._facts += self._guard.attempt(Part.WINDOWS, measure, self._booth, window) or ()
            else:
                self._facts.append(statement(self._booth, window, status))

    def _reject(self, deck: Tap, flaw: Flaw, detail: str | None = None) -> None:
        self._facts.append(Rejected(t=self._booth.now_s, deck=deck, flaw=flaw, detail=detail))

    def _take_facts(self) -> list[MixFact]:
        facts = self._facts.copy()
        self._facts.clear()
        self._live.note(facts)
        return facts
