"""Small copies of a run's audio, for a page to hold. They are encoded while the page is drawn."""

import base64
import io
from concurrent.futures import Executor, Future
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
from numpy.typing import NDArray

from monitor.model.alerts import AlertKind
from monitor.model.taps import Block
from monitor.store.audio import read_clip, recorded_master
from monitor.store.format import Clip
from monitor.store.run import Run

EXCERPT_MARGIN_S = 4.0
MAX_EXCERPT_S = 70.0
# FLAC of a reduced signal encodes ten times as fast as MP3 or Vorbis, at about twice their size.
MIN_RATE = 16_000
BITS = 12
TOP = 2 ** (BITS - 1) - 1
PLAYED_IN_STEREO = (AlertKind.DEAD_CHANNEL, AlertKind.OUT_OF_PHASE)


class Excerpt(NamedTuple):
    flac_base64: bytes
    length_s: float
    from_s: float
    until_s: float
    """Where in it the incident or the transition lies."""


PendingExcerpt = Future[Excerpt | None]


class Excerpts:
    def __init__(self, folder: Path, threads: Executor) -> None:
        self._folder, self._threads = folder, threads

    def of_clip(self, clip: Clip, length_s: float) -> PendingExcerpt:
        def make() -> Excerpt | None:
            if not (found := read_clip(self._folder, clip)):
                return None
            reduced = _reduced(*found, stereo=clip.incident in PLAYED_IN_STEREO)
            return _encoded(*reduced, clip.at_s - clip.start_s, length_s)

        return self._threads.submit(make)

    def of_recording(self, run: Run, start_s: float, length_s: float) -> PendingExcerpt | None:
        """A recording is read in order, and so by the caller's thread."""
        first_s = max(start_s - EXCERPT_MARGIN_S, 0)
        last_s = min(start_s + length_s + EXCERPT_MARGIN_S, first_s + MAX_EXCERPT_S)
        if (audio := recorded_master(run, first_s, last_s)) is None:
            return None
        reduced = _reduced(audio, run.layout.rate, stereo=False)
        return self._threads.submit(_encoded, *reduced, start_s - first_s, length_s)


def _reduced(audio: Block, rate: int, *, stereo: bool) -> tuple[NDArray[np.int16], int]:
    """With fewer bits and a lower rate, which it returns too."""
    step = max(1, rate // MIN_RATE)
    audio = audio[: len(audio) // step * step]
    sides = [audio[:, 0], audio[:, -1]]
    outputs = [[side] for side in sides] if stereo else [sides]
    levels = np.zeros((len(outputs), len(audio) // step), np.float32)
    with np.errstate(all="ignore"):
        for total, inputs in zip(levels, outputs, strict=True):
            for side in inputs:
                for offset in range(step):
                    total += side[offset::step]
            total *= TOP / step / len(inputs)
    levels[np.isnan(levels)] = 0
    samples = np.rint(levels.clip(-TOP, TOP, out=levels), out=levels).astype(np.int16)
    samples <<= 16 - BITS
    return samples.T, rate // step


def _encoded(
    samples: NDArray[np.int16], rate: int, from_s: float, length_s: float
) -> Excerpt | None:
    if not len(samples):
        return None
    file = io.BytesIO()
    soundfile.write(file, samples, rate, format="FLAC", compression_level=0)
    flac = base64.b64encode(file.getbuffer())
    whole_s = len(samples) / rate
    return Excerpt(flac, whole_s, max(from_s, 0), min(from_s + length_s, whole_s))
