"""Mix short test sets, with their truth, from a folder of music that has a tracks.csv.

The table needs the columns `file`, `bpm`, `first_beat_s` and `onset_vs_grid_ms`.
"""

import csv
import subprocess
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import soundfile
import soxr
from scipy import signal

RATE = 48_000
MAX_RATE_CHANGE = 0.085
SILENT = 1e-3
DECK_RMS = 0.07
BASS_HZ = 200


@dataclass(frozen=True)
class Track:
    path: Path
    bpm: float
    beat_s: float
    """When its first beat is heard."""


@dataclass(frozen=True)
class Blend:
    """The truth about one transition from deck 1 to deck 2."""

    outgoing: Track
    incoming: Track
    bpm: float
    offset_ms: float
    start_s: float
    end_s: float
    length_s: float
    bass_swap: bool
    key_lock: bool
    seed: int


def read_tracks(folder: Path) -> list[Track]:
    with (folder / "tracks.csv").open(encoding="utf-8-sig") as table:
        return [
            Track(
                folder / row["file"],
                float(row["bpm"]),
                float(row["first_beat_s"]) + float(row["onset_vs_grid_ms"]) / 1000,
            )
            for row in csv.DictReader(table)
            if row["bpm"]
        ]


def plan_blends(tracks: list[Track], count: int, seed: int) -> list[Blend]:
    """Every track leads in turn, into any other that can meet its tempo."""
    random = np.random.default_rng(seed)
    partners = {a: [b for b in tracks if b != a and _shared_tempos(a, b)] for a in tracks}
    leaders = [track for track in tracks if partners[track]]
    blends = []
    for index in range(count):
        outgoing = leaders[index % len(leaders)]
        incoming = partners[outgoing][random.integers(len(partners[outgoing]))]
        bpm = random.uniform(*_shared_tempos(outgoing, incoming))
        widest_ms = 130 if random.random() < 0.75 else 30_000 / bpm
        start_s = random.uniform(10, 20)
        end_s = start_s + random.uniform(8, 30)
        blends.append(
            Blend(
                outgoing,
                incoming,
                bpm,
                offset_ms=random.uniform(-widest_ms, widest_ms),
                start_s=start_s,
                end_s=end_s,
                length_s=end_s + random.uniform(4, 10),
                bass_swap=bool(random.random() < 0.5),
                key_lock=bool(random.random() < 0.2),
                seed=int(random.integers(2**31)),
            )
        )
    return blends


def _shared_tempos(a: Track, b: Track) -> tuple[float, float] | None:
    slowest = max(a.bpm, b.bpm) * (1 - MAX_RATE_CHANGE)
    fastest = min(a.bpm, b.bpm) * (1 + MAX_RATE_CHANGE)
    return (slowest, fastest) if slowest <= fastest else None


def mix_blend(blend: Blend) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Both decks in stereo, before and after their EQ and fader. Deck 2 is cued for a while."""
    random = np.random.default_rng(blend.seed)
    time = np.arange(round(blend.length_s * RATE)) / RATE
    beat_s = 60 / blend.bpm
    cue_s = blend.start_s // beat_s // 2 * beat_s + blend.offset_ms / 1000
    pre = [np.zeros((len(time), 2), np.float32) for _ in range(2)]
    spans = [(0.0, blend.end_s + 1), (cue_s, blend.length_s)]
    for deck, track, (from_s, to_s) in zip(
        pre, (blend.outgoing, blend.incoming), spans, strict=True
    ):
        audio = play(track, blend.bpm / track.bpm, to_s - from_s, random, blend.key_lock)
        room = deck[round(from_s * RATE) :][: len(audio)]
        room[:] = audio[: len(room)]

    progress = (time - blend.start_s) / (blend.end_s - blend.start_s)
    fade = random.choice([0.15, 0.3, 1.0])  # 1.0 is a crossfade from end to end
    faders = [np.sin(np.pi / 2 * np.clip(x / fade, 0, 1)) for x in (1 - progress, progress)]
    swapped = np.clip((time - (blend.start_s + blend.end_s) / 2) / 0.05, 0, 1)
    post = [
        (equalise(deck, bass) if blend.bass_swap else deck) * fader[:, None].astype(np.float32)
        for deck, fader, bass in zip(pre, faders, (1 - swapped, swapped), strict=True)
    ]
    return pre, post


def equalise(audio: np.ndarray, bass: np.ndarray) -> np.ndarray:
    """A mixer's isolator: a fourth-order Linkwitz-Riley crossover with a gain on the low side."""
    low, high = (
        signal.sosfilt(
            np.tile(signal.butter(2, BASS_HZ, side, fs=RATE, output="sos"), (2, 1)), audio.T
        )
        for side in ("low", "high")
    )
    return (high + low * bass).T.astype(np.float32)


