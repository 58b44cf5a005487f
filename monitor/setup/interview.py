"""The questions of `setwatch init`: which channels and ports are which."""

import re
import termios
import time
import tty
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from rich.live import Live
from rich.text import Text

from drivers.soundcard import Device, port_names
from monitor.model.config import MAX_CHANNELS, FaderPoint
from monitor.model.events import Midi
from monitor.model.levels import to_db_array
from monitor.model.taps import FLOOR_DB
from monitor.model.words import columns, printable
from monitor.ownership.profile import load_mapping
from monitor.setup.config_text import MAX_DECKS, parse_channels
from monitor.setup.dialogue import STDIN, ask, confirm, pick, say, typed_line
from monitor.setup.ports import is_restless, was_swept
from monitor.setup.probes import LevelProbe, PortProbe, audio_inputs, midi_ports

# Asks which sound card hears the set, and which of its channels are which.

BAR, BAR_RANGE_DB = 18, 60
REDRAW_S = 0.1

Channels = tuple[int, ...]


def ask_device(given: str | None) -> tuple[str, int | None]:
    """Its name, and how many channels it has if it is there."""
    inputs: dict[str, Device] = {}

    def parse(text: str) -> str | None:
        if not text:
            return None
        if name := pick(text, list(inputs)):
            return name
        if confirm(f'No input has "{text}" in its name now. Use it all the same?', default=False):
            return text
        raise ValueError("choose another")

    name = None
    while not name:
        inputs = _show_inputs()
        name = given or ask("Which one hears the set? (number or name; Enter looks again)", parse)
    fits = [device for key, device in inputs.items() if name.casefold() in key.casefold()]
    fits = [inputs[name]] if name in inputs else fits
    return name, fits[0].input_channels if len(fits) == 1 else None


def _show_inputs() -> dict[str, Device]:
    inputs, notes = audio_inputs()
    say("Audio inputs:" if inputs else "No audio input is there. Mixxx is one only while it runs.")
    rows = [
        [
            f"{number:>3}",
            device.name,
            f"{device.input_channels} channels",
            port_names(device) or device.host_api,
        ]
        for number, device in enumerate(inputs.values(), 1)
    ]
    print(columns(rows))
    _show_notes(notes)
    return inputs


def _show_notes(notes: list[str]) -> None:
    for note in notes:
        print(printable(f"Note: {note}."))  # Not wrapped, so that a command in it can be copied.


def show_levels(device: str, channels: int) -> None:
    say()
    say(
        "Play one deck, then the other, and watch which channels move. The master moves with both. "
        "A deck that still moves with its fader down is pre-fader. Press Enter to go on."
    )
    recent, highest = np.zeros(channels), np.full(channels, np.nan)
    with (
        closing(LevelProbe(device, channels)) as probe,
        _no_echo(),
        Live(auto_refresh=False) as live,
    ):
        redraw_at = 0.0
        while typed_line() is None:
            if (peaks := probe.poll()) is not None:
                recent, highest = np.maximum(recent, peaks), np.fmax(highest, peaks)
            if time.monotonic() >= redraw_at:
                redraw_at = time.monotonic() + REDRAW_S
                trouble = probe.trouble and printable(f"No audio: {probe.trouble}")
                live.update(Text(trouble or _meters(recent, highest)), refresh=True)
                recent = recent / 2


@contextmanager
def _no_echo() -> Iterator[None]:
    """An echoed Enter would push the meters down a line, and leave their top row behind."""
    before = termios.tcgetattr(STDIN)
    quiet = before.copy()
    quiet[tty.LFLAG] &= ~termios.ECHO
    termios.tcsetattr(STDIN, termios.TCSANOW, quiet)
    try:
        yield
    finally:
        with suppress(termios.error):  # the terminal has gone
            termios.tcsetattr(STDIN, termios.TCSANOW, before)


def _meters(recent: Any, highest: Any) -> str:
    cells = []
    for channel, (now, top) in enumerate(zip(*to_db_array([recent, highest]), strict=True), 1):
        lit = round(BAR * min(max(1 + now / BAR_RANGE_DB, 0), 1))
        peak = "" if np.isnan(top) else "silent" if top == FLOOR_DB else f"max {top:z.0f} dB"
        cells.append(f"{channel:>3} [{'#' * lit:<{BAR}}] {peak:<11}")
    return "\n".join(" ".join(cells[index : index + 2]) for index in range(0, len(cells), 2))


def ask_master(highest: int | None, taken: list[Channels]) -> Channels:
    first = "1" if highest == 1 else "1,2"
    question = f"Which channels are the master? (Enter for {first})"
    return ask(question, lambda text: _free(highest, taken, text or first))


def ask_decks(highest: int | None, master: Channels) -> list[Channels]:
    decks: list[Channels] = []

    def parse(text: str) -> Channels | None:
        return _free(highest, [master, *decks], text) if text else None

    while len(decks) < MAX_DECKS and sum(map(len, [master, *decks])) < (highest or MAX_CHANNELS):
        channels = ask(f"Which channels are deck {len(decks) + 1}? (Enter for none)", parse)
        if channels is None:
            break
        decks.append(channels)
    return decks


def ask_fader(deck: int) -> FaderPoint:
    def parse(text: str) -> FaderPoint:
        if text.lower() not in tuple(FaderPoint):
            raise ValueError('type "pre" if it still sounds there with its fader down, else "post"')
        return FaderPoint(text)

    return ask(f"Is deck {deck} tapped before or after its fader? (pre or post)", parse)


def ask_keep_audio_days() -> float | None:
    def parse(text: str) -> float | None:
        if text and not re.fullmatch(r"[1-9][0-9]{0,3}", text):
            raise ValueError("give a number of days, such as 30, or just press Enter")
        return float(text) if text else None

    return ask("After how many days may recordings and clips be deleted? (Enter for never)", parse)


