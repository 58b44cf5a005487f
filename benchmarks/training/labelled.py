"""The tracks that bars and phrases are fitted to."""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed

from benchmarks.analysis import Truth, read_truth
from drivers.audiofile import read_whole
from monitor.tracks.analysis import history_of
from monitor.tracks.beatgrid import find_beatgrid
from monitor.tracks.sounds import Sounds, beat_sounds

SKIPPED_BEATS = 5  # or it would learn that a track starts on a bar line
LEAST_BEATS = 32


def examples_and_file(description: str, example: Callable) -> tuple[list, Path]:
    """From the command line. `example` takes a track's cues and sounds, and a beat among them that
    starts a bar and a phrase, which may be negative."""
    parser = argparse.ArgumentParser(description=description.splitlines()[0])
    parser.add_argument("weights", type=Path)
    parser.add_argument("music", type=Path, nargs="+", help="folders of tracks with a tracks.csv")
    options = parser.parse_args()
    tracks = [t for folder in options.music for t in read_truth(folder) if t.downbeat is not None]
    examples = Parallel(n_jobs=-1)(delayed(_labelled)(truth, example) for truth in tracks)
    return [each for each in examples if each], options.weights


def _labelled(truth: Truth, example: Callable):
    history = history_of(*read_whole(truth.path))
    grid = find_beatgrid(history, history.length_s)
    if not grid or not grid.bpm or len(grid.cues) < SKIPPED_BEATS + LEAST_BEATS:
        return None
    if np.quantile(np.abs(truth.late_ms(grid.beats_ms / 1000)), 0.95) > 30:
        return None
    sounds = Sounds(*(sound[SKIPPED_BEATS:] for sound in beat_sounds(history, grid)))
    first = round(truth.beats(grid.beats_ms[SKIPPED_BEATS] / 1000))
    return example(grid.cues[SKIPPED_BEATS:], sounds, truth.downbeat - first)
