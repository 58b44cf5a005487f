"""What holds for any audio, and what people are told."""

import subprocess
import sys
from itertools import cycle

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.model.alerts import ALERTS, Alert, AlertFact, AlertKind, describe
from monitor.model.config import (
    Config,
    DeadChannelConfig,
    DeckTap,
    FaderPoint,
    Limiter,
    SilenceConfig,
    Taps,
)
from monitor.model.taps import Tap
from tests import needs
from tests.alerts.booth import AlertHarness
from tests.meter.signals import layout_of, noise

QUICK = Config(silence=SilenceConfig(hold_s=0.5), dead_channel=DeadChannelConfig(hold_s=1))
FAULTS = {
    "none": lambda audio: audio,
    "silence": lambda audio: audio * 0,
    "faint": lambda audio: audio / 14,
    "overload": lambda audio: audio * 30,
    "flat tops": lambda audio: np.cumsum(audio, axis=0).clip(-0.5, 0.5),
    "dead channel": lambda audio: audio * np.float32([0, 1, 1]),
    "nan": lambda audio: audio * np.nan,
    "gap": None,
    "plan": None,
}
scenes = st.lists(st.tuples(st.sampled_from([*FAULTS]), st.floats(0.001, 1.5)), max_size=8)


def perform(scene, rate, sizes):
    booth = AlertHarness(layout_of(np.empty((0, 3)), rate), QUICK)
    sizes, silent_s = cycle(sizes), 0
    for fault, seconds in scene:
        if fault == "plan":
            booth.plan(seconds)
            continue
        audio = noise(-26, seconds, rate, channels=3)
        audio = audio if fault == "gap" else FAULTS[fault](audio)
        while len(audio):
            block, audio = np.split(audio, [next(sizes)])
            booth.lose(len(block) / rate) if fault == "gap" else booth.play(block)
            assert booth.watch.silent_s >= silent_s
            silent_s = booth.watch.silent_s
            if len(block) == 1:
                booth.meter.levels()
    return booth.finish()


@given(scenes, st.sampled_from([8000, 11025, 44100]), st.lists(st.integers(50, 3000), min_size=1))
def test_block_size_changes_no_bit_of_the_readings_or_the_facts(scene, rate, sizes):
    whole, pieces = perform(scene, rate, [10**6]), perform(scene, rate, [1, *sizes])
    assert pieces.readings.tobytes() == whole.readings.tobytes()
    assert pieces.facts == whole.facts


@given(scenes)
def test_facts_come_in_order_and_each_alert_is_raised_before_it_clears(scene):
    booth = perform(scene, 11025, [4096])
    facts = msgspec.json.decode(msgspec.json.encode(booth.facts), type=list[AlertFact])
    assert facts == booth.facts == sorted(facts, key=lambda fact: fact.t)
    active = set()
    for alert in (fact for fact in facts if isinstance(fact, Alert)):
        if alert.active and alert.t == alert.severe_s:  # it turns severe
            assert alert.subject in active
            continue
        assert alert.active != (alert.subject in active)
        active ^= {alert.subject}
        assert 0 <= alert.start_s <= alert.raised_s <= alert.t <= booth.t
        assert alert.active or alert.start_s <= alert.end_s <= alert.cleared_s


def test_the_clipping_metric_says_where_each_tap_sits():
    config = Config(taps=Taps(deck1=DeckTap((1, 2), FaderPoint.POST, Limiter.PRE)))
    booth = AlertHarness(config.taps.layout(48000), config).play(noise(-20, 1, channels=4))
    value = booth.clipping.value
    assert (value["fraction"], value["sum_of_decks"]) == (0, True)
    assert (value["taps"]["deck1"]["limiter"], value["taps"]["deck1"]["fader"]) == ("pre", "post")


def test_a_run_without_audio_has_neither_metric():
    booth = AlertHarness().finish()
    assert booth.silence.evidence == booth.clipping.evidence == "unavailable"


@pytest.mark.parametrize("kind", AlertKind)
def test_every_kind_has_its_text_and_its_section_in_the_manual(kind):
    assert ALERTS[kind].notifies == (kind not in ("flat_tops", "level", "repeat"))
    assert f"### `{kind}`" in (needs.ROOT / "docs/alerts.md").read_text()


def test_an_alert_is_described_with_its_place_and_its_recovery_with_its_duration():
    alert = Alert(kind=AlertKind.SILENCE, tap=Tap.MASTER, start_s=1, raised_s=4, detail="why")
    assert describe(alert) == "Silence on master: why"
    over = msgspec.structs.replace(alert, end_s=126, cleared_s=126)
    assert describe(over) == "Silence on master is over, after 2 min 5 s"


def test_results_need_no_numba():
    code = "import sys, monitor.alerts.summary, monitor.model.alerts; exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
