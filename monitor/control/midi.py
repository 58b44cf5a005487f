"""Splits a packet of MIDI bytes into messages."""

from collections.abc import Sequence

from monitor.control.address import (
    BEND,
    NOTE,
    NOTE_OFF,
    PRESSURE,
    PROGRAM,
    SYSEX,
    Address,
    address_of,
    kind_of,
)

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
