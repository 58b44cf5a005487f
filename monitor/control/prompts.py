"""What `setwatch learn` asks for, and what it calls each control."""

from monitor.control.controls import ControlSpec, Kind
from monitor.schema import Record
from monitor.taps import Tap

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
