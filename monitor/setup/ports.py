"""Whether the MIDI and OSC ports are there, and whether a takeover on them could be trusted."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from msgspec.structs import replace

from monitor.decks.telemetry import read_status
from monitor.model.config import Config, ControlRole, MidiPort, OscPort, Role
from monitor.model.events import Midi, Osc, Owner, Port
from monitor.model.midi import BEND, CC, FINE_OFFSET, Address, decode, kind_of
from monitor.model.ownership import ControlMap, Touch
from monitor.ownership.detectors import JITTER_STEPS
from monitor.ownership.ports import is_valid_osc
from monitor.ownership.watcher import OwnershipWatcher, PortEvent
from monitor.setup.findings import CheckStatus, Finding, Topic, can_speak_for
from monitor.setup.learn import MAX_JITTER, measure_chatter

MIN_SWEEP_STEPS = 4
MAX_JUMP = 48


def was_swept(messages: Iterable[Midi]) -> bool:
    """Whether some control went a long way in one direction, as under a hand."""
    return any(_longest_run(values) > MAX_JITTER for values in _positions(messages))


def is_restless(messages: Iterable[Midi]) -> bool:
    """Whether some control jumped about or crept along, which no pot does by itself."""
    return any(
        max(values) - min(values) > MAX_JITTER
        or (values in (sorted(values), sorted(values)[::-1]) and len({*values}) > JITTER_STEPS)
        for values in _positions(messages)
    )


def _positions(messages: Iterable[Midi]) -> list[list[int]]:
    """Each continuous control's values, in steps of 127."""
    positions: dict[Address, list[int]] = defaultdict(list)
    for message in messages:
        for address, value in decode(message.data)[0]:
            if kind_of(address) in (CC, BEND):
                positions[address].append(value >> 7 if kind_of(address) == BEND else value)
    return [
        values
        for address, values in positions.items()
        if not (_may_be_low_byte(address) and _rests(positions.get(address - FINE_OFFSET)))
    ]


def _may_be_low_byte(address: Address) -> bool:
    return kind_of(address) == CC and FINE_OFFSET <= address & 0xFF < 2 * FINE_OFFSET


def _rests(high_bytes: list[int] | None) -> bool:
    return high_bytes is not None and max(high_bytes) - min(high_bytes) <= MAX_JITTER


def _longest_run(values: list[int]) -> int:
    """The furthest that it went by small steps without turning back."""
    longest, run = 0, [0]
    for step in (after - before for before, after in pairwise(values) if after != before):
        if abs(step) > MAX_JUMP:
            run = [0]
        elif step * run[-1] > 0:
            run.append(step)
        else:
            run = [step]
        if len(run) >= MIN_SWEEP_STEPS:
            longest = max(longest, abs(sum(run)))
    return longest


MAX_NAMED = 4


def judge_mouse(
    config: Config, mappings: Mapping[str, ControlMap], events: Sequence[PortEvent]
) -> Finding:
    """Whether takeovers by mouse, keyboard and HID would be seen."""

    def finding(status: CheckStatus, text: str, advice: str | None = None) -> Finding:
        text = f"The mouse, the keyboard and HID controllers {text}."
        return Finding(status, Topic.UNSEEN, None, text, advice)

    ports = [port.port for port in config.midi if port.role is Role.TELEMETRY]
    reports = (event.data for event in events if isinstance(event, Midi) and event.port in ports)
    status = next(filter(None, map(read_status, reports)), None)
    chosen = config.ownership.watch_mixxx
    if not ports or chosen is False:
        unseen = "are not watched: a takeover made with them needs an `owner` event"
        advice = None if ports else 'In Mixxx, the mapping "setwatch telemetry" can report them.'
        return finding(CheckStatus.NOTE, unseen, advice)
    if status is None:
        return finding(CheckStatus.NOTE, "can be watched only while Mixxx reports")
    if not status.reports_changes:
        advice = "Copy both files of configs/mixxx into Mixxx's `controllers` folder again."
        return finding(CheckStatus.WARNING, "are not watched: Mixxx has an older mapping", advice)
    has_ai_port = any(
        can_speak_for(ControlRole.AI, port, mappings.get(port.port, ControlMap()))
        for port in config.ports
    )
    if chosen or has_ai_port:
        return finding(CheckStatus.OK, "are watched through Mixxx")
    advice = 'Under any other AI, that needs a port with role = "ai", to tell its moves apart.'
    return finding(CheckStatus.OK, "are watched through Mixxx once Auto DJ plays alone", advice)


def judge_mappings(config: Config, mappings: Mapping[str, ControlMap]) -> Iterator[Finding]:
    for port in config.midi:
        if port.port in mappings and (count := len(mappings[port.port].controls)):
            text = f'The mapping of "{port.port}" knows {count} controls.'
            yield Finding(CheckStatus.OK, Topic.MAPPING, port.port, text)
        elif port.role is Role.HUMAN:
            text = (
                f'"{port.port}" has no mapping{" with controls" * bool(port.mapping)}, so '
                "cueing in the headphones or browsing on it would count as a takeover."
            )
            advice = "Set `mapping` to its Mixxx .midi.xml, or to a profile from `setwatch learn`."
            yield Finding(CheckStatus.WARNING, Topic.MAPPING, port.port, text, advice)


@dataclass
class OscSample:
    """How listening to an OSC port went."""

    port: OscPort
    in_use: bool = False
    trouble: str | None = None
    """Any other reason why it could not be listened to."""
    refused: int = 0
    """Packets from senders that are not listed."""


