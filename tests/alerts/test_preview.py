"""Audio that is held back must not keep an alert waiting."""

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.engine import Engine
from monitor.model import taps
from monitor.model.alerts import Alert, AlertKind
from monitor.model.config import Config
from monitor.model.inputs import Gap, Start
from monitor.model.taps import Tap

RATE = 44_100
TICK = RATE // 36
DECKS = {f"deck{n}": {"channels": [2 * n - 1, 2 * n], "fader": "post"} for n in (1, 2)}
BOOTHS = {"master": {"master": {"channels": [1, 2]}}, "decks": DECKS}
FAULTS = {
    AlertKind.CLIPPING: lambda audio: np.clip(audio * 20, -1, 1),
    AlertKind.FLAT_TOPS: lambda audio: np.clip(audio * 8, -0.3, 0.3),
    AlertKind.SILENCE: np.zeros_like,
    AlertKind.DEAD_CHANNEL: lambda audio: audio * np.resize([1, 0], audio.shape[1]),
    AlertKind.AUDIO_LOST: lambda audio: audio * np.nan,
}


def music(seconds, width):
    t = np.arange(round(seconds * RATE))[:, None] / RATE
    tones = np.sin(2 * np.pi * 430 * t) + np.sin(2 * np.pi * 1130 * t) / 4
    return (0.1 * tones + np.random.default_rng(0).normal(0, 0.002, (len(t), width))).astype("f4")


def started(booth):
    holds = {"silence": {"hold_s": 0.5}, "dead_channel": {"hold_s": 1}}
    engine = Engine(msgspec.convert({"taps": BOOTHS[booth], **holds}, Config), RATE)
    engine.apply(Start())
    engine.preview.follow(0)
    return engine


def play(audio, booth, held):
    """Each statement of an alert with the tick that it went out at, and each tick's levels."""
    engine, alerts, levels, fed = started(booth), {}, [], []
    preview = engine.preview
    for tick, end in enumerate(range(TICK, len(audio), TICK), 1):
        preview.hear(engine.frame, audio[engine.frame : end])
        if preview.urgent or not held:
            fed.append(tick)
            facts = engine.feed(audio[engine.frame : end])
            preview.follow(engine.frame)
            alerts |= {fact: tick for fact in facts if isinstance(fact, Alert)}
        levels.append(engine.levels(preview.meter if held else None))
    return alerts, levels, fed


@pytest.mark.parametrize("booth", BOOTHS)
@pytest.mark.parametrize("kind", FAULTS)
@settings(max_examples=8)
@given(start=st.integers(RATE // 4, RATE // 2))
def test_alerts_and_levels_are_those_of_an_engine_that_is_fed_at_every_tick(kind, booth, start):
    audio = music(2.2, 2 * len(BOOTHS[booth]))
    audio[start : -RATE // 4] = FAULTS[kind](audio[start : -RATE // 4])
    prompt, held = (play(audio, booth, held)[:2] for held in (False, True))
    assert kind in {alert.kind for alert in prompt[0]}
    assert held == prompt


def test_clean_music_and_a_fault_that_is_known_are_fed_once_a_second():
    clean = music(4.1, 2)
    for audio in clean, FAULTS[AlertKind.CLIPPING](clean), FAULTS[AlertKind.SILENCE](clean):
        assert [tick for tick in play(audio, "master", True)[2] if tick > 36] == [72, 108, 144]


@pytest.mark.parametrize("columns", [slice(0, 2), slice(2, 4)])
def test_a_deck_that_falls_to_digital_silence_is_urgent_once(columns):
    audio = music(0.9, 4)
    audio[10 * TICK :, columns] = 0
    assert play(audio, "decks", True)[2] == [11]


def test_levels_are_unknown_once_the_audio_is_lost():
    engine, audio = started("master"), music(1, 2)
    engine.preview.hear(0, audio)
    assert engine.levels(engine.preview.meter)[Tap.MASTER].peak_dbfs > -20
    engine.feed(audio)
    engine.apply(Gap(RATE // 2))
    engine.preview.follow(engine.frame)
    levels = engine.levels(engine.preview.meter)[Tap.MASTER]
    assert (levels.peak_dbfs, levels.momentary_lufs) == (None, None)


def test_the_decks_are_summed_only_where_the_audio_is_new(monkeypatch):
    summed = []

    def with_master(block, layout):
        summed.append(len(block))
        return taps.with_master(block, layout)

    monkeypatch.setattr("monitor.alerts.preview.with_master", with_master)
    preview, ring = started("decks").preview, music(1, 4)
    for ticks in 1, 2, 3:
        preview.hear(0, ring[: ticks * TICK])
    assert summed == [TICK] * 3
