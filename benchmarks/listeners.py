"""What aubio and Essentia make of the same deck audio."""

import subprocess
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.sets import RATE
from monitor.decks.keys import Key, parse_key

_KEY_EXTRACTOR = """
import sys, essentia.standard as es
for path in sys.argv[1:]:
    print(*es.KeyExtractor()(es.MonoLoader(filename=path)())[:2])
"""


def aubio(
    decks: list[np.ndarray], start_s: float, end_s: float, folder: Path
) -> tuple[float | None, list[float | None]]:
    """The beat error in ms and both tempos, from `aubiotrack`'s beats in the overlap."""
    beats = [
        np.array(_run("aubiotrack", "-i", path).split(), float) for path in _save(decks, folder)
    ]
    outgoing, incoming = (times[(times >= start_s) & (times <= end_s)] for times in beats)
    if min(len(outgoing), len(incoming)) < 4:
        return None, [None, None]
    nearest = np.abs(outgoing[:, None] - incoming).min(axis=1)
    return float(np.median(nearest)) * 1000, [_bpm(outgoing), _bpm(incoming)]


def _bpm(beats: np.ndarray) -> float:
    """The slope of a line through the beats, allowing for any that were missed."""
    intervals = np.diff(beats)
    counts = np.cumsum(np.round(intervals / np.median(intervals)))
    return float(60 / np.polyfit([0, *counts], beats, 1)[0])


def essentia(python: Path, passages: list[np.ndarray], folder: Path) -> list[Key | None]:
    names = _run(python, "-c", _KEY_EXTRACTOR, *_save(passages, folder))
    return [parse_key(name) for name in names.splitlines()]


def _save(sounds: list[np.ndarray], folder: Path) -> list[Path]:
    paths = [folder / f"{index}.wav" for index in range(len(sounds))]
    for path, sound in zip(paths, sounds, strict=True):
        soundfile.write(path, sound.mean(axis=1), RATE, "FLOAT")
    return paths


def _run(*command: str | Path) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout
