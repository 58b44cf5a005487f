"""`setwatch run`: the daemon."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from monitor.cli.options import (
    ConfigFile,
    load_live_config,
    skip_optional_imports,
    stop_on_signals,
    tell_of_compiling,
)
from monitor.errors import InputError


def run(
    config_file: ConfigFile = None,
    device: Annotated[
        str | None,
        typer.Option(help="Part of the sound card's name. With no config, 1 and 2 are the master."),
    ] = None,
) -> None:
    """Monitor a live set. SIGINT or SIGTERM ends the run; SIGHUP reloads the thresholds."""
    stop = stop_on_signals()
    skip_optional_imports()

    from msgspec.structs import replace

    from monitor.config import Config
    from monitor.serve.log import configure_log

    def read_config() -> Config:
        config = load_live_config(config_file)
        if device:
            config = replace(config, audio=replace(config.audio, device=device))
        if not config.audio.device:
            raise InputError(
                "no sound card is named: give --device NAME, or -c CONFIG with `device` under "
                "[audio]; `setwatch devices` lists the names"
            )
        return config

    config = read_config()
    configure_log()
    tell_of_compiling()

    from monitor.store.format import Mode
    from monitor.wiring.live.daemon import Daemon
    from monitor.wiring.live.hardware import LiveSource

    base = config_file.resolve().parent if config_file else Path.cwd()
    with ExitStack() as held:
        Daemon(config, read_config, base, Mode.LIVE, held).watch(lambda: LiveSource(config), stop)
