"""MIDI as setwatch reads it: the addresses of controls, and the messages in a packet."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

# Where a MIDI control lives, and how people write that: "ch1 cc 19", "note 32-47", "sysex".

NOTE_OFF, NOTE, AFTERTOUCH, CC, PROGRAM, PRESSURE, BEND, SYSEX = range(0x80, 0x100, 0x10)
DATA_ENTRY = 6
FINE_OFFSET = 32
"""The low byte of a 14-bit control is this many CC numbers above its high byte."""

Address = int
"""The status byte, then the note or CC number. An NRPN has its number plus one above those."""

KINDS = {
    "note": NOTE,
    "cc": CC,
    "program": PROGRAM,
    "aftertouch": AFTERTOUCH,
    "pressure": PRESSURE,
    "bend": BEND,
}
_WORDS = {status: word for word, status in KINDS.items()}
_HIGHEST = dict.fromkeys(KINDS, 127) | {"pressure": 0, "bend": 0, "nrpn": 16_383}
_RANGE = r"(\d{1,5}|0x[0-9a-f]{1,4})(?:-(\d{1,5}|0x[0-9a-f]{1,4}))?"
_SELECTOR = re.compile(rf"(?:ch ?{_RANGE})? ?(?:({'|'.join(_HIGHEST)}) ?(?:{_RANGE})?)?")


def address_of(status: int, number: int) -> Address:
    kind = status & 0xF0
    if kind == NOTE_OFF:
        status += NOTE - NOTE_OFF
    return status << 8 | (number if kind < PRESSURE else 0)


def kind_of(address: Address) -> int:
    return address >> 8 & 0xF0


def nrpn_address(data_entry: Address, parameter: int) -> Address:
    return (parameter + 1) << 16 | data_entry


def describe(address: Address) -> str:
    """The address as people write it. Both bytes of an NRPN have the same description."""
    if kind_of(address) == SYSEX:
        return "sysex" if address >> 8 == SYSEX else f"system {address >> 8:#x}"
    channel, word, number = _parts(address)
    return f"ch{channel} {word} {number}" if _HIGHEST[word] else f"ch{channel} {word}"


def _parts(address: Address) -> tuple[int, str, int]:
    channel = (address >> 8 & 0x0F) + 1
    if address >> 16:
        return channel, "nrpn", (address >> 16) - 1
    return channel, _WORDS[kind_of(address)], address & 0x7F


class Selector(NamedTuple):
    """A set of addresses. What it leaves unsaid is "any"."""

    channels: range
    word: str | None
    numbers: range

    def matches(self, address: Address) -> bool:
        if kind_of(address) == SYSEX:
            return self.word == describe(address)
        channel, word, number = _parts(address)
        return channel in self.channels and self.word in (None, word) and number in self.numbers

    @property
    def size(self) -> int:
        return len(self.channels) * len(self.numbers) * (1 if self.word else len(KINDS))

    def addresses(self) -> Iterator[Address]:
        if self.word == "sysex":
            yield address_of(SYSEX, 0)
            return
        for channel in self.channels:
            for word in [self.word] if self.word else KINDS:
                for number in self.numbers[: _HIGHEST[word] + 1]:
                    if word == "nrpn":
                        yield nrpn_address(address_of(CC + channel - 1, DATA_ENTRY), number)
                    else:
                        yield address_of(KINDS[word] + channel - 1, number)


def parse_selector(text: str, for_role: bool = False) -> Selector:
    """Raises ValueError, with examples of what is meant."""
    plain = " ".join(text.lower().split())
    if plain == "sysex":
        return Selector(range(1), plain, range(1))
    found = _SELECTOR.fullmatch(plain) if plain else None
    if found is None:
        raise ValueError(
            f'{text!r} names no MIDI control; write it like "ch1 cc 19", "note 32-47", "ch16" '
            'or "sysex"'
        )
    word = found[3]
    if for_role and word == "nrpn":
        raise ValueError(f"{text!r}: an NRPN has no role of its own; give one to its whole channel")
    return Selector(
        _span(text, "channels", found[1], found[2], range(1, 17)),
        word,
        _span(text, f"{word} numbers", found[4], found[5], range(_HIGHEST.get(word, 127) + 1)),
    )


def _span(text: str, what: str, first: str | None, last: str | None, allowed: range) -> range:
    if first is None:
        return allowed
    low, high = (int(end, 16 if "x" in end else 10) for end in (first, last or first))
    if low > high or low not in allowed or high not in allowed:
        raise ValueError(f"{text!r}: {what} run upwards from {allowed[0]} to {allowed[-1]}")
    return range(low, high + 1)


# Splits a packet of MIDI bytes into messages.

END_OF_SYSEX = 0xF7
REAL_TIME = 0xF8
TOP = 127
_SYSTEM_LENGTHS = {0xF1: 1, 0xF2: 2, 0xF3: 1, 0xF6: 0}

Message = tuple[Address, int]
"""A control and its value: 14 bits for pitch bend, else 7. A note that ends has the value 0."""


def decode(data: Sequence[int]) -> tuple[list[Message], bool]:
    """The messages up to the first fault, and whether there was none.

    Running status holds within a packet only. Drivers deliver whole messages, so data bytes at the
    start of one are strays, and reading on after a fault would turn them into gestures.
    """
    if len(data) == 3 and NOTE <= data[0] < PROGRAM and data[1] | data[2] <= TOP:
        return [(data[0] << 8 | data[1], data[2])], True
    messages: list[Message] = []
    status, unfinished = 0, False
    body: list[int] = []
    for byte in data:
        if byte >= REAL_TIME:
            messages.append((address_of(byte, 0), 0))
        elif status == SYSEX:
            if byte == END_OF_SYSEX:
                messages.append((address_of(SYSEX, 0), 0))
                status, unfinished = 0, False
            elif byte > TOP:
                return messages, False
        else:
            if byte > TOP:
                if unfinished or (byte > SYSEX and byte not in _SYSTEM_LENGTHS):
                    return messages, False
                status = byte
            elif status:
                body.append(byte)
            else:
                return messages, False
            unfinished = status == SYSEX or len(body) < _length(status)
            if not unfinished:
                messages.append(_message(status, body))
                body = []
                status = status if status < SYSEX else 0
    return messages, bool(data) and not unfinished


def is_press(address: Address | str, value: int) -> bool:
    return value == TOP or (value > 0 and isinstance(address, int) and kind_of(address) == NOTE)


def _length(status: int) -> int:
    return _SYSTEM_LENGTHS.get(status, 1 if PROGRAM <= status < BEND else 2)


def _message(status: int, body: list[int]) -> Message:
    kind = status & 0xF0
    if kind == SYSEX:
        return address_of(status, 0), 0
    values = {NOTE_OFF: 0, PROGRAM: TOP, PRESSURE: body[0], BEND: body[-1] << 7 | body[0]}
    return address_of(status, body[0]), values.get(kind, body[-1])
