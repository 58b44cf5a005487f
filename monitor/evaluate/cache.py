"""A finished run keeps its result beside its journal, so that a thousand runs list quickly."""

import contextlib
from pathlib import Path

import msgspec

from monitor.evaluate.result import Result, compute_result
from monitor.store.format import RESULT
from monitor.store.notes import read_notes
from monitor.store.run import Run, Status


def store_result(folder: Path) -> Result:
    with Run(folder) as run:
        result = compute_result(run)
    if result.run.status is not Status.RUNNING:
        with contextlib.suppress(OSError):  # the journal is the record; this is only a copy
            (folder / RESULT).write_bytes(msgspec.json.encode(result))
    return result


def load_result(folder: Path) -> Result:
    with contextlib.suppress(OSError, msgspec.DecodeError):
        result = msgspec.json.decode((folder / RESULT).read_bytes(), type=Result)
        if result.run.notes == len(read_notes(folder)):
            return result
    return store_result(folder)
