"""What happens in a simulated set: the events that are sent, and the answers to expect."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

from monitor.model.events import (
    FileEvent,
    Midi,
    Phase,
    Phrase,
    Track,
    TransitionDeclared,
    Transport,
)
from monitor.model.schema import Record
from monitor.model.taps import Tap
from monitor.simulate.plan import DECKS, PHRASE_BEATS, Plan, Scenario, Slot, Span

# What the simulated AI and the human send while a track is on its deck.

AI_PORT, HUMAN_PORT = "ai-dj", "controller"
NOTE_ON, CONTROL_CHANGE = 0x90, 0xB0
LOAD_NOTE, PLAY_NOTE = 1, 2
FADER_CC, LOW_EQ_CC, TEMPO_CC, HUMAN_CC = 80, 81, 82, 7

LOAD_LEAD_BEATS = 8
FIRST_BEAT_S = 0.25
TRANSPORTS_PER_S = 2
PHRASES = tuple(Phrase(beat, 0.9) for beat in range(0, 6 * PHRASE_BEATS, PHRASE_BEATS))
GESTURE = (*range(97, 60, -3), *range(60, 101, 4))  # a fader pulled down and pushed back
GESTURE_STEP_S = 0.03


def load_frame(slot: Slot) -> int:
    """When the AI loads the track: its first action since the slot before went solo."""
    return max(0, slot.start - LOAD_LEAD_BEATS * slot.loop.beat_frames)


def script(slot: Slot, following: Slot, scenario: Scenario) -> list[FileEvent]:
    events: list[FileEvent] = [*_ai_midi(slot, following, scenario.rate)]
    if slot.takeover is not None:
        start_s = slot.takeover / scenario.rate
        events += [
            Midi(HUMAN_PORT, (CONTROL_CHANGE, HUMAN_CC, value), t=start_s + step * GESTURE_STEP_S)
            for step, value in enumerate(GESTURE)
        ]
    if scenario.declared:
        events += _declarations(slot, following, scenario.rate)
    return sorted(events, key=lambda event: event.t)


def _ai_midi(slot: Slot, following: Slot, rate: int) -> Iterator[Midi]:
    def send(frame: int, status: int, number: int, value: int) -> Midi:
        return Midi(AI_PORT, (status + DECKS.index(slot.deck), number, value), t=frame / rate)

    def sweep(control: int, span: Span, values: range) -> Iterator[Midi]:
        for step, value in enumerate(values):
            frame = span[0] + (span[1] - span[0]) * step // (len(values) - 1)
            yield send(frame, CONTROL_CHANGE, control, value)

    yield send(load_frame(slot), NOTE_ON, LOAD_NOTE, 127)
    yield send(slot.start, NOTE_ON, PLAY_NOTE, 127)
    if slot.index:
        yield from sweep(FADER_CC, (slot.blend[0], slot.swap), range(37, 128, 6))
        if slot.bass_swap:
            yield send(slot.swap, CONTROL_CHANGE, LOW_EQ_CC, 64)
    if slot.ramp:
        values = range(64, 81) if slot.ramp.rate > 1 else range(64, 47, -1)
        yield from sweep(TEMPO_CC, (slot.ramp.start, slot.ramp.end), values)
    if following.bass_swap:
        yield send(following.swap, CONTROL_CHANGE, LOW_EQ_CC, 0)
    yield from sweep(FADER_CC, (following.swap, following.blend[1]), range(126, -1, -6))


def _declarations(slot: Slot, following: Slot, rate: int) -> Iterator[FileEvent]:
    yield Track(
        slot.deck,
        title=f"Simulated track {slot.index + 1}",
        bpm=slot.loop.bpm,
        first_beat_s=FIRST_BEAT_S,
        key=slot.loop.key,
        key_confidence=1.0,
        phrases=PHRASES,
        t=load_frame(slot) / rate,
    )
    stop = following.blend[1] + slot.loop.beat_frames
    frames = {*range(slot.start, stop, rate // TRANSPORTS_PER_S), stop}
    if slot.ramp:
        frames |= {slot.ramp.start, slot.ramp.end}
    for frame in frames:
        position_s = FIRST_BEAT_S + slot.beat_at(frame) * 60 / slot.loop.bpm
        yield Transport(
            slot.deck, frame < stop, position_s, slot.rate_at(frame), keylock=False, t=frame / rate
        )
    for phase, frame in zip(Phase, following.blend, strict=True):
        yield TransitionDeclared(phase, slot.deck, following.deck, t=frame / rate)


# What really happens in a simulated set: the answers that a monitor should give.


class Interval(Record, frozen=True):
    start_s: float
    end_s: float


class TrueTransition(Interval, frozen=True):
    outgoing: Tap
    incoming: Tap
    beat_error_ms: float
    phrase_error_beats: float
    key_from: str
    key_to: str
    bpm_from: float
    bpm_to: float
    bass_swap: bool


class TrueTempoChange(Interval, frozen=True):
    deck: Tap
    bpm_from: float
    bpm_to: float


class Truth(Record, frozen=True):
    """Transitions and tempo changes that have ended; incidents that have begun, cut at the end."""

    transitions: tuple[TrueTransition, ...]
    tempo_changes: tuple[TrueTempoChange, ...]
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
            TrueTempoChange(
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


def _transition(outgoing: Slot, incoming: Slot, rate: int) -> TrueTransition:
    start, end = incoming.blend
    beats_apart = _from_multiple(outgoing.beat_at(start) - incoming.beat_at(start), 1)
    return TrueTransition(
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
