"""The logic of `setwatch learn`: what it asks for, what was moved, and what chatters by itself."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby, pairwise

from msgspec.structs import replace

from monitor.model.events import Midi
from monitor.model.midi import (
    AFTERTOUCH,
    BEND,
    CC,
    NOTE,
    PRESSURE,
    PROGRAM,
    SYSEX,
    TOP,
    decode,
    kind_of,
)
from monitor.model.ownership import UNKNOWN, ControlMap, ControlSpec, Kind
from monitor.model.schema import Record
from monitor.model.taps import Tap
from monitor.ownership.detectors import (
    AT_REST,
    CHATTER_STEPS,
    JITTER_STEPS,
    ONE_TICK,
    TICKS,
    side_of,
)
from monitor.ownership.gestures import WAIT_S, ControlSurface, Received

# What `setwatch learn` asks for, and what it calls each control.

WHEEL, WHEEL_TOUCH = "jog wheel", "jog touch"


class Prompt(Record, frozen=True):
    instruction: str
    spec: ControlSpec
    """What the control will be called. Its kind says only whether to expect a button."""


_DECK_CONTROLS = [
    ("play", "Press play", Kind.BUTTON, True),
    ("cue", "Press the transport's cue button", Kind.BUTTON, True),
    ("sync", "Press sync", Kind.BUTTON, True),
    ("load", "Press load", Kind.BUTTON, True),
    ("volume", "Move the volume fader from end to end", None, True),
    ("tempo", "Move the tempo fader from end to end", None, True),
    ("gain", "Turn the gain knob", None, True),
    ("high EQ", "Turn the high EQ", None, True),
    ("mid EQ", "Turn the mid EQ", None, True),
    ("low EQ", "Turn the low EQ", None, True),
    ("filter", "Turn the filter knob", None, True),
    (WHEEL, "Turn the jog wheel", None, True),
    (WHEEL_TOUCH, "Tap the top of the jog wheel", Kind.BUTTON, True),
    ("headphones", "Press the headphone cue button", Kind.BUTTON, False),
    ("shift", "Press shift", Kind.BUTTON, False),
]
_MIXER_CONTROLS = [
    ("crossfader", "Move the crossfader from end to end", None, True),
    ("master volume", "Turn the master volume", None, True),
    ("headphone volume", "Turn the headphone volume", None, False),
    ("headphone mix", "Turn the headphone mix knob", None, False),
    ("library browse", "Turn the browse knob", None, False),
    ("library select", "Press the browse knob", Kind.BUTTON, False),
    ("hand-back", "Press a spare button, to give the set back to the AI", Kind.HANDBACK, True),
]


def prompts(decks: int = 2) -> list[Prompt]:
    on_decks = [
        Prompt(
            f"{text} on deck {deck}",
            ControlSpec(f"deck {deck} {name}", Tap(f"deck{deck}"), mix, kind),
        )
        for deck in range(1, decks + 1)
        for name, text, kind, mix in _DECK_CONTROLS
    ]
    return on_decks + [
        Prompt(text, ControlSpec(name, None, mix, kind))
        for name, text, kind, mix in _MIXER_CONTROLS
    ]


# Sorts a stretch of MIDI by control, for `setwatch learn`.

REPEAT_SHARE = 0.25
"""A pot seldom repeats a value, and a wheel at a steady speed mostly does."""


@dataclass
class Trace:
    """All that one control sent."""

    message_kind: int | None
    values: list[int] = field(default_factory=list)
    gestures: int = 0
    low_byte_of: str | None = None

    @property
    def spread(self) -> int:
        return max(self.values) - min(self.values)

    @property
    def is_button(self) -> bool:
        return self.message_kind in (NOTE, PROGRAM) or (
            self.message_kind == CC and len({*self.values}) == 2 and 0 in self.values
        )

    @property
    def is_encoder(self) -> bool:
        repeats = sum(before == after for before, after in pairwise(self.values))
        ticks = sum(value in TICKS for value in self.values)
        if self.message_kind != CC or AT_REST & {*self.values} or 2 * ticks < len(self.values):
            return False
        return {*self.values} <= ONE_TICK or repeats >= REPEAT_SHARE * len(self.values)

    @property
    def longest_turn(self) -> int:
        """The most ticks in a row that went one way."""
        sides = (side_of(value) for value in self.values if value not in AT_REST)
        return max((len(list(run)) for _, run in groupby(sides)), default=0)


def read_traces(events: Iterable[Midi], controls: ControlMap) -> dict[str, Trace]:
    """Puts the messages through the real gesture detector."""
    surface = ControlSurface(controls)
    judged: list[tuple[Received, bool]] = []
    received: list[Received] = []

    def judge_before(t: float) -> None:
        while len(judged) < len(received) and (next_one := received[len(judged)]).t + WAIT_S < t:
            gesture = surface.judge(next_one) is not None and not next_one.tracker.pause_s
            judged.append((next_one, gesture))

    for event in events:
        judge_before(event.t)
        for address, value in decode(event.data)[0]:
            if kind_of(address) != SYSEX and (one := surface.receive(event.t, address, value)):
                received.append(one)
    judge_before(float("inf"))
    traces: dict[str, Trace] = {}
    for one, gesture in judged:
        tracker = one.tracker
        if one.selects or (tracker.partner and tracker.low and "nrpn" in tracker.address_text):
            continue
        trace = traces.setdefault(tracker.address_text, Trace(tracker.message_kind))
        trace.values.append(one.value >> 7 if tracker.message_kind == BEND else one.value)
        trace.gestures += gesture
        if tracker.low and tracker.partner and tracker.pairing > 0:
            trace.low_byte_of = tracker.partner.address_text
    return traces


# What was moved, and what chatters by itself.

MOTOR_MESSAGES_PER_S = 10
MAX_JITTER = 24
"""A pot that wanders further than this cannot vouch for a hand."""
MIN_TURN_MESSAGES = 4


class Chatter(Record, frozen=True, kw_only=True):
    """What one control sent while nobody touched it."""

    control: str
    messages: int
    per_s: float
    spread: int
    """Peak to peak, in steps of 127."""
    misleading: bool
    """As the controls are described now, this would count as a gesture."""
    remedy: ControlSpec | None
    """What a profile should say of it. None if the defaults leave room enough."""


def identify(
    burst: Iterable[Midi], prompt: Prompt, chatter: Sequence[Chatter] = ()
) -> dict[str, ControlSpec]:
    """The control that was worked, by address, with its low byte if it has one. Empty if nothing
    of the kind that was asked for has moved yet, so it can be called as a burst grows."""
    traces = read_traces(burst, ControlMap())
    idle = {one.control: one for one in chatter}
    wants_button = prompt.spec.kind is not None
    moved = {
        address: trace
        for address, trace in traces.items()
        if _was_worked(trace, wants_button) and _stands_out(trace, idle.get(address))
    }
    if not moved:
        return {}
    address = max(moved, key=lambda one: len(moved[one].values))
    if address in idle and _is_motor(idle[address]) and WHEEL in (prompt.spec.name or ""):
        return {address: replace(prompt.spec, kind=Kind.MOTORISED)}
    low_bytes = [low for low, trace in traces.items() if trace.low_byte_of == address]
    relative = moved[address].is_encoder and not low_bytes
    kind = prompt.spec.kind or (Kind.ENCODER if relative else Kind.FADER)
    fine = dict.fromkeys(low_bytes, replace(prompt.spec, kind=Kind.FINE))
    return {address: replace(prompt.spec, kind=kind)} | fine


def measure_chatter(
    idle: Iterable[Midi], duration_s: float, controls: ControlMap | None = None
) -> list[Chatter]:
    """Each control that spoke while the controller was left alone, the busiest first."""
    traces = read_traces(idle, controls or ControlMap())
    wide = {trace.low_byte_of for trace in traces.values()}
    found = [
        Chatter(
            control=address,
            messages=len(trace.values),
            per_s=round(len(trace.values) / duration_s, 2),
            spread=0 if trace.low_byte_of else trace.spread,
            misleading=trace.gestures > 0,
            remedy=_remedy(trace, duration_s, wide=address in wide),
        )
        for address, trace in traces.items()
        if len(trace.values) > 1 or trace.gestures
    ]
    return sorted(found, key=lambda one: -one.messages)


def allow_for(
    controls: Mapping[str, ControlSpec], chatter: Sequence[Chatter]
) -> dict[str, ControlSpec]:
    """The controls that were identified, with room for their chatter, ready for a profile."""
    specs = dict(controls)
    for one in chatter:
        if remedy := one.remedy:
            spec = specs.get(one.control, UNKNOWN)
            kind = spec.kind or remedy.kind
            mix = spec.mix and remedy.mix
            specs[one.control] = replace(spec, kind=kind, jitter=remedy.jitter, mix=mix)
    sensors = {spec.name: address for address, spec in specs.items()}
    for address, spec in specs.items():
        if spec.kind is Kind.MOTORISED and spec.name:
            specs[address] = replace(spec, touch=sensors.get(spec.name.replace(WHEEL, WHEEL_TOUCH)))
    return specs


def _was_worked(trace: Trace, wants_button: bool) -> bool:
    if trace.low_byte_of or trace.message_kind in (AFTERTOUCH, PRESSURE):
        return False
    if wants_button:
        return any(trace.values) and (trace.is_button or trace.values == [TOP])
    turned = trace.is_encoder or trace.spread > JITTER_STEPS + CHATTER_STEPS
    return turned and not trace.is_button and len(trace.values) >= MIN_TURN_MESSAGES


def _stands_out(trace: Trace, idle: Chatter | None) -> bool:
    if idle is None:
        return True
    if trace.is_button:
        return idle.spread == 0 and not idle.misleading and trace.spread > 0
    if trace.is_encoder and idle.remedy is None:
        return trace.gestures > 0
    if trace.is_encoder and idle.remedy and idle.remedy.kind is Kind.ENCODER:
        return trace.longest_turn > (idle.remedy.jitter or 0)
    return trace.spread > idle.spread + JITTER_STEPS


def _is_motor(chatter: Chatter) -> bool:
    return chatter.remedy is not None and chatter.remedy.kind is Kind.MOTORISED


def _remedy(trace: Trace, duration_s: float, wide: bool) -> ControlSpec | None:
    if trace.low_byte_of:
        return ControlSpec(kind=Kind.FINE)
    busy = len(trace.values) >= MOTOR_MESSAGES_PER_S * duration_s
    if trace.is_encoder and not wide:
        turn = trace.longest_turn
        if turn <= MAX_JITTER and trace.spread > 1:
            return ControlSpec(kind=Kind.ENCODER, jitter=2 * turn)
        # Motors run forwards, so a stream of 126 and 127 is a pot at the top of its travel.
        if busy and turn > MAX_JITTER and TOP not in trace.values:
            return ControlSpec(kind=Kind.MOTORISED)
    if trace.message_kind in (NOTE, PROGRAM) or trace.spread > MAX_JITTER:
        if not trace.gestures:
            return None
        return ControlSpec(kind=Kind.MOTORISED) if busy else ControlSpec(mix=False)
    if trace.gestures or trace.spread >= JITTER_STEPS:
        return ControlSpec(kind=Kind.FADER, jitter=max(JITTER_STEPS, trace.spread + CHATTER_STEPS))
    return None
