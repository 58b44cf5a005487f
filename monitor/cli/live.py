"""The commands around the daemon: `run`, `demo`, `tail`, `keys` and `link`."""

import contextlib
import math
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from monitor.cli.options import (
    ConfigFile,
    Tracks,
    load_live_config,
    skip_optional_imports,
    stop_on_signals,
    tell_of_compiling,
)
from monitor.model.errors import InputError


def run(
    config_file: ConfigFile = None,
    device: Annotated[
        str | None,
        typer.Option(help="Part of the sound card's name. With no config, 1 and 2 are the master."),
    ] = None,
    url: Annotated[
        str | None, typer.Option(help="An Icecast, HTTP or HLS stream, in place of a sound card.")
    ] = None,
    tracks: Tracks = None,
) -> None:
    """Monitor a live set. SIGINT or SIGTERM ends the run; SIGHUP reloads the thresholds."""
    stop = stop_on_signals()
    skip_optional_imports()

    from msgspec.structs import replace

    from monitor.model.config import AudioConfig, Config
    from monitor.model.config_file import with_tracks
    from monitor.outputs.log import configure_log

    if device and url:
        raise InputError("give --device or --url, not both")
    try:
        stream = None if url is None else AudioConfig(url=url)
    except ValueError as error:
        raise InputError(f"--url: {error}") from None

    def read_config() -> Config:
        config = with_tracks(load_live_config(config_file), tracks or ())
        if stream:
            config = replace(config, audio=stream)
        elif device:
            config = replace(config, audio=replace(config.audio, device=device, url=None))
        if not (config.audio.device or config.audio.url):
            raise InputError(
                "no sound card is named: give --device NAME, --url URL, or -c CONFIG with "
                "`device` under [audio]; `setwatch devices` lists the names"
            )
        return config

    config = read_config()
    configure_log()
    tell_of_compiling()

    from monitor.runtime.daemon import Daemon
    from monitor.sources.live import LiveSource
    from monitor.store.format import Mode

    base = config_file.resolve().parent if config_file else Path.cwd()
    with ExitStack() as held:
        daemon = Daemon(config, read_config, base, Mode.LIVE, held)
        daemon.watch(lambda: LiveSource(config, daemon), stop)


def demo(
    config_file: ConfigFile = None,
    seed: Annotated[int, typer.Option(min=0, help="Chooses the tracks and the timing.")] = 0,
    seconds: Annotated[float | None, typer.Option(min=0, help="Stop after this long.")] = None,
) -> None:
    """Monitor a simulated set in real time. Needs no hardware and no config.

    A config can change the addresses, the thresholds, the notifications and the storage.
    """
    if seconds is not None and math.isnan(seconds):
        raise InputError("--seconds is nan; give a number")
    stop = stop_on_signals()
    skip_optional_imports()

    from msgspec.structs import replace

    from monitor.model.config import Config
    from monitor.outputs.log import configure_log
    from monitor.report.result import load_result
    from monitor.report.text import print_result
    from monitor.runtime.daemon import Daemon
    from monitor.simulate.plan import Scenario
    from monitor.simulate.set import SimulatedSet
    from monitor.sources.simulator import PacedSource
    from monitor.store.format import Mode

    simulated = SimulatedSet(Scenario(seed=seed))

    def read_config() -> Config:
        booth = simulated.config
        given = load_live_config(config_file)
        return replace(given, audio=booth.audio, taps=booth.taps, midi=booth.midi)

    config = read_config()
    configure_log()
    tell_of_compiling()
    with ExitStack() as held:
        daemon = Daemon(config, read_config, Path.cwd(), Mode.DEMO, held)
        limit_s = math.inf if seconds is None else seconds
        folder = daemon.watch(lambda: PacedSource(simulated), stop, limit_s)
    if folder:
        print_result(load_result(folder))


def tail(
    config_file: ConfigFile = None,
    connect: Annotated[
        str | None, typer.Option(help="The daemon's zmq.publish address, in place of a config.")
    ] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print each message as a line of JSON.")
    ] = False,
) -> None:
    """Watch a running daemon in the terminal."""
    from monitor.model.config_file import load_config
    from monitor.outputs.tail import print_json_lines, print_lines, show_live, subscribe

    config = load_config(config_file)
    address = connect or config.zmq.publish
    messages = subscribe(address, config.zmq)
    with contextlib.suppress(KeyboardInterrupt):
        if as_json:
            print_json_lines(messages)
        elif sys.stdout.isatty():
            show_live(messages, address)
        else:
            print_lines(messages, address)


def keys(config_file: ConfigFile = None) -> None:
    """Make a token and CURVE keys, for listening beyond loopback.

    With a config, those that it lacks are added to it. With none, they are only printed.
    """
    from monitor.setup.keys import add_secrets, show_secrets

    print(add_secrets(config_file) if config_file else show_secrets())


def link(config_file: ConfigFile = None) -> None:
    """Print the booth page's address for a phone, with its token."""
    from monitor.model.config_file import load_config
    from monitor.outputs.web.server import page_links

    links, obstacle = page_links(load_config(config_file).http)
    if obstacle:
        print(f"This link works on this machine only. For a phone, {obstacle}.", file=sys.stderr)
    print(*links, sep="\n")
