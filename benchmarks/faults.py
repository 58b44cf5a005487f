"""Faults to plant in music, and a DJ's moves that only look like faults.

Each form takes the music and returns it changed from START_S on, for its own length.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import signal

START_S, AFTER_S = 30, 30


class Scene(NamedTuple):
    music: np.ndarray
    """Stereo, peaking at -3 dBFS. It lasts at least as long as any form needs."""
    other: np.ndarray
    """Another track, at another tempo and as loud."""
    rate: int
    beat_s: float
    random: np.random.Generator

    def frames(self, seconds: float) -> int:
        return round(seconds * self.rate)

    def part(self, seconds: float) -> np.ndarray:
        """The music that the form replaces."""
        return self.music[self.frames(START_S) :][: self.frames(seconds)].copy()

    def times(self, seconds: float) -> np.ndarray:
        return np.arange(self.frames(seconds))[:, None] / self.rate


class Form(NamedTuple):
    kind: str | None
    """The one alert that it must raise. None: it is music, and must raise none."""
    name: str
    seconds: float
    make: Callable[[Scene, float], np.ndarray]
    within_s: float = 25
    """How soon the alert must come."""
    edges_s: tuple[float, float] = (3, 5)
    """How far its start and its end may be out."""

    def plant(self, scene: Scene) -> np.ndarray:
        start, fault = scene.frames(START_S), self.make(scene, self.seconds)
        audio = scene.music[
            : start + len(fault) + scene.frames(min(self.seconds / 5 + 4, AFTER_S))
        ].copy()
        audio[start : start + len(fault)] = fault
        return audio


def gain(db: float) -> np.float32:
    return np.float32(10 ** (db / 20))


def at_level(sound: np.ndarray, rms_dbfs: float) -> np.ndarray:
    return sound * (gain(rms_dbfs) / sound.std())


def louder(db: float, scene: Scene, seconds: float) -> np.ndarray:
    return scene.part(seconds) * gain(db)


def looped(frames: int, scene: Scene, seconds: float) -> np.ndarray:
    loop, length = scene.music[: scene.frames(START_S)][-frames:], scene.frames(seconds)
    return np.tile(loop, (length // len(loop) + 1, 1))[:length]


def looped_beats(beats: float, scene: Scene, seconds: float) -> np.ndarray:
    return looped(scene.frames(beats * scene.beat_s), scene, seconds)


def stuck_analogue(scene: Scene, seconds: float) -> np.ndarray:
    """Through two converters, whose clocks differ, and with their noise."""
    stuck = looped(2048, scene, seconds + 1)
    places = np.arange(scene.frames(seconds)) * 1.00007
    drifted = np.stack([np.interp(places, np.arange(len(stuck)), side) for side in stuck.T], 1)
    return drifted + noise(0, -66, scene, seconds)


def noise(pole: float, rms_dbfs: float, scene: Scene, seconds: float) -> np.ndarray:
    white = scene.random.standard_normal((scene.frames(seconds), 2), np.float32)
    return at_level(signal.lfilter([1], [1, -pole], white, axis=0) if pole else white, rms_dbfs)


def swelling(db: float, every_s: float, scene: Scene, seconds: float) -> np.ndarray:
    swell = np.sin(2 * np.pi * scene.times(seconds) / every_s)
    return noise(0.5, -24, scene, seconds) * 10 ** (db / 20 * swell)


def thumps(hertz: float, every_s: float, scene: Scene, seconds: float) -> np.ndarray:
    """Over an input's hiss. At 0 Hz they are steps of DC through a coupling capacitor."""
    since_s = (scene.times(seconds) + every_s - 0.7) % every_s
    ring = np.sin(2 * np.pi * hertz * since_s) if hertz else 1
    return 0.3 * ring * np.exp(-since_s / 0.04) + noise(0, -66, scene, seconds)


def uniform(peak_dbfs: float, scene: Scene, seconds: float) -> np.ndarray:
    return scene.random.uniform(-1, 1, (scene.frames(seconds), 2)) * gain(peak_dbfs)


def harmonics(hertz: float, count: int, dbfs: float, scene: Scene, seconds: float) -> np.ndarray:
    turns = np.arange(65_536) / 65_536
    cycle = sum(np.sin(2 * np.pi * k * turns) / k for k in range(1, count + 1))
    places = (scene.times(seconds) * (hertz * len(turns))).astype(int) % len(turns)
    return at_level(cycle, dbfs).astype(np.float32)[places]


