"""Options and steps that several commands share."""

import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from monitor.model.errors import InputError

if TYPE_CHECKING:
    from monitor.model.config import Config
    from monitor.report.gate import Checked

ANALYSING = "Analysing tracks"
GATE_FAILED = 3
COMPILING = "Compiling for this machine. It takes up to half a minute, and only the first time."

ConfigFile = Annotated[Path | None, typer.Option("-c", "--config", help="A TOML config file.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else.")]
Tracks = Annotated[
    list[Path] | None,
    typer.Option(
        metavar="PATH",
        help="The music that may be played: a folder, a playlist or a DJ library. Repeat for more.",
    ),
]
Only = Annotated[str | None, typer.Option(help="Only runs with this label.")]
Require = Annotated[
    list[str] | None,
    typer.Option(
        metavar="RULE", help="Exit 3 unless it holds, such as 'beat_error.p95<=20'. Repeatable."
    ),
]
RunName = Annotated[str, typer.Argument(metavar="RUN", help="A run's folder, its id or `latest`.")]


def find_run_folder(name: str, config_file: Path | None) -> Path:
    from monitor.model.config_file import load_config, runs_folder
    from monitor.store.folders import find_run

    return find_run(name, runs_folder(load_config(config_file)))


def load_live_config(config_file: Path | None) -> "Config":
    """With no taps, channels 1 and 2 are the master.

    Also checks the notification receivers, which is too slow for commands that need none.
    """
    from msgspec.structs import replace

    from monitor.model.config import MasterTap, Taps
    from monitor.model.config_file import load_config
    from monitor.outputs.notify.delivery import check_receivers

    config = load_config(config_file)
    try:
        check_receivers(config.notify)
    except ValueError as error:
        raise InputError(f"{config_file}: {error}") from error
    return config if config.taps.wired else replace(config, taps=Taps(MasterTap((1, 2))))


def print_json(value: object) -> None:
    import msgspec

    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(value)) + b"\n")
    sys.stdout.buffer.flush()


@contextmanager
def progress_bar() -> Iterator[Callable[[str], Callable[[float, float], None] | None]]:
    """Gives a maker of steps. A step shows once it is told how much is done, and of how much."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import Progress

    shared = sys.stdout.isatty()  # so what is printed must go above the bar
    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=shared) as bar:

        def step(name: str) -> Callable[[float, float], None]:
            task = bar.add_task(name, total=None, visible=False)
            return lambda done, total: bar.update(task, completed=done, total=total, visible=True)

        yield step


def enforce(checks: "Iterable[Checked]") -> None:
    """A line for each, on standard error, so that `--json` stays JSON."""
    from monitor.report.gate import RuleStatus

    sys.stdout.flush()
    failed = False
    for checked in checks:
        print(checked, file=sys.stderr)
        failed |= checked.status is not RuleStatus.PASSED
    if failed:
        raise typer.Exit(GATE_FAILED)


def skip_optional_imports(*, draws: bool = False) -> None:
    """structlog loads rich if it can, which slows the start."""
    if not draws:
        sys.modules.setdefault("rich", None)  # type: ignore[arg-type]


def tell_of_compiling() -> None:
    """A first start compiles for so long that it would look like a hang to someone watching."""
    if not sys.stderr.isatty():
        return
    from numba.core import event

    class CompileNotice(event.Listener):  # type: ignore[misc]
        told = False

        def on_start(self, _: object) -> None:
            if not self.told:
                self.told = True
                print(COMPILING, file=sys.stderr, flush=True)

        def on_end(self, _: object) -> None:
            pass

    event.register("numba:compile", CompileNotice())


def stop_on_signals() -> threading.Event:
    """Call this before the slow imports, so that an early signal is a clean stop too."""
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # until there is something to reload
    return stop
