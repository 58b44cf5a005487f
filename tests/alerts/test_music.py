"""Faults put into real music, and real music left alone."""

import json

import numpy as np
import pytest
import soundfile

from monitor.model.levels import to_lufs_array
from tests import needs
from tests.alerts.booth import heard
from tests.meter.signals import in_bits, music, noise, peaking_at, tone, zeros

EXCERPTS = [
    ("lmms_Momo64-esp", 60, 26, 48000),
    ("lmms_Oglsdl-Dr8v2", 40, 26, 44100),
    ("aba_parsec47_ptn2", 10, 26, 22050),
    ("aba_a7xpg_bgm1", 20, 26, 96000),
]


def clicks(rate):
    audio = zeros(6, rate)
    audio[::rate] = 0.1
    return audio


def one_sample(part):
    audio = part.copy()
    audio[len(audio) // 2, 0] = 1.0
    return audio


def hot(part):
    return peaking_at(9, part)


def dithered(audio):
    return in_bits(16, audio + np.random.default_rng(0).triangular(-1, 0, 1, audio.shape) / 32768)


SILENCES = {
    "zeros": lambda rate: zeros(6, rate),
    "hum": lambda rate: tone(-50, 6, 50, rate),
    "hiss": lambda rate: noise(-58, 6, rate),
    "dc": lambda rate: zeros(6, rate) + 0.01,
    "clicks": clicks,
}
HARMLESS = {
    "pad": lambda part, rate: tone(-38, 6, 440, rate),
    "14 dB down": lambda part, rate: part * 0.2,
    "full-scale sine": lambda part, rate: tone(0, 6, 997, rate),
    "normalised": lambda part, rate: peaking_at(0, part),
    "one sample": lambda part, rate: one_sample(part),
    "16-bit bass": lambda part, rate: in_bits(16, tone(-12, 6, 35, rate)),
}
OVERLOADS = {
    "floats": ("clipping", hot),
    "16 bits": ("clipping", lambda part: in_bits(16, hot(part))),
    "one rail": ("clipping", lambda part: np.maximum(hot(np.minimum(part, 0)), -1) + part.clip(0)),
    "one channel": ("clipping", lambda part: np.c_[part[:, 0], hot(part[:, 1]).clip(-1, 1)]),
    "6 dB down": ("flat_tops", lambda part: hot(part).clip(-1, 1) / 2),
    "24 dB down": ("flat_tops", lambda part: in_bits(16, hot(part).clip(-1, 1) / 16)),
    "dithered": ("flat_tops", lambda part: dithered(hot(part).clip(-1, 1) / 2)),
    "dithered, 30 dB down": ("flat_tops", lambda part: dithered(hot(part).clip(-1, 1) / 32)),
}


@pytest.fixture(params=EXCERPTS, ids=lambda excerpt: f"{excerpt[0]}@{excerpt[-1]}")
def with_fault(request):
    """Hear music that peaks at -7 dBFS, replaced from 10 s by what `fault` makes of it."""
    rate = request.param[-1]

    def hear(fault, seconds=6):
        audio = peaking_at(-7, music(*request.param))
        span = slice(10 * rate, (10 + seconds) * rate)
        audio[span] = fault(audio[span], rate)
        return heard(audio, rate)

    return hear


@pytest.mark.parametrize("name", SILENCES)
def test_dead_air_is_one_silence_with_true_edges(with_fault, name):
    booth = with_fault(lambda part, rate: SILENCES[name](rate))
    [alert] = booth.alerts
    assert (alert.kind, alert.tap, alert.detail) == ("silence", "master", None)
    assert (alert.start_s, alert.raised_s, alert.end_s) == pytest.approx((10, 13, 16), abs=0.05)
    assert booth.silence.value["seconds"] == pytest.approx(6, abs=0.05)
    assert booth.watch.silent_s == pytest.approx(6, abs=0.05)


def test_a_short_pause_is_counted_but_raises_nothing(with_fault):
    booth = with_fault(lambda part, rate: 0, seconds=2)
    assert booth.alerts == []
    assert booth.silence.value["seconds"] == pytest.approx(2, abs=0.05)


@pytest.mark.parametrize("name", HARMLESS)
def test_quiet_passages_and_legal_peaks_raise_nothing(with_fault, name):
    assert with_fault(HARMLESS[name]).alerts == []


@pytest.mark.parametrize("name", OVERLOADS)
def test_a_clipped_passage_is_one_alert_of_its_kind(with_fault, name):
    kind, fault = OVERLOADS[name]
    booth = with_fault(lambda part, rate: fault(part))
    [alert] = booth.alerts
    assert alert.kind == kind
    peaks = booth.readings["peak"][100:160, 0]
    at_the_rail = 10 + np.flatnonzero(peaks >= 0.999 * min(peaks.max(), 1)) / 10
    assert [alert.start_s, alert.end_s] == pytest.approx(at_the_rail[[0, -1]], abs=0.5)
    assert alert.cleared_s <= alert.end_s + 5


@pytest.mark.parametrize("hiss_dbfs", [-200, -58])
def test_a_dead_channel_is_one_alert_that_names_its_side(with_fault, hiss_dbfs):
    def fault(part, rate):
        return np.c_[noise(hiss_dbfs, 12, rate, channels=1), part[:, 1]]

    [alert] = with_fault(fault, seconds=12).alerts
    assert (alert.kind, alert.detail) == ("dead_channel", "the left channel is dead")
    assert (alert.start_s, alert.end_s) == pytest.approx((10, 22), abs=0.5)


def test_no_whole_track_raises_anything_before_its_last_loud_note():
    paths = sorted(needs.shared("music").glob("*.ogg"))
    assert paths
    for path in paths:
        audio, rate = soundfile.read(path, dtype="float32", always_2d=True)
        booth = heard(peaking_at(-1, audio), rate)
        loud = np.flatnonzero(to_lufs_array(booth.readings["momentary"][:, 0]) > -44)
        for alert in booth.alerts:
            assert (alert.kind, alert.end_s) == ("silence", None), path.name
            assert alert.start_s > loud[-1] / 10 - 0.4, path.name


def test_a_recording_of_mixxx_gives_its_overload_and_its_silence_and_no_more():
    truth = json.loads(needs.shared("sets/mixxx.truth.json").read_text())
    booth = heard(*soundfile.read(needs.shared("sets/mixxx.flac"), dtype="float32"))
    assert booth.kinds == ["clipping", "silence"]
    for alert in booth.alerts:
        assert alert.tap == "master"
        assert [alert.start_s, alert.end_s] == pytest.approx(truth[alert.kind][0], abs=0.02)