def noisy_hum(scene: Scene, seconds: float) -> np.ndarray:
    return harmonics(59.96, 30, -30, scene, seconds) + noise(0, -45, scene, seconds)


def gated(off_s: float, every_s: float, scene: Scene, seconds: float) -> np.ndarray:
    return scene.part(seconds) * (scene.times(seconds) % every_s >= off_s)


def ragged(
    shortest_s: float, longest_s: float, hiss_dbfs: float, scene: Scene, seconds: float
) -> np.ndarray:
    """Holes of any length, down to an input's hiss."""
    part, at_s = scene.part(seconds), 0.0
    while (end_s := at_s + scene.random.uniform(shortest_s, longest_s)) < seconds:
        part[scene.frames(at_s) : scene.frames(end_s)] = 0
        at_s = end_s + scene.random.uniform(0.3, 2)
    return part + noise(0, hiss_dbfs, scene, seconds)


def sides(left: float, right: float, scene: Scene, seconds: float) -> np.ndarray:
    return scene.part(seconds) * np.float32([left, right])


def humming_side(scene: Scene, seconds: float) -> np.ndarray:
    return np.hstack([scene.part(seconds)[:, :1], noisy_hum(scene, seconds)[:, 1:]])


def inverted(scene: Scene, seconds: float) -> np.ndarray:
    """One side of music that is narrow enough to cancel then: its width is 14 dB down."""
    part = scene.part(seconds)
    middle, side = part[:, :1] + part[:, 1:], part[:, :1] - part[:, 1:]
    side *= min(1, gain(-14) * middle.std() / (side.std() + 1e-9))
    return np.hstack([middle + side, side - middle]) / 2


def mirrored(scene: Scene, seconds: float) -> np.ndarray:
    return scene.part(seconds)[:, :1] * np.float32([1, -1])


def two_decks(db: float, scene: Scene, seconds: float) -> np.ndarray:
    other = scene.other[scene.frames(START_S) :][: scene.frames(seconds)]
    return (scene.part(seconds) + other * gain(db)) * gain(-4)


def five_plays(pause_s: float, scene: Scene, seconds: float) -> np.ndarray:
    """The first play is the fault's, but only the second shows it."""
    track = scene.part(seconds / 5 - pause_s / 2)
    pauses = [np.zeros((scene.frames(pause_s * share), 2)) for share in (0.2, 0.9, 0.5, 0.7, 0.2)]
    return np.concatenate([part for pause in pauses for part in (track, pause)], dtype=np.float32)


def overloaded(db: float, down_db: float | None, scene: Scene, seconds: float) -> np.ndarray:
    """A dense master, pushed past full scale."""
    part = scene.part(seconds)
    dense = np.tanh(at_level(part, -8))
    over = dense * gain(db) / np.abs(dense).max()
    return over if down_db is None else over.clip(-1, 1) * gain(-down_db)


def riser(scene: Scene, seconds: float) -> np.ndarray:
    return noise(0, -16, scene, seconds) * 10 ** (scene.times(seconds) / seconds - 1)


def drone(scene: Scene, seconds: float) -> np.ndarray:
    notes = (harmonics(hertz, 8, -26, scene, seconds) for hertz in (110, 110.6, 130.81, 164.81))
    return sum(notes)


def breakdown(scene: Scene, seconds: float) -> np.ndarray:
    thin = signal.sosfilt(
        signal.butter(2, 300, "high", fs=scene.rate, output="sos"), scene.part(seconds), 0
    )
    return thin * gain(-4)


def fader_cuts(scene: Scene, seconds: float) -> np.ndarray:
    return gated(scene.beat_s / 2, scene.beat_s, scene, seconds)


def cuts_by_hand(scene: Scene, seconds: float) -> np.ndarray:
    """On most beats, for about a third of one. The hand is 12 ms out, and the fader takes 8."""
    beats = np.arange(1, seconds / scene.beat_s - 1)
    beats = beats[scene.random.random(len(beats)) < 0.8]
    edges_s = np.add.outer(beats, [-0.35, 0]).ravel() * scene.beat_s
    edges_s += scene.random.normal(0, 0.012, len(edges_s))
    corners_s = np.add.outer(edges_s, [0, 0.008]).ravel()
    fader = np.interp(scene.times(seconds), corners_s, np.tile([1, 0, 0, 1], len(beats)))
    return scene.part(seconds) * fader


def wide(scene: Scene, seconds: float) -> np.ndarray:
    part = scene.part(seconds)
    part[:, 1] = np.roll(part[:, 1], scene.frames(0.012))
    return part


