"""Sessions that a test feeds and commits by hand."""

import resource
from contextlib import contextmanager

import msgspec
import numpy as np

from monitor.model.config import Config
from monitor.model.inputs import Start
from monitor.runtime.session import Session
from monitor.store.format import Mode, Origin

RATE = 8000


def start_session(folder, rate=RATE, decks=0, **storage):
    taps = {"master": {"channels": [1, 2]}} | {
        f"deck{n}": {"channels": [2 * n + 1, 2 * n + 2], "fader": "post"}
        for n in range(1, decks + 1)
    }
    tables = {
        "taps": taps,
        "ownership": {"self_reported": True},
        "storage": {"dir": str(folder), "min_free_gb": 0, **storage},
    }
    session = Session(msgspec.convert(tables, Config), rate, Origin(Mode.LIVE), record=True)
    session.apply(Start())
    return session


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
