"""A result's tables as CSV, and its track list as a cue sheet."""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from monitor.model.documents import writing
from monitor.model.errors import InputError
from monitor.model.mix import Transition
from monitor.model.words import printable
from monitor.ownership.summary import Takeover
from monitor.report.nights import run_id_at, spans_of
from monitor.report.result import Incident, Result, TracklistEntry, local_time
from monitor.store.format import RECORDING
from monitor.store.source_files import EVENTS, recordings_of

FORMULA_SIGNS = ("=", "+", "-", "@")
CUE_FRAMES_PER_S = 75
CUE_TYPES = {".mp3": "MP3", ".aif": "AIFF", ".aiff": "AIFF"}


def write_csv(result: Result, folder: Path) -> list[Path]:
    tables: dict[str, tuple[type[msgspec.Struct], Sequence[Any]]] = {
        "transitions": (Transition, result.transitions),
        "takeovers": (Takeover, result.takeovers),
        "alerts": (Incident, result.alerts),
    }
    if result.tracklist:
        tables["tracklist"] = (TracklistEntry, result.tracklist)
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        return [_write(folder / f"{name}.csv", result, *table) for name, table in tables.items()]


def write_cue_sheet(result: Result, path: Path) -> None:
    if not result.tracklist:
        raise InputError("there is no track list for a cue sheet; score the mix with --tracks")
    files = {f.role: Path(f.path) for f in result.run.origin.files if f.role != EVENTS}
    parts = next(iter(recordings_of(files)), [Path(RECORDING)])
    if len(parts) > 1 or len(spans_of(result)) > 1:
        raise InputError(
            "a cue sheet counts time in one file, and this covers several files or runs; "
            "--csv writes the track list"
        )
    [audio] = parts
    lines = [f"FILE {_quoted(audio.name)} {CUE_TYPES.get(audio.suffix.lower(), 'WAVE')}"]
    for number, play in enumerate(result.tracklist, 1):
        seconds, frames = divmod(round(max(play.start_s, 0) * CUE_FRAMES_PER_S), CUE_FRAMES_PER_S)
        lines += [
            f"  TRACK {number:02d} AUDIO",
            f"    TITLE {_quoted(play.title or Path(play.path or 'Unknown').stem)}",
            f"    INDEX 01 {seconds // 60:02d}:{seconds % 60:02d}:{frames:02d}",
        ]
    with writing(path):
        path.write_text("\n".join([*lines, ""]), encoding="utf-8")


def _quoted(text: str) -> str:
    """A cue sheet has no way to escape a quotation mark."""
    return '"' + printable(text).replace('"', "'") + '"'


def _write(path: Path, result: Result, kind: type[msgspec.Struct], rows: Sequence[Any]) -> Path:
    fields = kind.__struct_encode_fields__
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["run_id", "local_time", *fields])
        for row in rows:
            local, plain = local_time(result.run.clock, row.start_s), msgspec.to_builtins(row)
            stamp = local.isoformat(timespec="seconds") if local else ""
            cells = (_cell(plain[name]) for name in fields)
            writer.writerow([run_id_at(result, row.start_s), stamp, *cells])
    return path


def _cell(value: Any) -> Any:
    """Unknown is an empty cell. Text never starts as a spreadsheet's formula would."""
    if isinstance(value, list | tuple) and all(isinstance(item, str) for item in value):
        value = "; ".join(value)
    if isinstance(value, list | tuple | dict):
        value = msgspec.json.encode(value).decode()
    if not isinstance(value, str):
        return value
    return "'" * value.lstrip().startswith(FORMULA_SIGNS) + printable(value)