def _forms() -> Iterator[Form]:
    def each(kind, seconds, makers, **limits) -> Iterator[Form]:
        return (Form(kind, name, seconds, make, **limits) for name, make in makers.items())

    p = partial
    silences = {
        "zeros": p(louder, -np.inf),
        "hum at -53 dBFS": p(harmonics, 50, 1, -53),
        "hiss at -58 dBFS": p(noise, 0, -58),
        "DC": lambda scene, seconds: scene.part(seconds) * 0 + 0.01,
    }
    yield from each("silence", 6, silences, within_s=3.15, edges_s=(0.15, 0.15))
    knocks = {"thumps of DC": p(thumps, 0, 1), "thumps at 45 Hz": p(thumps, 45, 1.5)}
    yield from each("silence", 30, knocks, within_s=5, edges_s=(1, 1))
    overloads = {"9 dB over, clamped": p(overloaded, 9, 0), "9 dB over": p(overloaded, 9, None)}
    yield from each("clipping", 6, overloads, within_s=2, edges_s=(0.5, 0.5))
    yield Form("flat_tops", "clamped, then 6 dB down", 6, p(overloaded, 9, 6), 2, (0.5, 0.5))
    dead = {"zeros": p(sides, 0, 1), "crosstalk": p(sides, 1, 0.01), "loud hum": humming_side}
    yield from each("dead_channel", 12, dead, within_s=10, edges_s=(1, 1))
    buffers = {f"{frames} frames": p(looped, frames) for frames in (256, 1024, 4096, 32768)}
    yield from each("stuck", 40, buffers | {"2048 frames, analogue": stuck_analogue})
    loops = {"a loop of one bar": p(looped_beats, 4), "a loop of eight bars": p(looped_beats, 32)}
    yield from each("stuck", 160, loops, within_s=135)
    noises = {
        "uniform at -3 dBFS": p(uniform, -3),
        "static past full scale": lambda *both: noise(0, -5, *both).clip(-1, 1),
        "hiss at -40 dBFS": p(noise, 0, -40),
        "dark noise": p(noise, 0.97, -24),
        "50 Hz hum at -36 dBFS": p(harmonics, 50, 7, -36),
        "60 Hz buzz with hiss": noisy_hum,
        "noise that swells": p(swelling, 6, 5),
        "noise that swells slowly": p(swelling, 10, 16),
        "1 kHz tone": p(harmonics, 1000, 1, -21),
    }
    yield from each("noise", 40, noises)
    holes = {
        f"{off} s in {every}": p(gated, off, every) for off, every in ((2, 5), (2.8, 3), (0.2, 0.5))
    }
    holes |= {
        "3 to 20 ms": p(ragged, 0.003, 0.02, -90),
        "3 to 9 ms, to hiss": p(ragged, 0.003, 0.009, -66),
        "0.1 to 2 s, to hiss": p(ragged, 0.1, 2, -66),
    }
    yield from each("dropouts", 40, holes)
    yield from each("out_of_phase", 40, {"mirrored": mirrored, "one side inverted": inverted})
    yield Form("level", "22 dB down", 75, p(louder, -22), within_s=65)
    decks = {"equally loud": p(two_decks, 0), "one 3 dB down": p(two_decks, -3)}
    yield from each("double_play", 170, decks, within_s=170, edges_s=(10, 10))
    plays = {"no gaps": p(five_plays, 0), "uneven gaps": p(five_plays, 2)}
    yield from each("repeat", 300, plays, within_s=240, edges_s=(65, 5))
    yield Form(None, "a one-beat roll", 8, p(looped_beats, 1))
    yield Form(None, "a sixteenth roll", 15, p(looped_beats, 0.25))
    yield Form(None, "a half-beat loop", 40, p(looped_beats, 0.5))
    yield Form(None, "a noise riser", 16, riser)
    yield Form(None, "a long noise riser", 32, riser)
    yield Form(None, "a loop of four bars", 60, p(looped_beats, 16))
    yield Form(None, "a drone", 40, drone)
    yield Form(None, "a held bass note", 40, p(harmonics, 55, 30, -18))
    yield Form(None, "a breakdown", 40, breakdown)
    yield Form(None, "fader cuts", 15, fader_cuts)
    yield Form(None, "a minute of gating", 60, fader_cuts)
    yield Form(None, "a minute of cuts by hand", 60, cuts_by_hand)
    yield Form(None, "wide stereo", 40, wide)
    yield Form(None, "an unmatched blend", 45, p(two_decks, 0))


FORMS = list(_forms())
