"""`setwatch demo`: monitors a simulated set."""

import math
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

    from monitor.config import Config
    from monitor.evaluate.cache import load_result
    from monitor.evaluate.terminal import print_result
    from monitor.serve.log import configure_log
    from monitor.simulate.scenario import Scenario
    from monitor.simulate.set import SimulatedSet
    from monitor.store.format import Mode
    from monitor.wiring.live.daemon import Daemon
    from monitor.wiring.live.paced import PacedSource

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
