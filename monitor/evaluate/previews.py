"""Small copies of a run's clips, to play inside its report."""

import base64
import io
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import soundfile

from monitor.alerts.facts import AlertKind
from monitor.store.format import Clip

MAX_PREVIEWS = 50
# FLAC of a reduced signal encodes ten times as fast as MP3 or Vorbis, at about twice their size.
MIN_RATE = 16_000
BITS = 12


def previews(folder: Path, clips: list[Clip]) -> dict[str, str]:
    """Data URLs by clip file. Past the limit, each kind keeps its share, and notices go last."""
    seen: dict[str, int] = {}

    def rank(clip: Clip) -> tuple[bool, int]:
        seen[clip.incident] = seen.get(clip.incident, 0) + 1
        return clip.incident == AlertKind.FLAT_TOPS, seen[clip.incident]

    chosen = sorted(clips, key=rank)[:MAX_PREVIEWS]
    with ThreadPoolExecutor() as pool:
        encoded = pool.map(lambda clip: _preview(folder, clip), chosen)
        return {
            clip.file: "data:audio/flac;base64," + base64.b64encode(data).decode()
            for clip, data in zip(chosen, encoded, strict=True)
            if data
        }


def _preview(folder: Path, clip: Clip) -> bytes | None:
    path = folder / clip.file
    if not path.resolve().is_relative_to(folder.resolve()):  # the run may be someone else's
        return None
    try:
        audio, rate = soundfile.read(bytes(path), dtype="float32", always_2d=True)
    except soundfile.SoundFileError:
        return None
    step = max(1, rate // MIN_RATE)
    audio = audio[: len(audio) // step * step]
    sides = [audio[:, 0], audio[:, -1]]
    with np.errstate(all="ignore"):
        if clip.incident != AlertKind.DEAD_CHANNEL:
            sides = [(sides[0] + sides[1]) / 2]
        small = np.stack([sum(side[n::step] for n in range(step)) for side in sides], axis=1) / step
    levels = np.clip(np.nan_to_num(small, copy=False), -1, 1) * (2 ** (BITS - 1) - 1)
    data = io.BytesIO()
    soundfile.write(
        data, levels.round().astype(np.int16) << (16 - BITS), rate // step, format="FLAC"
    )
    return data.getvalue()
