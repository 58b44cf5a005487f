"""The mix metrics' part of the engine: audio, readings and declarations in; facts out.

Inputs feed the sources in `decks/`. Levels say where blends begin and end; those are joined with
the declared transitions (`windows`), and each window is measured once it has settled (`measure`).
"""

import math

from msgspec.structs import replace

from monitor.decks.estimated.estimator import PIECE_S
from monitor.decks.evidence import DECKS
from monitor.decks.headroom import Headroom
from monitor.decks.levels import LISTENING
from monitor.model.config import Config
from monitor.model.events import Track, TransitionDeclared, Transport
from monitor.model.mix import MixFact, MixMetric, MixState, Part, Rejected, RejectionReason, Titled
from monitor.model.recognition import Recognised
from monitor.model.schema import MAX_TEXT
from monitor.model.taps import READINGS_PER_S, Block, Layout, Readings, Tap
from monitor.transitions.context import MixContext
from monitor.transitions.live import LiveState
from monitor.transitions.measure import TransitionWatch
from monitor.transitions.plays import PlayWatch
from monitor.transitions.tempo import TempoWatch
from monitor.transitions.windows import Blends

TALLY_READINGS = 10 * READINGS_PER_S
TEMPO = MixMetric.TEMPO_CHANGE


class Mix:
    def __init__(self, layout: Layout, config: Config) -> None:
        self._context = context = MixContext(layout, config)
        self._transitions = TransitionWatch(context)
        self._tempo = TempoWatch(context)
        self._plays = PlayWatch(context)
        self._live = LiveState(context)
        self._blends = Blends(context.taps.presence, config.mix)
        summed = layout.decks and not config.taps.pre_fader
        self._headroom = Headroom(layout) if summed else None

    @property
    def busy(self) -> bool:
        """A transition is in progress, or not yet measured."""
        return bool(self._context.windows.pending) and Part.WINDOWS not in self._context.guard.down

    def configure(self, config: Config) -> None:
        self._context.windows.rules = self._blends.rules = config.mix
        self._context.decks.configure(config)

    def feed(self, audio: Block, readings: Readings) -> list[MixFact]:
        """Take whole readings, with exactly their audio."""
        context, frame = self._context, self._context.layout.reading_frame
        # The sources are asked at whole seconds, so they must not be fed past one.
        while len(readings) > (count := READINGS_PER_S - context.readings % READINGS_PER_S):
            frames = frame(context.readings + count) - frame(context.readings)
            self._hear(audio[:frames], readings[:count])
            audio, readings = audio[frames:], readings[count:]
        if len(readings):
            self._hear(audio, readings)
        return self._take_facts() if context.facts else []

    def apply(self, event: Track | Transport | TransitionDeclared) -> list[MixFact]:
        context, guard = self._context, self._context.guard
        if isinstance(event, Track):
            faults = guard.attempt(Part.DECLARATIONS, context.declared.load, event)
            for reason, detail in faults or ():
                context.reject(event.deck, reason, detail)
            return self._take_facts()
        if latency_s := context.decks.rules.latency_s(event.source):
            event = replace(event, t=event.t + latency_s)
        if isinstance(event, Transport):
            guard.attempt(Part.DECLARATIONS, context.declared.add_position, event)
            guard.run(TEMPO, context.declared.add_rate, event)
            guard.run(TEMPO, self._tempo.decide, -math.inf)
        else:
            guard.run(Part.WINDOWS, self._transitions.declare, event)
            guard.run(TEMPO, self._tempo.reconsider)
        return self._take_facts()

    def recognise(self, event: Recognised) -> list[MixFact]:
        run = self._context.guard.run
        for blend in run(Part.RECOGNITION, self._plays.apply, event) or ():
            run(Part.WINDOWS, self._transitions.hear, blend)
        return self._take_facts()

    def name_stream(self, t: float, title: str) -> list[MixFact]:
        self._context.facts.append(Titled(t=t, title=title))
        return self._take_facts()

    def lookup_failed(self, deck: Tap, t: float, reason: str) -> list[MixFact]:
        rejected = Rejected(
            t=t, deck=deck, flaw=RejectionReason.LOOKUP_FAILED, detail=reason[:MAX_TEXT]
        )
        self._context.facts.append(rejected)
        return self._take_facts()

    def finish(self, t: float) -> list[MixFact]:
        run = self._context.guard.run
        self._context.estimated.finish()
        run(LISTENING, self._blends.finish)
        run(Part.WINDOWS, self._transitions.conclude, math.inf)
        run(TEMPO, self._tempo.decide, math.inf)
        run(TEMPO, self._tempo.tally)
        return [replace(fact, t=t) for fact in self._take_facts()]

    def snapshot(self) -> MixState:
        """The same object, for as long as nothing in it can have changed."""
        return self._live.snapshot(self._blends.audible)

    def carry(self, t: float) -> tuple[Track | Transport, ...]:
        """The events that restore what is loaded and playing, in a run that begins at `t`."""
        attempt, carry = self._context.guard.attempt, self._context.declared.carry
        return tuple(
            event for deck in DECKS for event in attempt(Part.DECLARATIONS, carry, deck, t) or ()
        )

    def _hear(self, audio: Block, readings: Readings) -> None:
        context, headroom = self._context, self._headroom
        run, first = context.guard.run, context.readings
        all_peaks = readings["peak"].tolist()
        # The peaks leave out any sound that came among invalid samples.
        signs = zip(context.layout.taps, *all_peaks, *readings["invalid"].tolist(), strict=True)
        context.estimated.feed(audio, silent=[tap for tap, *sound in signs if not any(sound)])
        for index, powers in enumerate(context.taps.add(readings, audio), first):
            context.readings, peaks = index + 1, all_peaks[index - first]
            for blend in run(LISTENING, self._blends.step, index, powers) or ():
                run(Part.WINDOWS, self._transitions.hear, blend)
            if context.windows.pending or self._transitions.stray_end:
                run(Part.WINDOWS, self._transitions.conclude, context.now_s)
            if headroom and run(Part.SUM_PEAK, headroom.wants, index, peaks):
                sound = context.layout.of_reading(audio, first, index)
                context.facts += run(Part.SUM_PEAK, headroom.look, index, sound, peaks) or ()
        if context.readings % READINGS_PER_S == 0:
            run(TEMPO, self._tempo.tick)
        if context.readings % TALLY_READINGS == 0:
            run(TEMPO, self._tempo.tally)
        if context.readings % (PIECE_S * READINGS_PER_S) == 0:
            for decks, since_s in run(Part.WINDOWS, context.windows.unmeasured) or ():
                context.estimated.keep_piece(decks, since_s)

    def _take_facts(self) -> list[MixFact]:
        facts, self._context.facts = self._context.facts, []
        self._live.note(facts)
        return facts
