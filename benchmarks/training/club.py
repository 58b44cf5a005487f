"""Made-up club tracks, since the free music with known beats has few.

They hold what misleads a listener: off-beat bass and hats, pumping pads, dotted figures, early
chords, and breakdowns with no drums.
"""

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np
import soxr
from scipy import signal

from benchmarks.corpus import Song, decode
from benchmarks.sets import RATE

BARS, STEPS = 20, 16
SAMPLES = ("/usr/share/lmms/samples/drums", "/usr/share/hydrogen/data/drumkits")
LAYERED_KIT = "ForzeeStereo"  # has many numbered takes of each drum; one of each is kept
DRUMS = {
    "kick": "kick(?!04)|bassdrum|_bd|_k_",  # only LMMS can read its kick04
    "snare": "snare|clap|_sn",
    "hat": "hat|hh|shaker|ride",
    "other": "tom|conga|rim|clav|wood|zap|stick|bell|bongo",
}
# Tempos, then the sixteenths of the kick and of the snare.
GROOVES = (
    *5 * [((112, 150), (0, 4, 8, 12), (4, 12))],
    ((140, 182), (0, 4, 8, 12), (4, 12)),
    ((160, 180), (0, 10), (4, 12)),
    ((120, 145), (0, 6, 10), (4, 12)),
    ((120, 175), (0, 2, 10, 11), (4, 7, 9, 12, 15)),
    ((128, 150), (0, 6), (8,)),
    ((92, 128), (0, 4, 8, 12), (3, 6, 11, 14)),
    ((70, 115), (0, 7, 10), (4, 12)),
    ((95, 180), (0, 8), (4, 12)),
    ((100, 135), (0, 3, 6, 10), (4, 12)),
)
OFF_BEATS, EIGHTHS, SIXTEENTHS = range(2, 16, 4), range(0, 16, 2), range(16)
FIGURES = (
    *2 * [OFF_BEATS, EIGHTHS],
    SIXTEENTHS,
    (0, 4, 8, 12),
    (0, 3, 6, 8, 11, 14),
    (0, 3, 6, 9, 12, 14),
    (0, 3, 6, 10, 12),
    [step for step in SIXTEENTHS if step % 4],
    [step for step in SIXTEENTHS if step % 4 > 1],
    [step for step in SIXTEENTHS if step % 4 != 1],
)
STRESS = np.array([9, 1, 4, 3, 6, 1, 6, 2, 7, 1, 5, 3, 6, 1, 5, 2]) / 10
MINOR = np.array([0, 2, 3, 5, 7, 8, 10])


@cache
def _drum_files(kind: str) -> list[Path]:
    paths = sorted(path for folder in SAMPLES for path in Path(folder).rglob("*.[fow][lga]*"))
    found = [path for path in paths if re.search(DRUMS[kind], path.name.lower())]
    drums = {re.sub(r"\d", "", str(p)) if p.parent.name == LAYERED_KIT else p: p for p in found}
    return list(drums.values())


@cache
def _sample(path: Path) -> np.ndarray:
    return decode(path)[: 2 * RATE, 0].copy()


