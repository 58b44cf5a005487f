"""Reads an OSC message as a control and a value on MIDI's scale."""

from math import isfinite

from monitor.control.midi import TOP
from monitor.events import Osc

KEEP_ALIVES = frozenset({"/ping", "/pong", "/heartbeat", "/keepalive"})
UNIT_RANGE = 2.0
"""Values up to this are taken to run from 0 to 1, with room for a gain or a rate above unity."""
MAX_LABEL = 128


def is_sound(event: Osc) -> bool:
    finite = all(isfinite(arg) for arg in event.args if isinstance(arg, float))
    return finite and event.address.startswith("/")


def read_control(event: Osc) -> tuple[str, int]:
    """The last argument is the value. Words and whole numbers before it choose the control, as in
    `/eq 2 "low" 0.4`. A message that ends in no number is a command, and so a press."""
    *choices, value = event.args or (None,)
    words = [
        arg if isinstance(arg, str) else str(int(arg))
        for arg in choices
        if isinstance(arg, str) or (arg is not None and arg == int(arg))
    ]
    label = " ".join([event.address, *words])[:MAX_LABEL]
    if value is None or isinstance(value, str):
        return label, TOP
    return label, round(max(-1e6, min(1e6, value * TOP if abs(value) <= UNIT_RANGE else value)))
