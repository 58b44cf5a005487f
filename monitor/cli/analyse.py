"""`setwatch analyse`: finds tracks' grids, bars, keys and phrases ahead of time."""

import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from monitor.cli.options import ANALYSING, AsJson, ConfigFile, print_json, progress_bar
from monitor.model.errors import InputError, RunError
from monitor.model.words import printable

if TYPE_CHECKING:
    from monitor.model.events import Track
    from monitor.tracks.pool import PoolBuilder

ROW = "{:>7}  {:>10}  {:>9}  {:>4}  {:>7}  {}"
SURE = 0.5


def analyse(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="PATH...",
            help="Tracks, folders, playlists or DJ libraries. Default: the config's tracks.",
        ),
    ] = None,
    config_file: ConfigFile = None,
    jobs: Annotated[
        int | None,
        typer.Option("-j", "--jobs", min=1, max=4096, help="How many at once. Default: all cores."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Find each track's beatgrid, bars, key and phrases. They are kept for `--tracks`."""
    from monitor.model.config_file import load_config
    from monitor.tracks.pool import PoolBuilder

    library = load_config(config_file).library
    if not (paths := paths or [Path(path) for path in library.tracks]):
        raise InputError("give a track, a folder, a playlist or a DJ library to analyse")
    builder = PoolBuilder(paths, [Path(path) for path in library.paths])
    if not (builder.audio or builder.problems):
        raise InputError(f"{paths[0]}: holds no audio files")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the workers end too
    try:
        with progress_bar() as step:
            builder.finish(step(ANALYSING), jobs)
    except KeyboardInterrupt:
        raise RunError("interrupted; the same command carries on from here") from None

    if as_json:
        print_json(_as_json(builder))
    else:
        _print_table(builder)
    for problem in builder.problems:
        print(printable(str(problem)), file=sys.stderr)
    if count := len(builder.problems):
        raise RunError(f"{count} could not be used; {len(builder.tracks)} analysed")


def _as_json(builder: "PoolBuilder") -> list[dict[str, Any]]:
    from monitor.model.schema import valid_text
    from monitor.tracks.merge import FIELDS

    errors = {problem.path: valid_text(problem.cause) for problem in builder.problems}
    rows = []
    for path in dict.fromkeys([*builder.audio, *errors]):
        row = dict.fromkeys(["path", "title", "duration_s", *FIELDS])
        if found := builder.tracks.get(path):
            row |= {name: getattr(found.track, name) for name in ("title", *FIELDS)}
            row |= {"duration_s": round(found.duration_s, 3), "phrases": row["phrases"] or None}
            if (downbeat := found.track.first_downbeat) is not None:
                row["first_downbeat"] = int(downbeat)
        rows.append(row | {"path": valid_text(str(path)), "error": errors.get(path)})
    return rows


def _print_table(builder: "PoolBuilder") -> None:
    found = [builder.tracks[path] for path in builder.audio if path in builder.tracks]
    rows = [ROW.format(*_cells(each.track), printable(Path(each.path).name)) for each in found]
    if rows:
        print(
            ROW.format("BPM", "First beat", "First bar", "Key", "Phrases", "Track"), *rows, sep="\n"
        )
        print("A ? marks a value in doubt, a ~ a tempo that varies, and a - what is unknown.")


def _cells(track: "Track") -> list[str]:
    def cell(text: str | None, confidence: float | None) -> str:
        return (
            f"{text}{'?' if confidence is not None and confidence < SURE else ''}" if text else "-"
        )

    tempo = start = bar = None
    if beats_s := track.beats_s:
        tempo = f"~{60 * (len(beats_s) - 1) / (beats_s[-1] - beats_s[0]):.1f}"
        start = f"{beats_s[0]:.3f} s"
    elif track.bpm:
        tempo = f"{track.bpm:.2f}"
        start = None if track.first_beat_s is None else f"{track.first_beat_s:.3f} s"
    if track.first_downbeat is not None:
        bar = f"beat {track.first_downbeat:g}"
    sure_phrases = sum(phrase.confidence >= SURE for phrase in track.phrases)
    return [
        cell(tempo, track.grid_confidence),
        cell(start, track.grid_confidence),
        cell(bar, track.downbeat_confidence),
        cell(track.key, track.key_confidence),
        str(sure_phrases or "-"),
    ]