def _free(highest: int | None, taken: list[Channels], text: str) -> Channels:
    channels = parse_channels(text, highest or MAX_CHANNELS)
    if used := {*channels} & {channel for tap in taken for channel in tap}:
        raise ValueError(f"channel {min(used)} is already taken")
    return channels


# Finds the mapping that an installed Mixxx has for a controller.

SUFFIX = ".midi.xml"
FOLDERS = (
    "~/.mixxx/controllers",
    "~/.var/app/org.mixxx.Mixxx/.mixxx/controllers",
    "~/Library/Containers/org.mixxx.mixxx/Data/Library/Application Support/Mixxx/controllers",
    "/usr/local/share/mixxx/controllers",
    "/usr/share/mixxx/controllers",
    "/Applications/Mixxx.app/Contents/Resources/controllers",
)
MAKER_WORDS = 3
MIN_MODEL_LETTERS = 6


def installed_mappings() -> list[Path]:
    """The user's own come first."""
    folders = (Path(folder).expanduser() for folder in FOLDERS)
    return [path for folder in folders for path in sorted(folder.glob(f"*{SUFFIX}"))]


def matching_mapping(port: str, mappings: list[Path]) -> Path | None:
    """The one with the longest model name that stands, as whole words, in the port's name."""
    words = _words(port)
    phrases = {"".join(words[start:end]) for end in range(len(words) + 1) for start in range(end)}

    def fit(path: Path) -> int:
        title = _words(path.name.removesuffix(SUFFIX))
        models = ("".join(title[skipped:]) for skipped in range(MAKER_WORDS + 1))
        return max(
            (len(model) for model in models if model in phrases and _tells(model)), default=0
        )

    return max(filter(fit, mappings), key=fit, default=None)


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", name.lower())


def _tells(model: str) -> bool:
    """Whether it could be a model's name: "ns7" or "beatpad", but not "pro", "mk2" or "400"."""
    if re.fullmatch(r"(mk|ch|pro)?\d+", model):
        return False
    return len(model) >= MIN_MODEL_LETTERS or not model.isalpha() or model.startswith("ddj")


# Asks which MIDI port is the controller and which the AI's, and finds a mapping.

IDLE_S = 2.0
MOVE_S = 3.0
LOOK_S = 0.1


def show_ports() -> list[str]:
    say()
    ports, notes = midi_ports()
    if ports or not notes:
        say("MIDI ports:" if ports else "No MIDI port is there. A HID controller has none.")
    for number, port in enumerate(ports, 1):
        say(f"{number:>3}  {port}")
    _show_notes(notes)
    return ports


def ask_controller(ports: list[str], ai: str | None) -> tuple[str | None, list[str]]:
    """The controller, and the ports that were playing by themselves meanwhile."""
    busy: list[str] = []
    if ports:
        with closing(PortProbe(ports)) as probe:
            say("Hands off the controller for a moment...")
            probe.wait_until_open()
            idle = probe.listen(IDLE_S)
            busy = [port for port in ports if is_restless(_on(port, idle))]
            candidates = [
                p for p in ports if p not in busy and not (ai and ai.lower() in p.lower())
            ]
            if found := _find_by_fader(probe, candidates, idle):
                return found, busy
    return _ask_port("Which port is the controller?", ports, ai), busy


def _find_by_fader(probe: PortProbe, candidates: list[str], idle: list[Midi]) -> str | None:
    invitation = "Move a fader on the controller from end to end, or press Enter to choose by name."
    say(invitation)
    recent: list[Midi] = []
    while typed_line() is None:
        recent = [one for one in recent + probe.listen(LOOK_S) if one.t > probe.now - MOVE_S]
        moved = [port for port in candidates if was_swept(_on(port, recent))]
        if port := min(moved, key=lambda port: len(_on(port, idle)), default=None):
            # An AI may start a fade at any moment, so the user has the last word.
            sure = len(moved) == 1 and not _on(port, idle)
            if confirm(f'A fader moved on "{port}". Was that you?', default=sure or None):
                return port
            candidates = [other for other in candidates if other != port]
            say(invitation)
    return None


def ask_ai(ports: list[str], controller: str | None, busy: list[str]) -> str | None:
    playing = [port for port in busy if port != controller]
    if len(playing) == 1 and confirm(f'"{playing[0]}" plays by itself. Is it the AI?', True):
        return playing[0]
    return _ask_port("Which port does the AI send on?", ports, controller)


def ask_mapping(controller: str) -> Path | None:
    def parse(text: str) -> Path | None:
        if not text:
            return None
        path = Path.home() / text[2:] if text.startswith("~/") else Path(text)
        load_mapping(path)
        return path

    match = matching_mapping(controller, installed_mappings())
    if match and confirm(f"Mixxx has a mapping that may fit: {match}. Use it?", default=True):
        return match
    say("With no mapping, cueing counts as a takeover. `setwatch learn` can make one later.")
    return ask("Which file is its Mixxx mapping or profile? (Enter for none)", parse)


def _ask_port(question: str, ports: list[str], taken: str | None) -> str | None:
    def parse(text: str) -> str | None:
        if not text:
            return None
        port = pick(text, ports)
        if taken and (port or text).lower() == taken.lower():
            raise ValueError("the controller and the AI each need a port of their own")
        if port or confirm(f'No port has "{text}" in its name now. Use it all the same?', False):
            return port or text
        raise ValueError("choose another")

    return ask(f"{question} (number or name; Enter for none)", parse)


def _on(port: str, messages: list[Midi]) -> list[Midi]:
    return [message for message in messages if message.port == port]
