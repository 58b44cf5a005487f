"""Asks which MIDI port is the controller and which the AI's, and finds a mapping."""

from contextlib import closing
from pathlib import Path

from monitor.cli.interview.dialogue import ask, confirm, pick, say, typed_line
from monitor.errors import RunError
from monitor.events import Midi
from monitor.mappings.load import load_mapping
from monitor.setup.installed import installed_mappings, matching_mapping
from monitor.setup.travel import is_restless, was_swept
from monitor.wiring.live.probes import PortProbe, midi_ports

IDLE_S = 2.0
MOVE_S = 3.0
LOOK_S = 0.1


def show_ports() -> list[str]:
    say()
    try:
        ports = midi_ports()
    except RunError as error:
        say(f"The MIDI ports cannot be listed: {error}.")
        return []
    say("MIDI ports:" if ports else "No MIDI port is there. A HID controller has none.")
    for number, port in enumerate(ports, 1):
        say(f"{number:>3}  {port}")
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
            suspects = [p for p in ports if p not in busy and not (ai and ai.lower() in p.lower())]
            if found := _find_by_fader(probe, suspects, idle):
                return found, busy
    return _ask_port("Which port is the controller?", ports, ai), busy


def _find_by_fader(probe: PortProbe, suspects: list[str], idle: list[Midi]) -> str | None:
    invitation = "Move a fader on the controller from end to end, or press Enter to choose by name."
    say(invitation)
    recent: list[Midi] = []
    while typed_line() is None:
        recent = [one for one in recent + probe.listen(LOOK_S) if one.t > probe.now - MOVE_S]
        moved = [port for port in suspects if was_swept(_on(port, recent))]
        if port := min(moved, key=lambda port: len(_on(port, idle)), default=None):
            # An AI may start a fade at any moment, so the user has the last word.
            sure = len(moved) == 1 and not _on(port, idle)
            if confirm(f'A fader moved on "{port}". Was that you?', default=sure or None):
                return port
            suspects = [other for other in suspects if other != port]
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
