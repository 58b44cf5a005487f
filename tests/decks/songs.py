"""Short made-up songs that can be played at any rate, and a run that recognises them."""

from functools import cache

import numpy as np

from monitor.decks.recognised.recogniser import HeldTrack
from monitor.decks.recognised.reference import reference_features
from monitor.model.config import Config, MasterTap, Taps
from monitor.model.events import Phrase, Track
from monitor.model.taps import Tap

RATE = 8000
BPM, BEAT_S, LENGTH_S = 120, 0.5, 80
MASTER = Config(taps=Taps(MasterTap((1,))))


def sound(song, positions_s, key_lock=False, key_shift=0):
    """Three voices of random notes. Under key lock they ring in real time."""
    random = np.random.default_rng(song)
    audio = np.zeros(len(positions_s))
    clock_s = np.arange(len(audio)) / RATE if key_lock else positions_s
    for note_s, lowest_hz, semitones in ((0.5, 55, 12), (0.25, 220, 24), (0.125, 700, 24)):
        notes = round(LENGTH_S / note_s)
        hz = lowest_hz * 2 ** ((random.integers(semitones, size=notes) + key_shift) / 12)
        level = random.uniform(0.12 if note_s == BEAT_S else 0.03, 0.15, notes)
        note = (positions_s // note_s).astype(int).clip(0, notes - 1)
        age = positions_s / note_s % 1
        envelope = np.minimum(age * note_s / 0.003, 1) * (1 - age) ** 2
        audio += level[note] * envelope * np.sin(2 * np.pi * hz[note] * clock_s)
    return audio * ((positions_s >= 0) & (positions_s < LENGTH_S))


def times(seconds):
    return np.arange(round(seconds * RATE)) / RATE


def fader(t, *points):
    return np.interp(t, *zip(*points, strict=True))


@cache
def recording(song):
    track = Track(
        Tap.DECK1,
        title=f"song {song}",
        path=f"/music/{song}.flac",
        bpm=BPM,
        first_beat_s=0,
        key="A minor",
        phrases=tuple(Phrase(beat) for beat in range(0, 160, 32)),
    )
    t = times(LENGTH_S)
    if song == "edit":
        audio = np.where(t < 20, sound(1, t), sound(8, t))
    elif song == "clean":
        audio = sound(1, t + 3) + sound(8, t) * (t > 8) * (t % 4 < 0.25)
    elif song == "reprise":
        audio = sound(1, t % 68) + sound(8, t) * (t < 12) / 2
    elif song == "copy":
        audio = sound(1, t - 0.73) * 0.5
    elif song == "radio":
        audio = sound(1, t + 16 * (t > 20))
    elif song == "vocal":
        audio = sound(1, t - 2) + sound(8, t) * (t > 45) / 2
    else:
        audio = sound(song, t)
    audio = audio.astype(np.float32)[:, None]
    return HeldTrack(str(song), track, reference_features(audio, RATE))


def pool(*songs):
    """Each is a song's number, or a recording."""
    return [song if isinstance(song, HeldTrack) else recording(song) for song in songs]