def judge_ports(
    events: Sequence[PortEvent],
    seconds: float,
    config: Config,
    mappings: Mapping[str, ControlMap],
    osc: Sequence[OscSample] = (),
) -> Iterator[Finding]:
    touches = _touches(events, seconds, config, mappings)
    for port in config.midi:
        name = port.port
        own = [event for event in events if event.port == name]
        messages = [event for event in own if isinstance(event, Midi)]
        states = [event for event in own if isinstance(event, Port)]
        yield _judge_presence(port, states, len(messages))
        controls = mappings.get(name, ControlMap())
        there = any(state.connected for state in states)
        if there and can_speak_for(ControlRole.HUMAN, port, controls):
            touched = [touch.control for touch in touches if touch.port == name]
            yield _judge_chatter(name, messages, seconds, controls, touched)
    for sample in osc:
        name = sample.port.port
        yield _judge_osc(sample, [e for e in events if isinstance(e, Osc) and e.port == name])
        if touched := [touch.control for touch in touches if touch.port == name]:
            yield _moved(name, touched)


def _judge_osc(sample: OscSample, messages: list[Osc]) -> Finding:
    port = sample.port

    def finding(status: CheckStatus, text: str, advice: str | None = None) -> Finding:
        text = f'The {port.role} port "{port.port}" (OSC on {port.listen}) {text}'
        return Finding(status, Topic.PORT, port.port, text, advice)

    if sample.trouble:
        return finding(CheckStatus.FAULT, f"would not open: {sample.trouble}")
    if sample.in_use:
        advice = "That is as it should be if setwatch is running. If not, change `listen`."
        return finding(CheckStatus.CANNOT_TELL, "is in use.", advice)
    if sample.refused:
        advice = "Add the sender's IP address to `osc_senders` under [access]."
        text = f"refused packets from a sender that is not listed: {sample.refused}."
        return finding(CheckStatus.WARNING, text, advice)
    if malformed := sum(not is_valid_osc(message) for message in messages):
        text = f"got packets that are not OSC: {malformed} of {len(messages)}."
        return finding(CheckStatus.WARNING, text, "See which programs send to that address.")
    if not messages:
        advice = "OSC has no connection to test, so check again while its sender is at work."
        return finding(CheckStatus.CANNOT_TELL, "is open, but nothing came.", advice)
    return finding(CheckStatus.OK, f"is open; messages heard: {len(messages)}.")


def _touches(
    events: Sequence[PortEvent],
    seconds: float,
    config: Config,
    mappings: Mapping[str, ControlMap],
) -> list[Touch]:
    """What the daemon would have taken for a hand, had the AI been playing."""
    watcher = OwnershipWatcher(
        replace(config, ownership=replace(config.ownership, initial=Owner.AI))
    )
    facts = watcher.start()
    for port, controls in mappings.items():
        watcher.use_mapping(port, controls)
    for event in events:
        facts += watcher.apply(event)
    return [fact for fact in facts + watcher.finish(seconds) if isinstance(fact, Touch)]


def _judge_presence(port: MidiPort, states: list[Port], messages: int) -> Finding:
    name = port.port
    if not states or not states[-1].connected:
        reason = states[-1].reason if states else None
        text = f'The {port.role} port "{name}" is missing: {reason or "it did not answer"}.'
        advice = "Plug it in, or start its program. `setwatch devices` lists the names."
        return Finding(CheckStatus.FAULT, Topic.PORT, name, text, advice)
    if port.role is Role.TELEMETRY and not messages:
        text = f'The telemetry port "{name}" is connected, but reported nothing.'
        advice = 'Load the mapping "setwatch telemetry" on it in Mixxx.'
        return Finding(CheckStatus.WARNING, Topic.PORT, name, text, advice)
    text = f'The {port.role} port "{name}" is connected; messages heard: {messages}.'
    return Finding(CheckStatus.OK, Topic.PORT, name, text)


def _judge_chatter(
    name: str, messages: list[Midi], seconds: float, controls: ControlMap, touched: list[str]
) -> Finding:
    def finding(status: CheckStatus, text: str, advice: str | None = None) -> Finding:
        return Finding(status, Topic.CHATTER, name, text, advice)

    if touched and was_swept(messages):
        return _moved(name, touched)
    chatter = [
        f"{one.control} at {one.per_s:g} a second over {one.spread} steps"
        for one in measure_chatter(messages, seconds, controls)
    ]
    if touched:
        text = (
            f'Idle chatter on "{name}" would count as a takeover, by {_few(touched)}. '
            f"Heard: {_few(chatter or touched)}."
        )
        advice = "If nobody touched it, run `setwatch learn`: its profile allows for chatter."
        return finding(CheckStatus.FAULT, text, advice)
    if chatter:
        text = f'Idle chatter on "{name}" would not count as a takeover: {_few(chatter)}.'
        return finding(CheckStatus.OK, text)
    return finding(CheckStatus.OK, f'"{name}" has no idle chatter.')


def _moved(name: str, touched: list[str]) -> Finding:
    text = f'Whether "{name}" chatters: something on it was moved ({_few(touched)}).'
    advice = "Check again, hands off. If nobody touched it, this would count as a takeover."
    return Finding(CheckStatus.CANNOT_TELL, Topic.CHATTER, name, text, advice)


def _few(items: list[str]) -> str:
    more = f" and {len(items) - MAX_NAMED} more" if len(items) > MAX_NAMED else ""
    return ", ".join(items[:MAX_NAMED]) + more
