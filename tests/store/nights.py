"""Runs that a test feeds and commits by hand."""

import resource
from contextlib import contextmanager
from pathlib import Path

import msgspec
import numpy as np

from monitor.model.config import Config
from monitor.report.result import store_result
from monitor.runtime.lookups import Lookups
from monitor.runtime.loop import Loop
from monitor.store.format import Mode, Origin
from monitor.store.writer import RunWriter

RATE = 8000


def start_run(folder, rate=RATE, decks=0, **storage):
    taps = {"master": {"channels": [1, 2]}} | {
        f"deck{n}": {"channels": [2 * n + 1, 2 * n + 2], "fader": "post"}
        for n in range(1, decks + 1)
    }
    tables = {
        "taps": taps,
        "ownership": {"self_reported": True},
        "storage": {"dir": str(folder), "min_free_gb": 0, **storage},
    }
    return begin(msgspec.convert(tables, Config), rate, record=True)


def begin(config, rate, record=False):
    loop = Loop(Lookups(config, Path()))
    loop.begin(RunWriter(config, rate, Origin(Mode.LIVE), record=record))
    return loop


def end(loop):
    loop.writer.end()
    return store_result(loop.writer.folder)


def noise(frames, channels=2, seed=0):
    return np.random.default_rng(seed).random((frames, channels), np.float32) - np.float32(0.5)


@contextmanager
def files_limited_to(size):
    """A write past this size is cut short and then refused, as on a disk that fills."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
