"""What really happens in a simulated set: the answers that a monitor should give."""

from collections.abc import Iterable
from itertools import pairwise

from monitor.schema import Record
from monitor.simulate.plan import PHRASE_BEATS, Plan, Slot, Span
from monitor.simulate.script import load_frame
from monitor.taps import Tap


class Interval(Record, frozen=True):
    start_s: float
    end_s: float


class Transition(Interval, frozen=True):
    outgoing: Tap
    incoming: Tap
    beat_error_ms: float
    phrase_error_beats: float
    key_from: str
    key_to: str
    bpm_from: float
    bpm_to: float
    bass_swap: bool


class TempoChange(Interval, frozen=True):
    deck: Tap
    bpm_from: float
    bpm_to: float


class Truth(Record, frozen=True):
    """Transitions and tempo changes that have ended; incidents that have begun, cut at the end."""

    transitions: tuple[Transition, ...]
    tempo_changes: tuple[TempoChange, ...]
    takeovers: tuple[Interval, ...]
    """From the human's first message to the hand-back."""
    overloads: tuple[Interval, ...]
    silences: tuple[Interval, ...]
    ai_seconds: float


def truth_of(plan: Plan, rate: int, until_s: float) -> Truth:
    until = until_s * rate
    slots = [plan.slot(index) for index in range(plan.index_at(int(until)) + 2)]

    def begun(spans: Iterable[Span | None]) -> tuple[Interval, ...]:
        return tuple(
            Interval(start / rate, min(end / rate, until_s))
            for start, end in filter(None, spans)
            if start < until
        )

    takeovers = begun((a.takeover, load_frame(b)) for a, b in pairwise(slots) if a.takeover)
    return Truth(
        transitions=tuple(
            _transition(a, b, rate) for a, b in pairwise(slots) if b.blend[1] <= until
        ),
        tempo_changes=tuple(
            TempoChange(
                ramp.start / rate, ramp.end / rate, s.deck, s.loop.bpm, s.loop.bpm * ramp.rate
            )
            for s in slots
            if (ramp := s.ramp) and ramp.end <= until
        ),
        takeovers=takeovers,
        overloads=begun(slot.overload for slot in slots),
        silences=begun(slot.silence for slot in slots),
        ai_seconds=until_s - sum(span.end_s - span.start_s for span in takeovers),
    )


def _transition(outgoing: Slot, incoming: Slot, rate: int) -> Transition:
    start, end = incoming.blend
    beats_apart = _from_multiple(outgoing.beat_at(start) - incoming.beat_at(start), 1)
    return Transition(
        start_s=start / rate,
        end_s=end / rate,
        outgoing=outgoing.deck,
        incoming=incoming.deck,
        beat_error_ms=beats_apart * 60_000 / incoming.loop.bpm,
        phrase_error_beats=_from_multiple(outgoing.beat_at(start), PHRASE_BEATS),
        key_from=outgoing.loop.key,
        key_to=incoming.loop.key,
        bpm_from=outgoing.loop.bpm * outgoing.rate_at(start),
        bpm_to=incoming.loop.bpm,
        bass_swap=incoming.bass_swap,
    )


def _from_multiple(value: float, step: int) -> float:
    return abs(value - step * round(value / step))
