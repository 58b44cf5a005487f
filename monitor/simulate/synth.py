"""Composes four bars of house music that loop: kick, bass, hats, snare and chords in a key."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from monitor.decks.keys import Key

Samples = NDArray[np.float32]

BARS = 4
STEPS_PER_BEAT = 4
STEPS_PER_BAR = 16
PEAK = 0.45  # two tracks at full level still fit under full scale
MINOR_SCALE = (0, 2, 3, 5, 7, 8, 11)  # harmonic: its leading note leaves no doubt of the key
LOWEST_BASS_NOTE, LOWEST_CHORD_NOTE = 31, 62  # MIDI note numbers

# Scale degrees, one chord a bar; then rhythms, as the sixteenths of a bar that are played.
PROGRESSIONS = ((0, 0, 3, 4), (0, 5, 0, 4), (0, 3, 0, 4), (0, 0, 0, 4))
BASS_RHYTHMS = ((2, 6, 10, 14), (0, 3, 6, 10, 14), (2, 3, 6, 10, 11, 14), (0, 2, 6, 8, 11, 14))
STAB_RHYTHMS = ((0, 3, 6, 12), (0, 6, 10), (0, 4, 7, 10), (0, 3, 8, 14))
HAT_ACCENTS = (0.5, 0.2, 1.0, 0.25)


@dataclass(frozen=True, eq=False)
class SynthLoop:
    key: str
    bpm: float
    beat_frames: int
    low: Samples
    """What a mixer's low EQ would cut: the bass and the body of the kick. Mono."""
    high: Samples
    """All the rest, shaped (2, frames)."""


@lru_cache(maxsize=6)  # one set's tracks
def compose(seed: int, tonic: int, beat_frames: int, rate: int) -> SynthLoop:
    """A loop in the minor key that is `tonic` semitones above C."""
    rng = np.random.default_rng(seed)
    voices = _Voices(rate, rng)
    stems = np.zeros((3, BARS * STEPS_PER_BAR // STEPS_PER_BEAT * beat_frames), np.float32)

    def play(sound: Samples, step: int, low: float = 0, left: float = 0, right: float = 0) -> None:
        start = step * beat_frames // STEPS_PER_BEAT
        head = min(len(sound), stems.shape[1] - start)
        for stem, gain in zip(stems, (low, left, right), strict=True):
            if gain:
                stem[start : start + head] += gain * sound[:head]
                stem[: len(sound) - head] += gain * sound[head:]

    kick, click = voices.kick(), voices.noise(1000, 5000, decay_s=0.006)
    snare = voices.noise(rng.uniform(400, 900), 7000, decay_s=rng.uniform(0.035, 0.06))
    hat = voices.noise(rng.uniform(5000, 8000), 14_000, decay_s=rng.uniform(0.012, 0.025))
    play(voices.noise(4000, 12_000, decay_s=0.4), 0, left=0.04, right=0.05)
    for step in range(BARS * STEPS_PER_BAR):
        accent = HAT_ACCENTS[step % STEPS_PER_BEAT]
        play(hat, step, left=0.09 * accent, right=0.06 * accent)
        if step % STEPS_PER_BEAT == 0:
            play(kick, step, low=0.9)
            play(click, step, left=0.13, right=0.13)
        if step % (2 * STEPS_PER_BEAT) == STEPS_PER_BEAT:
            play(snare, step, left=0.13, right=0.15)

    bar_s = STEPS_PER_BAR / STEPS_PER_BEAT * beat_frames / rate
    progression, bass_rhythm, stab_rhythm = (
        choices[rng.integers(len(choices))]
        for choices in (PROGRESSIONS, BASS_RHYTHMS, STAB_RHYTHMS)
    )
    for bar, degree in enumerate(progression):
        first_step = bar * STEPS_PER_BAR
        triad = [tonic + MINOR_SCALE[(degree + third) % 7] for third in (0, 2, 4)]
        chord = [_voiced(note, LOWEST_CHORD_NOTE) for note in triad]
        bass = voices.pluck([_voiced(triad[0], LOWEST_BASS_NOTE)], harmonics=3, decay_s=0.09)
        stab = voices.pluck(chord, harmonics=5, decay_s=0.08)
        play(voices.pad(chord, bar_s), first_step, left=0.045, right=0.06)
        for step in bass_rhythm:
            play(bass, first_step + step, low=0.4)
        for step in stab_rhythm:
            play(stab, first_step + step, left=0.11, right=0.08)

    stems *= PEAK / np.abs(stems[0] + stems[1:]).max()
    stems.flags.writeable = False
    key = str(Key(tonic, minor=True))
    return SynthLoop(key, 60 * rate / beat_frames, beat_frames, stems[0], stems[1:])


def _voiced(note: int, lowest: int) -> int:
    return lowest + (note - lowest) % 12


@dataclass(frozen=True)
class _Voices:
    rate: int
    rng: np.random.Generator

    def kick(self) -> Samples:
        envelope = self._decay(0.07)
        t = self._times(len(envelope))
        hertz = self.rng.uniform(46, 56) + 110 * np.exp(-t / 0.02)
        return np.asarray(envelope * np.sin(2 * np.pi * np.cumsum(hertz) / self.rate), np.float32)

    def noise(self, low_hz: float, high_hz: float, decay_s: float) -> Samples:
        envelope = self._decay(decay_s)
        size = 1 << len(envelope).bit_length()
        hertz = np.fft.rfftfreq(size, 1 / self.rate)
        band = (hertz / low_hz) ** 4 / (1 + (hertz / low_hz) ** 4) / (1 + (hertz / high_hz) ** 4)
        phases = np.exp(2j * np.pi * self.rng.random(len(hertz)))
        noise = np.fft.irfft(band * phases)[: len(envelope)]
        return np.asarray(envelope * noise / noise.std(), np.float32)

    def pluck(self, notes: list[int], harmonics: int, decay_s: float) -> Samples:
        envelope = self._decay(decay_s)
        envelope *= self._tones(notes, harmonics, len(envelope))
        return envelope

    def pad(self, notes: list[int], length_s: float) -> Samples:
        t = self._times(round(length_s * self.rate))
        envelope = np.minimum(1, np.minimum(t, length_s - t) / 0.03)
        return np.asarray(envelope * self._tones(notes, 2, len(t)), np.float32)

    def _tones(self, notes: list[int], harmonics: int, frames: int) -> Samples:
        t, sound = self._times(frames), np.zeros(frames, np.float32)
        for note in notes:
            for harmonic in range(1, harmonics + 1):
                hertz = harmonic * 440 * 2 ** ((note - 69) / 12)
                if hertz < self.rate / 2:
                    sound += np.sin(2 * np.pi * hertz * t) / harmonic**1.5
        return sound

    def _decay(self, decay_s: float) -> Samples:
        """A half-millisecond attack, then an exponential fall that ends at exactly zero."""
        t = self._times(round(5 * decay_s * self.rate))
        fall = np.exp(-t / decay_s)
        return np.asarray(np.minimum(1, t / 0.0005) * (fall - fall[-1]), np.float32)

    def _times(self, frames: int) -> Samples:
        return np.arange(frames, dtype=np.float32) / np.float32(self.rate)
