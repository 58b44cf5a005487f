"""`setwatch replay`: scores a file or a stored run."""

import gc
import sys
from pathlib import Path
from typing import Annotated

import typer

from monitor.cli.options import (
    ANALYSING,
    AsJson,
    ConfigFile,
    Require,
    Tracks,
    enforce,
    print_json,
    progress_bar,
    skip_optional_imports,
    tell_of_compiling,
)
from monitor.model.errors import InputError

YOUNG_OBJECTS = 500_000  # more than the imports make: those last, so to scan them is a waste


def replay(
    sources: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="SOURCE...",
            help="A recording, its parts, or - for a pipe. Or a run: folder, id or `latest`.",
        ),
    ] = None,
    config_file: ConfigFile = None,
    tracks: Tracks = None,
    events: Annotated[
        Path | None, typer.Option(help="The file's events, one JSON object a line.")
    ] = None,
    tap: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=FILE", help="One file per tap, such as deck1=a.wav."),
    ] = None,
    fader: Annotated[
        str | None,
        typer.Option(metavar="pre|post", help="Where the --tap decks sit, if no config says."),
    ] = None,
    label: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="Label the run, such as system=v2 or seed=3."),
    ] = None,
    block_frames: Annotated[
        int | None,
        typer.Option(min=1, max=1 << 22, help="Frames per block. It never changes the result."),
    ] = None,
    require: Require = None,
    as_json: AsJson = False,
) -> None:
    """Score a recording, or a stored run again. The result is stored as a new run."""
    gc.set_threshold(YOUNG_OBJECTS)
    skip_optional_imports(draws=sys.stderr.isatty())

    from drivers.memory import keep_heap
    from monitor.model.config_file import load_changes, runs_folder, with_labels, with_tracks
    from monitor.outputs.log import configure_log
    from monitor.report.gate import parse_rule
    from monitor.store.folders import check_runs_folder, find_run

    rules = [parse_rule(text) for text in require or ()]
    changes = load_changes(config_file)
    config = changes.config
    labels = _pairs("--label", label)
    sources = sources or []
    parts = [Path(source) for source in sources]
    files: dict[str, Path | list[Path]] = {
        name: Path(path) for name, path in _pairs("--tap", tap).items()
    }
    configure_log()
    keep_heap()
    tell_of_compiling()
    with progress_bar() as step:
        on_analysis, on_progress = step(ANALYSING), step("Replaying")
        if len(sources) == 1 and not files and _is_run(sources[0]):
            if events:
                raise InputError("a stored run has its own events; leave out --events")
            from monitor.runtime.rescore import replay_run

            result = replay_run(
                find_run(sources[0], runs_folder(config)),
                changes,
                labels,
                tracks=tracks or (),
                block_frames=block_frames,
                on_progress=on_progress,
                on_analysis=on_analysis,
            )
        elif parts or files:
            from monitor.runtime.replay import replay_files

            check_runs_folder(runs_folder(config))
            if parts and files:
                if "master" in files:
                    raise InputError("the master is given twice; leave out SOURCE or --tap master")
                files["master"] = parts
            result = replay_files(
                files or parts,
                with_tracks(with_labels(config, labels), tracks or ()),
                events,
                fader=fader,
                block_frames=block_frames,
                on_progress=on_progress,
                on_analysis=on_analysis,
            )
        else:
            raise InputError("give an audio file or a run to replay")
    if as_json:
        print_json(result)
    else:
        from monitor.report.text import print_result

        print_result(result)
    enforce(rule.check(result) for rule in rules)


def _is_run(source: str) -> bool:
    """Whatever is not a file and does not look like one is taken for a run."""
    path = Path(source)
    return source != "-" and (path.is_dir() or not (path.exists() or path.suffix))


def _pairs(option: str, texts: list[str] | None) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for text in texts or ():
        name, equals, value = text.partition("=")
        if not equals or name.lower() in pairs:
            raise InputError(f"{option} {text}: give each name once, as NAME=VALUE")
        pairs[name.lower()] = value
    return pairs
