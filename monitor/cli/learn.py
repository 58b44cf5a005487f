"""`setwatch learn`: writes a controller's profile, by asking for each control in turn."""

from pathlib import Path
from typing import Annotated

import typer

from monitor.cli.interview.dialogue import Force, claim_file, has_terminal, interruptible, say
from monitor.cli.options import ConfigFile
from monitor.errors import InputError
from monitor.words import printable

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
    """Write a controller's profile: measure its idle chatter, then name each control."""
    if not MIN_IDLE_S <= seconds <= MAX_IDLE_S:
        raise InputError(f"--seconds is {seconds:g}; give from {MIN_IDLE_S:g} to {MAX_IDLE_S:g}")

    import tomli_w

    from monitor.cli.interview.lesson import give_lesson
    from monitor.control.controls import ControlMap
    from monitor.mappings.load import write_profile
    from monitor.mappings.mixxx import read_mixxx

    with interruptible():
        output, force = claim_file(output, force)
        if output.suffix.lower() != ".toml":
            raise InputError(f"{output}: a profile's name must end in .toml")
        port, mapping = _controller(config_file, port)
        mixxx = mixxx or mapping
        controls = give_lesson(port, decks, seconds, read_mixxx(mixxx) if mixxx else ControlMap())
    if output.exists() and not force:
        output, _ = claim_file(output, force)  # it has appeared meanwhile
    write_profile(output.resolve(), controls, port, mixxx and mixxx.resolve())
    say(f"Wrote {output}. In the config, put this under the controller's [[midi]]:")
    print(printable(f"  {tomli_w.dumps({'mapping': str(output.resolve())}).strip()}"))


def _controller(config_file: Path | None, port: str | None) -> tuple[str, Path | None]:
    """Its port, and the Mixxx mapping that the config gives it."""
    from monitor.cli.interview.midi import ask_controller, show_ports
    from monitor.config.control import MidiPort, Role
    from monitor.config.load import load_config
    from monitor.control.ports import match_port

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
    from monitor.documents import read_toml
    from monitor.mappings.profile import Profile

    if mapping.suffix.lower() != ".toml":
        return mapping
    base = read_toml(mapping, Profile).mixxx if mapping.exists() else None
    return mapping.parent / base if base else None
