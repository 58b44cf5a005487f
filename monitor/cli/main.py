"""The `setwatch` command."""

import atexit
import errno
import gc
import os
import sys
from collections.abc import Callable
from typing import Annotated, NoReturn

import typer

from monitor.cli.analyse import analyse
from monitor.cli.experiment import batch, compare, listen, simulate
from monitor.cli.live import demo, keys, link, run, tail
from monitor.cli.replay import replay
from monitor.cli.runs import note, prune, report, runs
from monitor.cli.setup import check, devices, init, learn
from monitor.model.errors import InputError, RunError

YOUNG_OBJECTS = 50_000

COMMANDS: list[Callable[..., None]] = [
    demo,
    run,
    tail,
    devices,
    init,
    check,
    learn,
    runs,
    report,
    note,
    prune,
    replay,
    analyse,
    simulate,
    batch,
    compare,
    listen,
    keys,
    link,
]

app = typer.Typer(
    help="Watches a live DJ set played by an AI: takeovers, clipping, silence and transitions.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they print local variables, which may hold secrets
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in COMMANDS:
    app.command()(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"setwatch {version('setwatch')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    # BLAS would start a thread per core and keep them spinning, for matrices too small to gain.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Importing numba makes a great many lasting objects, which the collector would scan many
    # times over, and once more at exit.
    gc.set_threshold(YOUNG_OBJECTS)
    atexit.register(gc.freeze)
    try:
        app(prog_name="setwatch")
    except InputError as error:
        _fail(2, str(error))
    except RunError as error:
        _fail(1, str(error))
    except UnicodeEncodeError as error:
        if error.encoding != "utf-8":
            _fail(2, f"this terminal's {error.encoding} cannot show the text; set PYTHONUTF8=1")
        _fail(2, f"the name {error.object[:200]!r} is not valid UTF-8; rename it")
    except OSError as error:
        if error.filename:
            _fail(2, f"{error.filename}: cannot be used: {error.strerror}")
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        _fail(1, f"cannot write the output: {error.strerror}")
    except RuntimeError as error:
        if not str(error).startswith("cannot cache function"):  # numba's words
            raise
        _fail(2, "set NUMBA_CACHE_DIR to a folder that you can write to")


def _fail(status: int, message: str) -> NoReturn:
    print(f"setwatch: {message}", file=sys.stderr)
    sys.exit(status)
