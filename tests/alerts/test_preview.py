"""Audio that waits for its batch must not keep an alert waiting."""

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.engine import Engine
from monitor.model.alerts import Alert, AlertKind
from monitor.model.config import Config
from monitor.model.inputs import Start

RATE, RING = 44_100, 1 << 13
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


def play(audio, booth, batch):
    """Each statement of an alert with the tick that it went out at, and the ticks that fed."""
    holds = {"silence": {"hold_s": 0.5}, "dead_channel": {"hold_s": 1}}
    engine = Engine(msgspec.convert({"taps": BOOTHS[booth], **holds}, Config), RATE)
    engine.apply(Start())
    is_urgent, ring = engine.previewer(), np.zeros((RING, audio.shape[1]), np.float32)
    alerts, fed = {}, []
    for tick, end in enumerate(range(TICK, len(audio), TICK), 1):
        ring[np.arange(end - TICK, end) % RING] = audio[end - TICK : end]
        if tick % batch == 0 or is_urgent(ring, np.array([end, engine.frame]) % (2 * RING)):
            fed.append(tick)
            facts = engine.feed(audio[engine.frame : end])
            alerts |= {fact: tick for fact in facts if isinstance(fact, Alert)}
    return alerts, fed


@pytest.mark.parametrize("booth", BOOTHS)
@pytest.mark.parametrize("kind", FAULTS)
@settings(max_examples=8)
@given(start=st.integers(RATE // 4, RATE // 2))
def test_an_alert_is_raised_at_the_same_tick_as_with_no_batches(kind, booth, start):
    audio = music(2, 2 * len(BOOTHS[booth]))
    audio[start : -RATE // 4] = FAULTS[kind](audio[start : -RATE // 4])
    prompt, batched = (play(audio, booth, batch)[0] for batch in (1, 3))
    urgent = [alert for alert in prompt if alert.active or alert.kind is AlertKind.SILENCE]
    assert kind in {alert.kind for alert in urgent}
    assert [batched[alert] for alert in urgent] == [prompt[alert] for alert in urgent]


@pytest.mark.parametrize("start", [0.3, 0.33, 0.36])
def test_a_rest_turns_severe_at_the_same_tick_as_with_no_batches(start):
    audio = music(3, 2)
    t = np.arange(len(audio))[:, None] / RATE
    audio *= np.clip(10 ** (5 * (start - t)), 2e-4 * (t < 1.6) * (1.5 + np.sin(20 * t)), 1)
    prompt, batched = (play(audio, "master", batch)[0] for batch in (1, 3))
    assert [alert.severe for alert in prompt] == [False, True]
    assert batched == prompt


def test_clean_music_and_a_fault_that_is_known_wait_for_their_batch():
    clean = music(3, 2)
    for audio in clean, FAULTS[AlertKind.CLIPPING](clean), FAULTS[AlertKind.SILENCE](clean):
        early = [tick for tick in play(audio, "master", 3)[1] if tick > 36 and tick % 3]
        assert len(early) <= 2  # at the end of each second
