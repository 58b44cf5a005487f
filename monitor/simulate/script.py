"""What the simulated AI and the human send while a track is on its deck."""

from collections.abc import Iterator

from monitor.events import FileEvent, Midi, Phase, Phrase, Track, TransitionDeclared, Transport
from monitor.simulate.plan import DECKS, PHRASE_BEATS, Slot, Span
from monitor.simulate.scenario import Scenario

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
