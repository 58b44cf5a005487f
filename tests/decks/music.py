"""A small synthetic house track whose every onset is known, and an estimator to play it to."""

import numpy as np

from monitor.decks.estimated.estimator import Estimator
from monitor.model.config import Config
from monitor.model.taps import Layout, Tap

RATE = 24_000
OUT, IN = Tap.DECK1, Tap.DECK2
A_MINOR = ((57, 60, 64), (62, 65, 69), (57, 60, 64), (52, 55, 59))
C_MAJOR = ((60, 64, 67), (65, 69, 72), (60, 64, 67), (55, 59, 62))


def clock(seconds, rate=RATE):
    return np.arange(round(seconds * rate)) / rate


def hz(note):
    return 440 * 2 ** ((note - 69) / 12)


def beats_at(time, bpm):
    """The beat count at each sample. `bpm` is a number, or one for each sample."""
    return (np.cumsum(np.broadcast_to(bpm, time.shape)) - np.ravel(bpm)[0]) * time[1] / 60


def drums(beats, seed=0, hats=0.08):
    """A kick on every beat, a snare on every other, and an open hat on each off-beat."""
    noise = np.random.default_rng(seed).standard_normal(len(beats))
    since = beats % 1 * 0.47
    kick = np.sin(2 * np.pi * (50 * since + 3 * (1 - np.exp(-40 * since)))) * np.exp(-14 * since)
    click = noise * np.exp(-300 * since)
    snare = noise * np.exp(-25 * ((beats + 1) % 2 * 0.47))
    hat = np.diff(noise, prepend=0) * np.exp(-50 * ((beats + 0.5) % 1 * 0.47))
    return 0.3 * kick + 0.05 * click + 0.08 * snare + hats * hat


def chords(time, bars, progression=A_MINOR, semitones=0):
    """Held notes with one overtone, which change with no attack."""
    notes = np.array(progression)[np.floor(bars).astype(int) % len(progression)] + semitones
    phases = 2 * np.pi * np.cumsum(hz(notes), axis=0) * time[1]
    return 0.03 * (np.sin(phases) + 0.5 * np.sin(2 * phases)).sum(axis=1)


def track(time, beats, seed=0, hats=0.08):
    return drums(beats, seed, hats) + chords(time, beats / 4)


def faded(sound, time, *corners_s):
    """In between the first two times, and out between the last two."""
    return sound * np.interp(time, corners_s, [0, 1, 1, 0])


def hear(outgoing, incoming=None, rate=RATE, config=None, readings=(10,)):
    """Feed two mono decks, so many readings at a time. Returns the estimator and its changes."""
    layout = Layout(rate, {Tap.MASTER: (0,), OUT: (1,), IN: (2,)})
    silence = np.zeros(len(outgoing))
    audio = np.stack([silence, outgoing, silence if incoming is None else incoming], axis=1)
    audio = audio.astype(np.float32)
    estimator = Estimator(layout, config or Config())
    ends = np.minimum(
        np.cumsum(np.resize(readings, len(audio) * 10 // rate)), len(audio) * 10 // rate
    )
    changes = []
    for block in np.split(audio, [layout.reading_frame(end) for end in np.unique(ends)])[:-1]:
        changes += estimator.feed(block)
    return estimator, changes + estimator.finish()


def blend(late_s, rate=RATE, bpm=128, incoming_bpm=None, hats=0.08):
    """Two decks that overlap from 10 s to 22 s. `late_s` is a number, or one for each sample."""
    time = clock(26, rate)
    outgoing = track(time, time * bpm / 60)
    incoming = track(time, (time - late_s) * (incoming_bpm or bpm) / 60, seed=1, hats=hats)
    return faded(outgoing, time, -1, 0, 18, 22), faded(incoming, time, 10, 14, 98, 99)


def offset_of(estimator):
    return estimator.beat_offset(OUT, IN, 10, 22, (0, 26))
