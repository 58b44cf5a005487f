"""A result's transitions, takeovers and alerts as CSV."""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from monitor.model.documents import writing
from monitor.model.mix import Transition
from monitor.model.words import printable
from monitor.ownership.summary import Takeover
from monitor.report.result import Incident, Result, local_time

FORMULA_SIGNS = ("=", "+", "-", "@")


def write_csv(result: Result, folder: Path) -> list[Path]:
    tables: dict[str, tuple[type[msgspec.Struct], Sequence[Any]]] = {
        "transitions": (Transition, result.transitions),
        "takeovers": (Takeover, result.takeovers),
        "alerts": (Incident, result.alerts),
    }
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        return [_write(folder / f"{name}.csv", result, *table) for name, table in tables.items()]


def _write(path: Path, result: Result, kind: type[msgspec.Struct], rows: Sequence[Any]) -> Path:
    fields = kind.__struct_encode_fields__
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["run_id", "local_time", *fields])
        for row in rows:
            local, plain = local_time(result.run.clock, row.start_s), msgspec.to_builtins(row)
            stamp = local.isoformat(timespec="seconds") if local else ""
            writer.writerow([result.run_id, stamp, *(_cell(plain[name]) for name in fields)])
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
