"""Passages for the beat network to learn from, as a deck's tap might carry them.

    python -m benchmarks.training.passages FOLDER MUSIC... --packages FOLDER [--without FILE ...]

It writes one file for each piece of music, and resumes if stopped. See benchmarks/README.md.
"""

import argparse
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed
from scipy import signal

from benchmarks import corpus, sets
from benchmarks.corpus import Song
from benchmarks.sets import RATE
from benchmarks.training import band, clicks, club
from monitor.decks.estimated.beats import at_strongest_onset
from monitor.decks.estimated.history import History
from monitor.decks.estimated.network import TWELFTHS, beat_cues
from monitor.decks.estimated.onsets import find_onsets
from monitor.decks.estimated.tempo import MIDDLE_BPM, SLOWEST_BPM, in_octave_of
from monitor.model.taps import READINGS_PER_S

Random = np.random.Generator
Piece = tuple[str, int, Callable[[Random], Song | None]]
"""A name, how many passages to take, and how to get the audio."""

BEATS = 64
CLUB_TRACKS, ACCOMPANIMENTS, CLICK_TRACKS, ARRANGEMENTS = 2000, 900, 1000, 3
MISREAD, MISREADINGS = 0.05, (2 / 3, 3 / 4, 4 / 3, 3 / 2)
NO_BEAT = -1


def through_a_mixer(audio: np.ndarray, beat: float, random: Random) -> np.ndarray:
    """Mono, with another balance and tone, and at times a bass swap, a filter, echo or a fade."""

    def filtered(sound: np.ndarray, side: str, low_hz: float, high_hz: float) -> np.ndarray:
        hz = np.exp(random.uniform(np.log(low_hz), np.log(high_hz)))
        sections = signal.butter(random.choice([2, 4]), hz, side, fs=RATE, output="sos")
        return signal.sosfilt(np.float32(sections), sound)

    pan = random.uniform(-0.6, 2.2) if random.random() < 0.3 else np.pi / 4
    mono = np.float32(np.cos(pan)) * audio[:, 0] + np.float32(np.sin(pan)) * audio[:, -1]
    mono += np.resize(random.standard_normal(100_003, np.float32), len(mono)) * 1e-5
    mono[1:] -= np.float32(random.uniform(-0.9, 0.9)) * mono[:-1]
    if random.random() < 0.5:
        mono += np.float32(random.uniform(-0.7, 1.5)) * filtered(mono, "low", 80, 1000)
    if random.random() < 0.4:
        at = random.integers(len(mono))
        part = [slice(at), slice(at, None), slice(None)][random.choice(3, p=[0.4, 0.4, 0.2])]
        mono[part] = filtered(mono, "high", 120, 500)[part]
    if random.random() < 0.1:
        mono = filtered(mono, "low", 400, 4000)
    if random.random() < 0.1:
        delay = round(beat * random.choice([0.5, 0.75, 1, 1.5]))
        mono[delay:] += np.float32(random.uniform(0.2, 0.5)) * mono[:-delay]
    if random.random() < 0.4:
        ramp = np.linspace(0.02, 1, random.integers(RATE, len(mono) // 2), dtype=np.float32)
        mono[:: random.choice([-1, 1])][: len(ramp)] *= ramp
    return mono


def passage(audio: np.ndarray, bpm: float, random: Random) -> tuple[np.ndarray, int] | None:
    """The cues of a passage with no pause in it, and which of its twelfths is the beat."""
    beat = 60 / bpm * RATE
    misread = random.choice(MISREADINGS) if random.random() < MISREAD else 1
    beats = int((BEATS + 4) * misread) + 1
    loop = audio[: round(len(audio) / beat // 4 * 4 * beat)]
    first = round(random.integers(max(1, len(loop) / beat - beats)) * beat)
    frames = round(beats * beat)
    stretch = np.resize(loop[first : first + frames], (frames, loop.shape[1]))
    mono = through_a_mixer(stretch, beat, random)
    readable = np.array([0.98, 2.02]) * SLOWEST_BPM / (bpm / misread)
    rate = round(RATE * np.clip(2 ** random.uniform(-0.25, 0.25), *readable))
    history, readings = History(rate, (0,)), frames * READINGS_PER_S // rate
    history.add(mono[:, None], 0, readings)
    power = history.power(0, readings * 1000 // READINGS_PER_S)
    levels = power[:, : power.shape[1] // 1000 * 1000].sum(axis=0).reshape(-1, 1000).mean(axis=1)
    if levels.min() < 1e-4 * levels.mean() or levels.mean() < 1e-8:
        return None
    rises, amplitudes = find_onsets(power)
    tick_ms = beat * misread / rate * 1000
    ticks = np.arange(1, BEATS + 2) * tick_ms
    drift_ms = np.linspace(-1, 1, len(ticks)) * random.normal(0, 3)
    moved, _ = at_strongest_onset(rises, ticks + drift_ms)
    twelfth = round(np.mean(ticks - moved) / tick_ms * TWELFTHS) % TWELFTHS
    return beat_cues(history, 0, rises, amplitudes, moved), twelfth if misread == 1 else NO_BEAT


def write(folder: Path, name: str, count: int, make: Callable[[Random], Song | None]) -> None:
    path = folder / f"{name}.npz"
    random = np.random.default_rng(zlib.crc32(name.encode()))
    if path.exists() or (song := make(random)) is None or not song[0].any():
        return
    audio, bpm = song[0] / np.abs(song[0]).max(), in_octave_of(song[1], MIDDLE_BPM)
    if found := [each for _ in range(count) if (each := passage(audio, bpm, random))]:
        cues, twelfths = zip(*found, strict=True)
        np.savez(path, cues=np.float16(cues), twelfths=twelfths)


def _track(track: sets.Track, _: Random) -> Song:
    return corpus.decode(track.path)[round(max(0, track.beat_s) * RATE) :], track.bpm


def pieces(tracks: list[sets.Track], packages: Path) -> Iterator[Piece]:
    files = {source.name: source.path for source in corpus.sources(packages)}
    for track in tracks:
        name = track.path.stem
        is_midi = name.startswith("midi")
        yield name, 12 if is_midi else 40, partial(_track, track)
        for index in range(ARRANGEMENTS * is_midi):
            yield f"{name}+{index}", 5, partial(band.arrangement, files[name], track.bpm)
    yield from ((f"club_{index}", 3, club.club_track) for index in range(CLUB_TRACKS))
    yield from ((f"band_{index}", 3, band.accompaniment) for index in range(ACCOMPANIMENTS))
    yield from ((f"click_{index}", 2, clicks.click_track) for index in range(CLICK_TRACKS))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("music", type=Path, nargs="+", help="folders of tracks with a tracks.csv")
    parser.add_argument("--without", nargs="+", default=[], help="parts of file names to leave out")
    parser.add_argument("--packages", type=Path, required=True, help="the corpus's `packages`")
    options = parser.parse_args()
    tracks = [
        track
        for folder in options.music
        for track in sets.read_tracks(folder)
        if not any(part in track.path.name for part in options.without)
    ]
    options.folder.mkdir(exist_ok=True)
    jobs = (delayed(write)(options.folder, *piece) for piece in pieces(tracks, options.packages))
    Parallel(n_jobs=-1)(jobs)


if __name__ == "__main__":
    main()
