"""Real music as booths deliver it, wired rightly and wrongly."""

from functools import cache

import numpy as np
import soundfile
import soxr

from monitor.model.config import Config
from monitor.model.documents import convert
from monitor.setup.checkup import BoothSample, check_up
from tests import needs

RATE = 48_000


def taps(fader="post", decks=2):
    tables = {
        f"deck{deck}": {"channels": [2 * deck + 1, 2 * deck + 2], "fader": fader}
        for deck in range(1, decks + 1)
    }
    return {"master": {"channels": [1, 2]}} | tables


def excerpt(name, start_s, seconds):
    with soundfile.SoundFile(needs.shared(name)) as file:
        file.seek(round(start_s * file.samplerate))
        audio = file.read(round((seconds + 0.1) * file.samplerate), "float32", always_2d=True)
        if file.samplerate != RATE:
            audio = soxr.resample(audio, file.samplerate, RATE)
    return audio[: round(seconds * RATE)]


@cache
def track(name, start_s=20, seconds=5):
    audio = excerpt(f"music/{name}.ogg", start_s, seconds)[:, [0, -1]]
    return audio * np.float32(0.35 / np.abs(audio).max())


def mixxx(start_s, seconds=5):
    """Master, deck 1 and deck 2. Deck 1 plays alone at first, and blends from 14 s to 28 s."""
    return excerpt("sets/mixxx.flac", start_s, seconds)


def equalised(audio):
    """The bass cut by 12 dB and the top lifted by 6, with the phase of real filters."""
    s = 1j * np.fft.rfftfreq(len(audio), 1 / RATE)[:, None]
    response = (s + 60) / (s + 240) * (1 + s / 2500) / (1 + s / 5000)
    return np.fft.irfft(np.fft.rfft(audio, axis=0) * response, len(audio), axis=0)


def limited(audio, drive=4):
    """Pushed 12 dB into a limiter with a 5 ms attack and a release of about 100 ms."""
    step = RATE // 200
    peaks = drive * np.abs(audio[: len(audio) // step * step]).reshape(-1, 2 * step).max(axis=1)
    gains = np.minimum(1, 0.7 / (np.maximum(peaks, np.roll(peaks, -1)) + 1e-9))
    for index in range(1, len(gains)):
        gains[index] = min(gains[index], gains[index - 1] * 1.03)
    gain = np.interp(np.arange(len(audio)), step * np.arange(len(gains)), gains)
    return drive * audio * gain[:, None]


def delayed(audio, seconds):
    return np.roll(audio, round(seconds * RATE), axis=0)


def hiss(dbfs, seconds=5, channels=2, seed=0):
    shape = round(seconds * RATE), channels
    return np.random.default_rng(seed).normal(0, 10 ** (dbfs / 20), shape)


MASTERS = {
    "plain": lambda mix: mix,
    "turned down": lambda mix: mix / 10,
    "limited": limited,
    "equalised": equalised,
    "late": lambda mix: delayed(mix, 0.23),
    "early": lambda mix: delayed(mix, -0.008),
    "all at once": lambda mix: (
        delayed(limited(equalised(mix)), 0.0113) / 2 + hiss(-70, len(mix) / RATE)
    ),
}


def checked(*signals, events=(), mappings=None, **tables):
    audio = np.hstack(signals).astype(np.float32)
    tables.setdefault("taps", taps(decks=audio.shape[1] // 2 - 1))
    config = convert({"audio": {"device": "booth"}} | tables, Config)
    heard = BoothSample(RATE, len(audio) / RATE, [audio], list(events))
    return check_up(config, mappings or {}, heard, [])


def verdicts(checkup, topic):
    return {one.subject: one.status for one in checkup.findings if one.topic == topic}


def alarms(checkup):
    loud = ("fault", "warning")
    return [(one.topic, one.subject, one.status) for one in checkup.findings if one.status in loud]
