"""The exporter, fed by the real engine, and the shipped rules under Prometheus's own tools."""

import re
import subprocess
from itertools import pairwise

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import fields, replace
from prometheus_client import generate_latest

from monitor.engine import Engine
from monitor.model.alerts import ALERTS
from monitor.model.inputs import Gap, Start, StorageStatus
from monitor.model.levels import Levels
from monitor.model.mix import Transition, TransitionStatus
from monitor.model.taps import Tap
from monitor.outputs.notify.policy import SWITCHED_OFF
from monitor.outputs.prometheus import Exporter, TotalsAcrossRuns
from monitor.outputs.state import Health, PeakHold, state_of
from monitor.simulate.plan import Scenario
from monitor.simulate.set import SimulatedSet
from tests import needs

CONFIGS = needs.ROOT / "configs" / "prometheus"
GROUPS = yaml.safe_load((CONFIGS / "rules.yml").read_text())["groups"]
RULES = [rule for group in GROUPS for rule in group["rules"] if "alert" in rule]
RATE = 16_000
SET = SimulatedSet(Scenario(rate=RATE))
HEALTH = Health(**{field.name: 0 for field in fields(Health)})


class ExporterHarness:
    """Tells an exporter what an engine says, in the order in which the daemon does."""

    def __init__(self):
        self.exporter = Exporter(SET.config)
        self.runs = 0
        self._begin(None)

    def apply(self, event):
        self._tell(self.engine.apply(event))

    def feed(self, block):
        self._tell(self.engine.feed(block))

    def roll_over(self):
        self._tell(self.engine.finish())
        self._begin(self.engine.carry)

    def value(self, name, **labels):
        return self.exporter.registry.get_sample_value(f"setwatch_{name}", labels)

    def counters(self):
        return {
            (sample.name, *sample.labels.values()): sample.value
            for family in self.exporter.collect()
            for sample in family.samples
            if family.type == "counter"
        }

    def _begin(self, carry):
        self.runs += 1
        self.engine = Engine(SET.config, RATE)
        self.apply(Start(carry))

    def _tell(self, facts):
        for fact in facts:
            self.exporter.on_fact(fact)
        self.exporter.on_state(state_of(f"run{self.runs}", RATE, self.engine.snapshot(), HEALTH))


def tone(seconds, level=0.1):
    wave = level * np.sin(np.arange(round(seconds * RATE)) * np.pi / 8)
    return np.tile(wave[:, None], 6).astype(np.float32)


def night(seconds, roll_over_every):
    """The counters after each second."""
    booth, history, began = ExporterHarness(), [], 0
    for second in range(seconds):
        for event in SET.events(second, second + 1):
            booth.apply(replace(event, t=event.t - began))
        booth.feed(SET.render(second * RATE, RATE))
        history.append(booth.counters())
        if second + 1 - began >= roll_over_every and not booth.engine.in_transition:
            booth.roll_over()
            began = second + 1
    return history


def test_rollovers_change_no_count():
    seconds = 75
    whole, rolled = night(seconds, seconds), night(seconds, 2)
    for before, after in pairwise(rolled):
        assert after.keys() == before.keys()
        assert all(after[key] >= before[key] for key in before)
    for key in [
        ("setwatch_takeovers_total",),
        ("setwatch_transitions_total",),
        ("setwatch_audio_frames_total",),
        ("setwatch_clipped_samples_total", "master"),
        ("setwatch_alerts_total", "silence", "master"),
        ("setwatch_alerts_total", "clipping", "master"),
    ]:
        assert rolled[-1][key] == whole[-1][key] > 0, key
    for key in [("setwatch_silent_seconds_total",), ("setwatch_ai_controlled_seconds_total",)]:
        assert rolled[-1][key] == pytest.approx(whole[-1][key], abs=0.5), key


def test_a_count_that_is_taken_back_does_not_lower_its_total():
    totals = TotalsAcrossRuns()
    for count in (3, 2):
        totals.update({"takeovers": count})
    assert totals.now == {"takeovers": 3}
    totals.next_run()
    totals.update({"takeovers": 1})
    assert totals.now == {"takeovers": 4}


def test_an_alert_counts_once_however_often_it_is_stated():
    booth = ExporterHarness()
    booth.apply(StorageStatus("the disk is full", t=0))
    booth.apply(StorageStatus("the disk has stalled", t=0))
    booth.roll_over()
    assert booth.value("alerts_total", kind="storage", tap="") == 1
    assert booth.value("alert_active", kind="storage", tap="") == 1
    booth.apply(StorageStatus(None, t=0))
    assert booth.value("alert_active", kind="storage", tap="") == 0
    booth.apply(StorageStatus("the disk is full", t=0))
    assert booth.value("alerts_total", kind="storage", tap="") == 2


