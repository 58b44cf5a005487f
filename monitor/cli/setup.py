"""The commands that set a booth up: `devices`, `init`, `check` and `learn`."""

import os
import shlex
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from monitor.cli.options import AsJson, ConfigFile, load_live_config, print_json, tell_of_compiling
from monitor.model.errors import InputError, RunError
from monitor.model.words import columns, printable
from monitor.setup.dialogue import Force, claim_file, has_terminal, interruptible, say

# `setwatch devices`: the audio inputs and MIDI ports that a config can name.

Found = TypeVar("Found")


def devices(as_json: AsJson = False) -> None:
    """List the audio inputs and MIDI ports of this machine."""
    from drivers.midi import list_ports
    from drivers.soundcard import list_devices, port_names

    problems: list[str] = []
    inputs, ports = _search(list_devices, problems), _search(list_ports, problems)
    audio, midi = inputs.devices if inputs else None, ports.ports if ports else None
    if inputs and inputs.problem:
        problems.append(inputs.problem)
        audio = audio or None
    notes = [note for found in (inputs, ports) if found for note in found.notes]
    if as_json:
        print_json({"audio": audio, "midi": midi, "problems": problems, "notes": notes})
    else:
        if audio is not None:
            _show(
                ["Audio input", "Host API", "Channels", "Rate (Hz)", "Ports"],
                [
                    (one.name, one.host_api, one.input_channels, one.default_rate, port_names(one))
                    for one in audio
                ],
                "No audio inputs. A program is listed only while it plays.",
            )
        if ports and (midi or not ports.notes):
            _show(
                ["MIDI port", "API"],
                [(port.name, port.api) for port in ports.ports],
                "No MIDI ports. A controller that speaks only HID has none.",
            )
        for note in notes:
            print(printable(f"Note: {note}."))
    if problems:
        raise RunError("; ".join(problems))


def _search(search: Callable[[], Found], problems: list[str]) -> Found | None:
    """None if the search failed, which must not hide what the other search finds."""
    from drivers.child import DriverError

    try:
        return search()
    except DriverError as error:
        problems.append(str(error))
        return None


def _show(headings: list[str], rows: list[tuple[object, ...]], if_empty: str) -> None:
    print(columns([headings, *([str(cell) for cell in row] for row in rows)]) if rows else if_empty)
    print()


# `setwatch init`: writes a config, from answers or from flags.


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
    keep_audio_days: float | None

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
    keep_audio_days: Annotated[
        float | None, typer.Option(help="Delete recordings and clips after this many days.")
    ] = None,
    force: Force = False,
) -> None:
    """Write a config. It asks, with live levels, unless flags give the device and the taps."""
    decks = [_channels("--deck", text) for text in deck or []]
    faders = _faders(fader or [], len(decks))
    if limiter.lower() not in ("pre", "post", "unknown"):
        raise InputError(f"--limiter is {limiter!r}; give pre or post")
    master_channels = _channels("--master", master) if master else None
    answers = Answers(
        device, master_channels, decks, faders, limiter, controller, mapping, ai, keep_audio_days
    )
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
    from monitor.setup.interview import (
        ask_ai,
        ask_controller,
        ask_decks,
        ask_device,
        ask_fader,
        ask_keep_audio_days,
        ask_mapping,
        ask_master,
        show_levels,
        show_ports,
    )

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
    answers.keep_audio_days = answers.keep_audio_days or ask_keep_audio_days()


def _text(answers: Answers, output: Path) -> str:
    from itertools import cycle

    from monitor.model.config import Config
    from monitor.model.documents import convert
    from monitor.ownership.profile import load_mapping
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
        storage = {"keep_audio_days": answers.keep_audio_days}
        return config_text(convert(document | {"storage": storage}, Config))
    except ValueError as error:
        raise InputError(f"that makes no valid config: {error}") from error


def _write(path: Path, text: str, force: bool) -> None:
    from monitor.model.documents import writing

    try:
        data = text.encode()
    except UnicodeEncodeError as error:
        raise InputError("a name is not valid UTF-8; give a part of it that is") from error
    with writing(path):
        path.touch(0o600, exist_ok=force)  # it will hold the notifications' secrets
        if path.is_file():
            path.chmod(0o600)
        path.write_bytes(data)


# `setwatch check`: is this config right, and is the booth wired as it says?

if TYPE_CHECKING:
    from monitor.model.config import Config
    from monitor.setup.findings import Finding

DEFAULT_S, MIN_S, MAX_S = 5.0, 0.5, 60.0


