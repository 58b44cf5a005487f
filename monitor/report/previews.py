"""Small copies of a run's audio, for a page to hold. They are encoded while the page is drawn."""

import base64
import io
from concurrent.futures import Executor, Future
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
from markupsafe import Markup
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
HEARD_IN_STEREO = (AlertKind.DEAD_CHANNEL, AlertKind.OUT_OF_PHASE)


class Preview(NamedTuple):
    """Some audio, with the place in it of what it is about."""

    url: Future[Markup]
    length_s: float
    from_s: float
    until_s: float


class Previews:
    def __init__(self, folder: Path, encoder: Executor) -> None:
        self._folder, self._encoder = folder, encoder

    def of_clip(self, clip: Clip, length_s: float) -> Preview | None:
        found, stereo = read_clip(self._folder, clip), clip.incident in HEARD_IN_STEREO
        return found and self._of(*found, clip.at_s - clip.start_s, length_s, stereo=stereo)

    def of_recording(self, run: Run, start_s: float, length_s: float) -> Preview | None:
        first_s = max(start_s - EXCERPT_MARGIN_S, 0)
        last_s = min(start_s + length_s + EXCERPT_MARGIN_S, first_s + MAX_EXCERPT_S)
        if (audio := recorded_master(run, first_s, last_s)) is None:
            return None
        return self._of(audio, run.layout.rate, start_s - first_s, length_s)

    def _of(
        self, audio: Block, rate: int, from_s: float, length_s: float, *, stereo: bool = False
    ) -> Preview | None:
        step = max(1, rate // MIN_RATE)
        audio = audio[: len(audio) // step * step]
        if not len(audio):
            return None
        url = self._encoder.submit(_url, _reduced(audio, step, stereo), rate // step)
        whole_s = len(audio) / rate
        return Preview(url, whole_s, max(from_s, 0), min(from_s + length_s, whole_s))


def _reduced(audio: Block, step: int, stereo: bool) -> NDArray[np.int16]:
    sides = [audio[:, 0], audio[:, -1]]
    with np.errstate(all="ignore"):
        sides = sides if stereo else [(sides[0] + sides[1]) / 2]
        small = np.stack([sum(side[n::step] for n in range(step)) for side in sides], axis=1) / step
    small[np.isnan(small)] = 0
    levels = small.clip(-1, 1, out=small) * (2 ** (BITS - 1) - 1)
    return np.asarray(levels.round().astype(np.int16) << (16 - BITS))


def _url(samples: NDArray[np.int16], rate: int) -> Markup:
    data = io.BytesIO()
    soundfile.write(data, samples, rate, format="FLAC", compression_level=0)
    return Markup("data:audio/flac;base64," + base64.b64encode(data.getvalue()).decode())