class Track:
    def __init__(self, random: np.random.Generator) -> None:
        self.random = random
        tempos, self.kicks, self.snares = self.pick(GROOVES)
        self.bpm = random.uniform(*tempos)
        self.step = 15 / self.bpm * RATE
        self.swing = random.uniform(0, 0.33) * (random.random() < 0.25)
        self.root = random.integers(28, 41)
        degrees = random.integers(7, size=4) * (random.random() < 0.8)
        self.chords = np.resize(degrees.repeat(self.pick((8, 16, 16, 16, 32))), BARS * STEPS)
        if random.random() < 0.2:
            self.chords = np.roll(self.chords, -2)

    def pick(self, options):
        return options[self.random.integers(len(options))]

    def figure(self) -> list[int]:
        """The steps of two bars."""
        if self.random.random() < 0.6:
            return _twice(self.pick(FIGURES))
        chances = np.tile(STRESS ** self.random.uniform(0.3, 1.5), 2)
        draws = np.resize(self.random.random(self.pick((16, 32))), 32)
        return np.flatnonzero(draws < chances * self.random.uniform(0.5, 1.2)).tolist() or [0]

    def lay(self, hits: Iterator[tuple[int, np.ndarray]]) -> np.ndarray:
        audio = np.zeros(round(BARS * STEPS * self.step), np.float32)
        for step, sound in hits:
            room = audio[round((step + self.swing * (step % 2)) * self.step) :][: len(sound)]
            room += sound[: len(room)]
        return audio

    def drum(self, kind: str, steps: list[int], uneven: float = 0) -> np.ndarray:
        random = self.random
        sound = _sample(self.pick(_drum_files(kind)))
        sound = soxr.resample(sound, RATE * random.lognormal(0, 0.15), RATE, "LQ")
        sound = sound[np.argmax(np.abs(sound) > 0.05 * np.abs(sound).max()) :]
        time = np.arange(len(sound)) / RATE
        if kind == "kick" and random.random() < 0.5:
            time = np.arange(RATE // 2) / RATE
            hz = random.uniform(40, 62) + random.uniform(80, 600) * np.exp(
                -time * random.uniform(25, 110)
            )
            sound = np.tanh(random.uniform(1, 4) * np.sin(2 * np.pi * np.cumsum(hz) / RATE))
            sound *= np.exp(-time * random.uniform(6, 20))
        sound = np.float32(sound * np.exp(-time * random.exponential(6)))[:RATE]
        gains = np.float32(random.lognormal(0, uneven, self.pick((4, 8, 16))))
        return self.lay((s, sound * gains[s % len(gains)]) for s in _throughout(steps))

    def synth(self, steps: list[int], tunes: np.ndarray, octave: int) -> np.ndarray:
        """`tunes` holds a row of scale steps above the chord for each note, over and over."""
        random = self.random
        harmonics = np.arange(1, 25)
        bright = harmonics ** -random.uniform(0.7, 2.5) * self.pick(
            (1, harmonics % 2, random.random(24))
        )
        dark = bright * np.exp(-harmonics / random.uniform(1, 12))
        tables = [np.fft.irfft([0, *each], 2048).astype(np.float32) for each in (bright, dark)]
        attack_s = self.pick((0.001, 0.003, 0.01, 0.3 if len(steps) < 5 else 0.005))
        decay, sweep = random.exponential(20 / (1 + 32 / len(steps))), random.uniform(3, 40)
        gate, detunes = self.pick((0.5, 0.8, 1, 1)), self.pick(((1,), (0.995, 1.004)))

        @cache
        def note(degree: int, length: int) -> np.ndarray:
            time = np.arange(round(length * gate * self.step), dtype=np.float32) / RATE
            pitch = self.root + 12 * (octave + degree // 7) + MINOR[degree % 7]
            cycles = np.outer(detunes, 2048 * 440 * 2 ** ((pitch - 69) / 12) * time).astype(int)
            opened, closed = (table[cycles % 2048].sum(axis=0) for table in tables)
            level = np.minimum(1, np.minimum(time / attack_s, time[::-1] / 0.008))
            return (
                (closed + (opened - closed) * np.exp(-sweep * time)) * level * np.exp(-decay * time)
            )

        starts = _throughout(steps)
        gaps, longest = np.diff(starts, append=BARS * STEPS), self.pick((1, 2, 4, 16, 16))
        lengths = gaps if len(steps) < 5 else np.minimum(gaps, longest)
        return self.lay(
            (step, note(self.chords[step] + above, length))
            for index, (step, length) in enumerate(zip(starts, lengths, strict=True))
            for above in tunes[index % len(tunes)]
        )

    def drums(self) -> Iterator[tuple[np.ndarray, float]]:
        """Each part with its usual level."""
        random = self.random
        extra = random.choice(32, self.pick((0, 0, 1, 2, 3)) * (1 + (len(self.kicks) != 4)))
        yield self.drum("kick", sorted({*_twice(self.kicks), *extra})), 1
        yield self.drum("snare", _twice(self.snares)), 0.4
        yield self.drum("hat", _twice(self.pick((OFF_BEATS, OFF_BEATS, EIGHTHS)))), 0.2
        yield self.drum("hat", self.pick((range(32), self.figure())), 0.4), 0.1
        yield self.drum("other", self.figure(), 0.3), 0.2

    def instruments(self) -> Iterator[tuple[np.ndarray, float]]:
        random, held, triad = self.random, [0, 16], np.array([[0, 2, 4]])
        line = self.pick((self.figure(), self.figure(), self.figure(), held))
        leaps = random.choice([0, 0, 0, 7, 4, -1], (len(line), 1))
        leaps[0] = 0
        yield self.synth(line, self.pick(([[0]], [[0]], [[0], [7]], leaps)), 0), 0.8
        yield self.synth(held, triad, 2), 0.3
        yield self.synth(self.figure(), triad, 2), 0.35
        arpeggio = random.choice([0, 2, 4, 7, 9], (self.pick((3, 4, 6, 8, 16)), 1))
        yield self.synth(_twice(self.pick((EIGHTHS, SIXTEENTHS))), arpeggio, 2), 0.25
        tune = self.figure()
        walk = np.cumsum(random.integers(-2, 3, (2 * len(tune), 1)), axis=0) % 8
        yield self.synth(tune, walk, self.pick((2, 3))), 0.35

    def mix(self) -> np.ndarray:
        random = self.random
        beat = np.arange(round(BARS * STEPS * self.step), dtype=np.float32) / (4 * self.step) % 1
        pump = (
            1 - random.uniform(0.4, 1) * np.clip(1 - beat / random.uniform(0.3, 0.8), 0, 1) ** 1.5
        )
        pumps = len(self.kicks) == 4 and random.random() < 0.5
        section = round(self.pick((4, 8)) * STEPS * self.step)
        busy = random.uniform(0.35, 0.9, 2)
        dry, wet = np.zeros((2, len(beat)), np.float32)
        for pitched, parts in enumerate((self.drums(), self.instruments())):
            for audio, level in parts:
                audio *= level * random.lognormal(0, 0.55) / (audio.std() + 1e-9)
                playing = random.random(6) < (0.85 if random.random() < busy[pitched] else 0.1)
                audio *= playing.repeat(section)[: len(audio)]
                if pitched and level < 0.5 and random.random() < 0.4:
                    delay = round(self.pick((2, 3, 3, 4, 6)) * self.step)
                    audio[delay:] += random.uniform(0.2, 0.6) * audio[:-delay]
                dry += audio * pump if pitched and pumps else audio
                wet += audio * (level < 0.5)
        tail = random.normal(size=RATE) * np.exp(-np.arange(RATE) / RATE * random.uniform(3, 12))
        tail *= random.uniform(0, 0.7) / np.linalg.norm(tail)
        dry += signal.oaconvolve(wet, np.float32(tail))[: len(dry)]
        return np.tanh(dry / (dry.std() + 1e-9) * np.float32(random.uniform(0.1, 0.6)))


def _twice(steps) -> list[int]:
    return [*steps, *(step + STEPS for step in steps)]


def _throughout(steps) -> list[int]:
    return [start + step for start in range(0, BARS * STEPS, 2 * STEPS) for step in steps]


def club_track(random: np.random.Generator) -> Song:
    track = Track(random)
    return track.mix()[:, None], track.bpm
