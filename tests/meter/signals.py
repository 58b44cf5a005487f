"""Test signals, and the meter put to work on them."""

from functools import cache

import numpy as np
import soundfile
import soxr

from monitor.meter.meter import Meter
from monitor.meter.summary import ReadingStats, summarise_taps
from monitor.model.config import Config
from monitor.model.levels import from_db
from monitor.model.taps import Layout, Tap
from tests import needs

RATE = 48000


def layout_of(audio, rate=RATE):
    """Stereo taps, from the master on; an odd last column is a mono tap."""
    columns = range(audio.shape[1])
    pairs = [tuple(columns[first : first + 2]) for first in columns[::2]]
    return Layout(rate, dict(zip(Tap, pairs, strict=False)))


def stereo(mono):
    return np.column_stack([mono, mono]).astype(np.float32)


def tone(dbfs, seconds, hz=1000, rate=RATE, phase=0.0):
    time = np.arange(round(seconds * rate)) / rate
    return stereo(from_db(dbfs) * np.sin(2 * np.pi * hz * time + phase))


def zeros(seconds, rate=RATE):
    return np.zeros((round(seconds * rate), 2), np.float32)


def noise(dbfs, seconds, rate=RATE, channels=2):
    shape = round(seconds * rate), channels
    return from_db(dbfs) * np.random.default_rng(1).standard_normal(shape, np.float32)


def peaking_at(dbfs, audio):
    return audio * np.float32(from_db(dbfs) / np.abs(audio).max())


def in_bits(bits, audio):
    scale = 2 ** (bits - 1)
    return np.clip(np.round(audio * scale), -scale, scale - 1) / scale


@cache
def music(name, start_s, seconds, rate=RATE):
    with soundfile.SoundFile(needs.shared(f"music/{name}.ogg")) as file:
        file.seek(start_s * file.samplerate)
        audio = file.read(seconds * file.samplerate, "float32", always_2d=True)
        audio = soxr.resample(audio.take([0, -1], axis=1), file.samplerate, rate)
    audio.flags.writeable = False
    return audio


def read(audio, rate=RATE):
    """The readings of a whole signal, and the meter that made them."""
    meter = Meter(layout_of(audio, rate), Config())
    return np.concatenate([meter.feed(audio).readings, meter.finish().readings]), meter


def measure(audio, rate=RATE):
    return summarise_taps(ReadingStats(layout_of(audio, rate), [read(audio, rate)[0]]))[Tap.MASTER]