def play(
    track: Track, speed: float, seconds: float, random: np.random.Generator, key_lock: bool = False
) -> np.ndarray:
    """A passage with no pause in it, starting on a beat. A short track loops on a bar line."""
    loop, power, rate = _whole_bars(track)
    beat = 60 / track.bpm * rate
    frames = round(seconds * speed * rate)
    starts = [round(beat * index) for index in random.permutation(round(len(loop) / beat))]
    starts.sort(key=lambda start: start + frames > len(loop))  # loop only if it must
    start = next((s for s in starts if _unbroken(power, s, frames, rate)), starts[0])
    passage = loop.take(start + np.arange(frames), axis=0, mode="wrap")
    passage *= DECK_RMS / np.sqrt(np.mean(np.square(passage)))
    resampled = soxr.resample(passage, rate * speed, RATE)
    return _stretch(soxr.resample(passage, rate, RATE), speed, resampled) if key_lock else resampled


@lru_cache(maxsize=12)
def _whole_bars(track: Track) -> tuple[np.ndarray, np.ndarray, int]:
    """Stereo audio from the first beat to the last sounding bar line, its power, and its rate."""
    source, rate = soundfile.read(track.path, dtype="float32", always_2d=True)
    source = source[: np.flatnonzero(np.abs(source[:, 0]) > SILENT)[-1] + 1]
    beat = 60 / track.bpm * rate
    bars = int((len(source) - track.beat_s * rate) / beat + 0.1) // 4
    loop = source[:, [0, -1]].take(
        round(track.beat_s * rate) + np.arange(round(4 * bars * beat)), axis=0, mode="wrap"
    )
    return loop, np.square(loop).sum(axis=1), rate


def _unbroken(power: np.ndarray, start: int, frames: int, rate: int) -> bool:
    seconds = power.take(start + np.arange(frames // rate * rate), mode="wrap").reshape(-1, rate)
    levels = seconds.mean(axis=1)
    return bool(levels.min() > 0.01 * levels.mean())


def _stretch(audio: np.ndarray, speed: float, resampled: np.ndarray) -> np.ndarray:
    """Rubber Band through ffmpeg. Its delay is taken out by comparing with plain resampling."""
    raw = ["-f", "f32le", "-ar", str(RATE), "-ac", "2"]
    command = [
        "ffmpeg",
        "-v",
        "error",
        *raw,
        "-i",
        "-",
        "-af",
        f"rubberband=tempo={speed}",
        *raw,
        "-",
    ]
    output = subprocess.run(command, input=audio.tobytes(), capture_output=True, check=True).stdout
    stretched = np.frombuffer(output, np.float32).reshape(-1, 2)
    hop, reach = 12, 400
    late, true = _attacks(stretched, hop), _attacks(resampled, hop)
    match = signal.correlate(late, true)[len(true) - 1 - reach : len(true) + reach]
    delay = (int(match.argmax()) - reach) * hop
    return stretched.take(delay + np.arange(len(resampled)), axis=0, mode="clip")


def _attacks(audio: np.ndarray, hop: int) -> np.ndarray:
    treble = np.square(np.diff(audio.sum(axis=1)))
    power = treble[: len(treble) // hop * hop].reshape(-1, hop).mean(axis=1)
    level = np.log(np.convolve(power, np.hanning(17), "same") + power.mean())
    return np.maximum(0, level[8:] - level[:-8])


def bend(audio: np.ndarray, start_s: float, end_s: float, speed: float) -> np.ndarray:
    """Move the pitch fader from 1 to `speed` between two times."""
    frames = np.arange(len(audio))
    position = np.cumsum(np.interp(frames / RATE, [start_s, end_s], [1, speed]))
    position = position[position < len(audio) - 1]
    return np.stack([np.interp(position, frames, side) for side in audio.T], 1).astype(np.float32)