def check(
    config_file: ConfigFile = None,
    seconds: Annotated[
        float | None,
        typer.Option(help="How long to listen: 5, or 0 with --notify. 0 only validates."),
    ] = None,
    notify: Annotated[
        bool,
        typer.Option("--notify", help="Send a test to each receiver, and try the commands."),
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Validate a config, then listen and test the wiring. Exits 1 if it finds a fault.

    The JSON has `ok`, `listened_s`, `taps`, `metrics` and `findings`. Each finding has `status`,
    `topic`, `subject`, `text` and `advice`.
    """
    if config_file is None:
        raise InputError("give the config to check with -c; `setwatch init` writes one")
    if seconds is None:
        seconds = 0 if notify else DEFAULT_S
    if seconds != 0 and not MIN_S <= seconds <= MAX_S:
        raise InputError(f"--seconds is {seconds:g}; give 0, or from {MIN_S:g} to {MAX_S:g}")

    from monitor.outputs.sockets import check_exposure
    from monitor.runtime.lookups import open_catalogue, read_mappings
    from monitor.setup.checkup import check_up, describe_checkup
    from monitor.setup.probes import sample_booth

    config = load_live_config(config_file)
    mappings = {mapped.port: mapped.controls for mapped in read_mappings(config)}
    open_catalogue(config)
    check_exposure(config)
    sample = None
    if seconds:
        if config.audio.device or config.audio.url:  # with neither, the source refuses at once
            print(f"Listening for {seconds:g} s. Leave the controller alone.\n", file=sys.stderr)
        sample = sample_booth(config, seconds)
        tell_of_compiling()
    outputs = _try_storage(config) + (_test_receivers(config) if notify else [])
    checkup = check_up(config, mappings, sample, outputs)
    if as_json:
        print_json(checkup)
    else:
        print(describe_checkup(checkup, shutil.get_terminal_size((100, 24)).columns - 1))
    raise typer.Exit(0 if checkup.ok else 1)


def _try_storage(config: "Config") -> list["Finding"]:
    """Makes no folder, and only warns: the daemon may run as another user."""
    from monitor.model.config_file import runs_folder
    from monitor.setup.findings import CheckStatus, Finding, Topic

    runs = runs_folder(config)
    nearest = next(folder for folder in (runs, *runs.parents) if os.path.lexists(folder))
    if os.access(nearest, os.W_OK) and nearest.is_dir():
        return []
    text = f"This user cannot keep runs in {runs}, so `setwatch run` would refuse to start."
    return [Finding(CheckStatus.WARNING, Topic.CONFIG, None, text, "Set `dir` under [storage].")]


def _test_receivers(config: "Config") -> list["Finding"]:
    from monitor.outputs.notify.delivery import send_test
    from monitor.setup.findings import CheckStatus, Finding, Topic

    if not (results := send_test(config)):
        raise InputError("--notify has nobody to tell: add `urls` or a `command` under [notify]")
    return [
        Finding(CheckStatus.OK, Topic.NOTIFY, label, f"The test reached {label}.")
        if delivered
        else Finding(CheckStatus.FAULT, Topic.NOTIFY, label, f"The test did not reach {label}.")
        for label, delivered in results
    ]


# `setwatch learn`: writes a controller's profile, by asking for each control in turn.

MIN_IDLE_S, MAX_IDLE_S = 1.0, 600.0


def learn(
    config_file: ConfigFile = None,
    port: Annotated[
        str | None,
        typer.Option(help="Part of the controller's port's name. Default: the config's."),
    ] = None,
    output: Annotated[Path, typer.Option("-o", "--output", help="The profile to write.")] = Path(
        "profile.toml"
    ),
    decks: Annotated[int, typer.Option(min=1, max=4, help="How many decks to ask for.")] = 2,
    seconds: Annotated[float, typer.Option(help="How long to measure the idle chatter.")] = 10,
    mixxx: Annotated[
        Path | None, typer.Option(help="A Mixxx mapping to build on. Default: the config's.")
    ] = None,
    force: Force = False,
) -> None:
    """Write a controller's profile. It measures the idle chatter, then names each control."""
    if not MIN_IDLE_S <= seconds <= MAX_IDLE_S:
        raise InputError(f"--seconds is {seconds:g}; give from {MIN_IDLE_S:g} to {MAX_IDLE_S:g}")

    import tomli_w

    from monitor.model.ownership import ControlMap
    from monitor.ownership.mixxx_mapping import read_mixxx
    from monitor.ownership.profile import write_profile
    from monitor.setup.learn_dialogue import ask_for_controls

    with interruptible():
        output, force = claim_file(output, force)
        if output.suffix.lower() != ".toml":
            raise InputError(f"{output}: a profile's name must end in .toml")
        port, mapping = _controller(config_file, port)
        mixxx = mixxx or mapping
        controls = ask_for_controls(
            port, decks, seconds, read_mixxx(mixxx) if mixxx else ControlMap()
        )
    if output.exists() and not force:
        output, _ = claim_file(output, force)  # it has appeared meanwhile
    write_profile(output.resolve(), controls, port, mixxx and mixxx.resolve())
    say(f"Wrote {output}. In the config, put this under the controller's [[midi]]:")
    print(printable(f"  {tomli_w.dumps({'mapping': str(output.resolve())}).strip()}"))


def _controller(config_file: Path | None, port: str | None) -> tuple[str, Path | None]:
    """Its port, and the Mixxx mapping that the config gives it."""
    from monitor.model.config import MidiPort, Role
    from monitor.model.config_file import load_config
    from monitor.ownership.ports import match_port
    from monitor.setup.interview import ask_controller, show_ports

    config = load_config(config_file)
    humans = [one for one in config.midi if one.role is Role.HUMAN]
    if not port and len(humans) == 1:
        port = humans[0].port
    if not port and has_terminal():
        port, _ = ask_controller(show_ports(), ai=None)
    if not port:
        raise InputError("name the controller with --port; `setwatch devices` lists the names")
    wiring = match_port(config, port)
    mapping = wiring.mapping if isinstance(wiring, MidiPort) else None
    return port, _mixxx_behind(Path(mapping)) if mapping else None


def _mixxx_behind(mapping: Path) -> Path | None:
    """A profile may be the very one that is about to be written."""
    from monitor.model.documents import read_toml
    from monitor.ownership.profile import Profile

    if mapping.suffix.lower() != ".toml":
        return mapping
    base = read_toml(mapping, Profile).mixxx if mapping.exists() else None
    return mapping.parent / base if base else None
