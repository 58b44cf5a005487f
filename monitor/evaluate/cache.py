"""A finished run keeps its result beside its journal, so that a thousand runs list quickly."""

import contextlib
from functools import cache
from importlib.metadata import version
from pathlib import Path

import msgspec
from blake3 import blake3

from monitor.evaluate.result import Result, compute_result
from monitor.facts import ANALYSIS
from monitor.store.format import RESULT
from monitor.store.notes import read_notes
from monitor.store.run import Run, Status

CHECKSUM = "result.checksum"
"""Of the stored result and of the version that wrote it, which alone may reuse it."""


def store_result(folder: Path) -> Result:
    with Run(folder) as run:
        result = compute_result(run)
    if result.run.status is not Status.RUNNING:
        with contextlib.suppress(OSError):  # the journal is the record; this is only a copy
            data = msgspec.json.encode(result)
            (folder / RESULT).write_bytes(data)
            (folder / CHECKSUM).write_bytes(_checksum(data))
    return result


def load_result(folder: Path) -> Result:
    with contextlib.suppress(OSError, msgspec.DecodeError):
        data = (folder / RESULT).read_bytes()
        if (folder / CHECKSUM).read_bytes() == _checksum(data):
            result = msgspec.json.decode(data, type=Result)
            if result.run.notes == len(read_notes(folder)):
                return result
    return store_result(folder)


def _checksum(data: bytes) -> bytes:
    return blake3(msgspec.json.encode([_version(), ANALYSIS]) + data).hexdigest().encode()


@cache
def _version() -> str:
    return version("setwatch")
