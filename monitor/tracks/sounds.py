"""How a track's sound changes from beat to beat, which is what shows its bars and phrases."""

from typing import NamedTuple

import numpy as np

from monitor.decks.estimated.history import PITCH_RATE, POWER_RATE, Floats, History
from monitor.decks.estimated.onsets import cut
from monitor.tracks.beatgrid import Beatgrid

_WINDOW = np.hanning(1024).astype(np.float32)
_FRAME_MS = 1000 * len(_WINDOW) / PITCH_RATE
_NOTES = np.arange(33, 93)  # MIDI: five octaves from 55 Hz
_BASS_NOTES = 24
_FLOOR = 0.01  # of a band's usual power


class Sounds(NamedTuple):
    """Ways to describe each beat. Each has a row for every beat."""

    levels: Floats
    rhythm: Floats
    notes: Floats
    bass: Floats
    chords: Floats


def _note_filters() -> Floats:
    bins = np.arange(len(_WINDOW) // 2 + 1)
    centres = 440 * 2 ** ((_NOTES - 69) / 12) * len(_WINDOW) / PITCH_RATE
    widths = np.maximum(1, centres * (2 ** (1 / 12) - 1))
    return np.asarray(np.maximum(0, 1 - np.abs(bins[:, None] - centres) / widths), np.float32)


_NOTE_FILTERS = _note_filters()


def beat_sounds(history: History, grid: Beatgrid) -> Sounds:
    count = len(grid.cues)
    edges = grid.beats_ms[: count + 1]
    power = cut(history.power(0, history.seconds * POWER_RATE), edges, 4)
    power /= np.quantile(power.mean(axis=2), 0.75, axis=0)[:, None] + 1e-12
    starts = edges[:-1, None] + np.diff(edges)[:, None] * [0.25, 0.5, 0.75] - _FRAME_MS / 2
    spectra = history.spectra(np.maximum(0, starts.ravel()), _WINDOW)
    notes = np.sqrt((spectra @ _NOTE_FILTERS).reshape(count, -1, len(_NOTES)).mean(axis=1))
    notes /= notes.mean() + 1e-12
    padded = np.pad(notes, ((0, 0), (1, 1)), "edge")
    peaks = np.maximum(0, notes - (padded[:, 2:] + padded[:, :-2]) / 2)
    bass, chords = (
        part.reshape(count, -1, 12).sum(axis=1) for part in np.hsplit(peaks, [_BASS_NOTES])
    )
    return Sounds(
        levels=np.log(power.mean(axis=2) + _FLOOR),
        rhythm=(power**0.25).reshape(count, -1),
        notes=notes,
        bass=bass,
        chords=chords,
    )


def novelty(sound: Floats, span: int) -> Floats:
    """At each row, how far the mean of the next `span` rows is from that of the last.

    It is in standard deviations, and 0 where either span would run over an end.
    """
    if len(sound) < 2 * span:
        return np.zeros(len(sound), np.float32)
    return np.pad(standard(np.linalg.norm(turns(sound, span), axis=1)), (span, span - 1))


def turns(values: Floats, span: int) -> Floats:
    """The sum of the next `span` rows less that of the last, wherever both fit."""
    sums = np.cumsum(np.insert(values, 0, 0, axis=0), axis=0, dtype=np.float64)
    return np.asarray(sums[2 * span :] - 2 * sums[span:-span] + sums[: -2 * span], np.float32)


def standard(values: Floats) -> Floats:
    """In standard deviations from the mean, along the first axis."""
    return np.asarray((values - values.mean(axis=0)) / (values.std(axis=0) + 1e-6), np.float32)
