"""`setwatch init`: writes a config, from answers or from flags."""

import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from monitor.cli.interview.dialogue import Force, claim_file, has_terminal, interruptible, say
from monitor.errors import InputError
from monitor.words import printable


@dataclass
class Answers:
    device: str | None
    master: tuple[int, ...] | None
    decks: list[tuple[int, ...]]
    faders: list[str]
    limiter: str
    controller: str | None
    mapping: Path | None
    ai: str | None

    def lacking(self) -> str | None:
        """The first flag that a config cannot do without."""
        if not self.device:
            return "--device NAME (`setwatch devices` lists the names)"
        if not self.master and not self.decks:
            return "--master CHANNELS, such as 1,2"
        if self.decks and not self.faders:
            return "--fader pre or --fader post: a wrong guess would count cueing as mixing"
        return None


def init(
    output: Annotated[
        Path, typer.Option("-o", "--output", "-c", "--config", help="The file to write.")
    ] = Path("setwatch.toml"),
    device: Annotated[str | None, typer.Option(help="Part of the sound card's name.")] = None,
    master: Annotated[str | None, typer.Option(help="The master's channels, such as 1,2.")] = None,
    deck: Annotated[
        list[str] | None, typer.Option(help="A deck's channels. Repeat it, from deck 1 on.")
    ] = None,
    fader: Annotated[
        list[str] | None,
        typer.Option(help="pre or post: where the decks are tapped. Once, or once per deck."),
    ] = None,
    limiter: Annotated[
        str, typer.Option(help="pre or post: where the master is tapped.")
    ] = "unknown",
    controller: Annotated[
        str | None, typer.Option(help="Part of the controller's MIDI port's name.")
    ] = None,
    mapping: Annotated[
        Path | None, typer.Option(help="The controller's Mixxx mapping or profile.")
    ] = None,
    ai: Annotated[str | None, typer.Option(help="Part of the AI's MIDI port's name.")] = None,
    force: Force = False,
) -> None:
    """Write a config. It asks, with live levels, unless flags give the device and the taps."""
    decks = [_channels("--deck", text) for text in deck or []]
    faders = _faders(fader or [], len(decks))
    if limiter.lower() not in ("pre", "post", "unknown"):
        raise InputError(f"--limiter is {limiter!r}; give pre or post")
    master_channels = _channels("--master", master) if master else None
    answers = Answers(device, master_channels, decks, faders, limiter, controller, mapping, ai)
    lacking = answers.lacking()
    if lacking and not has_terminal():
        raise InputError(f"there is no terminal to ask on, so give {lacking}")
    if mapping and not controller and not lacking:
        raise InputError("--mapping needs --controller, the port that it describes")
    with interruptible():
        output, force = claim_file(output, force)
        if lacking:
            _interview(answers)
    _write(output, _text(answers, output), force)
    say(f"Wrote {output}. Next, with music playing:")
    print(printable(f"  setwatch check -c {shlex.quote(str(output))}"))


def _channels(flag: str, text: str) -> tuple[int, ...]:
    from monitor.setup.config_text import parse_channels

    try:
        return parse_channels(text)
    except ValueError as error:
        raise InputError(f"{flag} is {text!r}; {error}") from error


def _faders(faders: list[str], decks: int) -> list[str]:
    from monitor.setup.config_text import MAX_DECKS

    if decks > MAX_DECKS:
        raise InputError(f"--deck is given {decks} times; there can be {MAX_DECKS} decks")
    if wrong := [fader for fader in faders if fader.lower() not in ("pre", "post")]:
        raise InputError(f"--fader is {wrong[0]!r}; give pre or post")
    if len(faders) not in (0, 1, decks):
        raise InputError("give --fader once for all the decks, or once for each --deck")
    return faders


def _interview(answers: Answers) -> None:
    """Asks for whatever the flags left out."""
    from monitor.cli.interview.audio import (
        ask_decks,
        ask_device,
        ask_fader,
        ask_master,
        show_levels,
    )
    from monitor.cli.interview.midi import ask_ai, ask_controller, ask_mapping, show_ports

    answers.device, channels = ask_device(answers.device)
    if channels:
        show_levels(answers.device, channels)
    answers.master = answers.master or ask_master(channels, answers.decks)
    answers.decks = answers.decks or ask_decks(channels, answers.master)
    answers.faders = answers.faders or [ask_fader(n + 1) for n in range(len(answers.decks))]
    ports = show_ports()
    busy: list[str] = []
    if not answers.controller:
        answers.controller, busy = ask_controller(ports, answers.ai)
    if answers.controller:
        answers.mapping = answers.mapping or ask_mapping(answers.controller)
    answers.ai = answers.ai or ask_ai(ports, answers.controller, busy)


def _text(answers: Answers, output: Path) -> str:
    from itertools import cycle

    from monitor.config import Config
    from monitor.documents import convert
    from monitor.mappings.load import load_mapping
    from monitor.setup.config_text import config_text

    taps: dict[str, object] = {
        f"deck{number}": {"channels": channels, "fader": fader}
        for number, (channels, fader) in enumerate(zip(answers.decks, cycle(answers.faders)), 1)
    }
    if answers.master:
        taps["master"] = {"channels": answers.master, "limiter": answers.limiter}
    mapping = None
    if answers.mapping:
        load_mapping(answers.mapping)
        path, folder = answers.mapping.resolve(), output.parent.resolve()
        mapping = str(path.relative_to(folder) if path.parent == folder else path)
    ports = [
        {"port": answers.controller, "role": "human", "mapping": mapping},
        {"port": answers.ai, "role": "ai"},
    ]
    midi = [port for port in ports if port["port"]]
    try:
        document = {"audio": {"device": answers.device}, "taps": taps, "midi": midi}
        return config_text(convert(document, Config))
    except ValueError as error:
        raise InputError(f"that makes no valid config: {error}") from error


def _write(path: Path, text: str, force: bool) -> None:
    from monitor.documents import writing

    try:
        data = text.encode()
    except UnicodeEncodeError as error:
        raise InputError("a name is not valid UTF-8; give a part of it that is") from error
    with writing(path):
        path.touch(0o600, exist_ok=force)  # it will hold the notifications' secrets
        if path.is_file():
            path.chmod(0o600)
        path.write_bytes(data)