def test_a_transition_is_observed_once_though_its_id_returns_in_the_next_run():
    booth = ExporterHarness()
    decks = {"outgoing": Tap.DECK1, "incoming": Tap.DECK2}
    blend = Transition(
        t=9, id=1, status=TransitionStatus.MEASURED, start_s=1, duration_s=8, **decks
    )
    for _ in range(2):
        booth.exporter.on_fact(blend)
        booth.exporter.on_fact(blend)
        booth.roll_over()
    assert booth.value("transition_duration_seconds_sum") == 16
    assert booth.value("beat_error_seconds_count") == 0


def test_a_ports_name_loses_its_terminal_escapes():
    config = replace(SET.config, midi=(replace(SET.config.midi[0], port="DJ\x1b[2J\x9b"),))
    exporter, engine = Exporter(config), Engine(config, RATE)
    engine.apply(Start())
    exporter.on_state(state_of("run", RATE, engine.snapshot(), HEALTH))
    text = generate_latest(exporter.registry).decode()
    assert 'port="DJ\ufffd[2J\ufffd"' in text
    assert not {"\x1b", "\x9b"} & set(text)


def test_a_lost_tap_has_its_series_from_the_start():
    booth = ExporterHarness()
    assert booth.value("alerts_total", kind="audio_lost", tap="deck1") == 0
    audio = tone(1)
    audio[:, 2] = np.nan
    booth.feed(audio)
    assert booth.value("alert_active", kind="audio_lost", tap="deck1") == 1


def test_an_overload_between_two_scrapes_still_shows():
    booth = ExporterHarness()
    for block in (tone(0.1, level=2), *[tone(1)] * 6):
        booth.feed(block)
    assert booth.value("peak_dbfs", tap="master") == pytest.approx(-20, abs=0.01)
    assert booth.value("alert_active", kind="clipping", tap="master") == 0
    assert booth.value("alerts_total", kind="clipping", tap="master") == 1
    for _ in range(2):  # one scraper takes nothing from another
        assert booth.value("recent_peak_dbfs", tap="master") == pytest.approx(6.02, abs=0.01)


@given(st.lists(st.none() | st.floats(-120, 6)))
def test_a_held_peak_is_the_highest_of_its_window(levels):
    hold = PeakHold(3)
    for now, level in enumerate(levels):
        hold.add(now, {Tap.MASTER: Levels(peak_dbfs=level)})
        known = [each for each in levels[max(now - 3, 0) : now + 1] if each is not None]
        assert hold.highest("peak_dbfs").get(Tap.MASTER) == max(known, default=None)


def test_unknown_levels_are_absent():
    booth = ExporterHarness()
    assert booth.value("recent_peak_dbfs", tap="master") is None
    booth.feed(tone(1))
    assert booth.value("momentary_lufs", tap="master") < 0
    booth.apply(Gap(RATE))
    for name in ("peak_dbfs", "momentary_lufs"):
        assert booth.value(name, tap="master") is None
    assert booth.value("beat_offset_seconds") is None


@pytest.mark.parametrize(
    "command",
    [
        "promtool check rules --lint-fatal rules.yml",
        "promtool check config prometheus.yml",
        "promtool test rules rules.test.yml",
        "amtool check-config alertmanager.yml",
    ],
)
def test_the_shipped_files_pass(command):
    program, *arguments = command.split()
    subprocess.run([needs.program(program), *arguments], cwd=CONFIGS, check=True)


def test_the_rules_tell_of_the_same_alerts_at_the_same_hours_as_the_daemon():
    by_kind = {kind: rule for rule in RULES for kind in re.findall(r'kind="(\w+)"', rule["expr"])}
    paging = {kind for kind, rule in by_kind.items() if rule["labels"]["severity"] != "info"}
    assert paging == {kind for kind, text in ALERTS.items() if text.notifies}
    for kind, rule in by_kind.items():
        assert ("setwatch:closed" in rule["expr"]) == (kind in SWITCHED_OFF), kind


def test_every_rule_is_tested_and_in_the_manual():
    for path in (CONFIGS / "rules.test.yml", needs.ROOT / "docs" / "prometheus.md"):
        assert set(re.findall(r"Setwatch\w+", path.read_text())) == {r["alert"] for r in RULES}
