"""The logic of `setwatch learn`: what was moved, and what chatters by itself."""

from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import replace

from monitor.control.address import (
    AFTERTOUCH,
    NOTE,
    PRESSURE,
    PROGRAM,
)
from monitor.control.controls import UNKNOWN, ControlMap, ControlSpec, Kind
from monitor.control.gestures.motion import CHATTER_STEPS, JITTER_STEPS
from monitor.control.midi import TOP
from monitor.control.prompts import WHEEL, WHEEL_TOUCH, Prompt, prompts
from monitor.control.traces import Trace, read_traces
from monitor.events import Midi
from monitor.schema import Record

__all__ = ["Chatter", "Prompt", "allow_for", "identify", "measure_chatter", "prompts"]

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
