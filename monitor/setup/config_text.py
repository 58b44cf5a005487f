"""Writes the commented config that `setwatch init` leaves."""

import re

import tomli_w

from monitor.model.config import MAX_CHANNELS, Config, DeckTap, MasterTap, MidiPort, Role
from monitor.model.taps import Tap

COMMENT_COLUMN = 27
MAX_DECKS = len(Tap) - 1

HEADER = """\
# setwatch's config. `setwatch check -c FILE` tests it, and `setwatch run -c FILE` uses it.
# What is commented out shows a default or an example; docs/configuration.md lists every key."""

NO_DECKS = """\
# To measure transitions too, name the music that may be played, or tap two decks.
# [library]
# tracks = ["~/Music"]
# [taps.deck1]
# channels = [3, 4]
# fader = "post\""""

NO_PORT = {
    Role.HUMAN: '# To count takeovers, name the controller.\n# [[midi]]\n# port = "DDJ-400"',
    Role.AI: '# Name the port that the AI sends on.\n# [[midi]]\n# port = "ai-dj"',
}

FOOTER = """\
[ownership]
# initial = "none"         # "ai" if it is already playing when the monitor starts
# release_s = 10           # hands off for this long, and the AI's next action has the set again

[silence]
# below_lufs = -45         # keep it over the noise floor that `setwatch check` reports
# hold_s = 3

[notify]
# urls = ["ntfys://ntfy.sh/TOPIC"]   # who is told of alerts; `setwatch check --notify` tests it"""


def parse_channels(text: str, highest: int = MAX_CHANNELS) -> tuple[int, ...]:
    """Raises ValueError, saying what is expected."""
    found = re.fullmatch(r"\[?\s*(\d{1,4})(?:\s*([-,+/ ])\s*(\d{1,4}))?\s*]?", text.strip())
    channels = tuple(int(number) for number in found.group(1, 3) if number) if found else ()
    if not found or (found[2] == "-" and channels[1] != channels[0] + 1):
        raise ValueError('give two channels, such as "1,2", or one for mono')
    if len({*channels}) < len(channels):
        raise ValueError("give two different channels, or one for mono")
    if not all(1 <= channel <= highest for channel in channels):
        raise ValueError(f"channels run from 1 to {highest}")
    return channels


def config_text(config: Config) -> str:
    """The device, the taps and the MIDI ports, with hints at what else can be set."""
    device = _line("device", config.audio.device, "part of a name that `setwatch devices` shows")
    tables = [HEADER, f"[audio]\n{device}"]
    tables += [_tap(tap, wiring) for tap, wiring in config.taps.wired.items()]
    tables += [] if config.taps.decks else [NO_DECKS]
    tables += map(_port, config.midi)
    roles = {port.role for port in config.midi}
    tables += [f'{hint}\n# role = "{role}"' for role, hint in NO_PORT.items() if role not in roles]
    return "\n\n".join([*tables, _storage(config.storage.keep_audio_days), FOOTER]) + "\n"


def _tap(tap: Tap, wiring: MasterTap | DeckTap) -> str:
    channels = f"channels = {list(wiring.channels)}"
    if isinstance(wiring, DeckTap):
        fader = _line("fader", wiring.fader, '"pre" if it sounds here with its fader down')
        return f"[taps.{tap}]\n{channels}\n{fader}"
    limiter = _line("limiter", wiring.limiter, '"pre" or "post": a limiter hides overloads')
    return f"[taps.{tap}]\n{_commented(channels, 'counted from 1; one is mono')}\n{limiter}"


def _storage(keep_audio_days: float | None) -> str:
    audio = (
        f"keep_audio_days = {keep_audio_days:g}" if keep_audio_days else "# keep_audio_days = 30"
    )
    lines = [
        "[storage]",
        "# Nothing is deleted unless one of these is set. `setwatch prune --dry-run` tries them.",
        _commented(audio, "recordings and clips; the reports stay"),
        _commented("# keep_runs_days = 365", "whole runs"),
        _commented("# max_total_gb = 50", "the oldest audio goes first"),
    ]
    return "\n".join(lines)


def _port(port: MidiPort) -> str:
    lines = ["[[midi]]", _line("port", port.port, "part of its name"), f'role = "{port.role}"']
    why = "cueing and browsing are no takeover"
    if port.mapping:
        lines.append(f"# With a mapping, {why}.")
        lines.append(tomli_w.dumps({"mapping": port.mapping}).rstrip("\n"))
    elif port.role is Role.HUMAN:
        lines.append(_commented('# mapping = "profile.toml"', f"with one, {why}"))
    return "\n".join(lines)


def _line(key: str, text: str | None, comment: str) -> str:
    return _commented(tomli_w.dumps({key: str(text)}).rstrip("\n"), comment)


def _commented(line: str, comment: str) -> str:
    return f"{line + ' ':<{COMMENT_COLUMN}}# {comment}"
