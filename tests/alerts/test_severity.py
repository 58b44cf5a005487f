"""Which overloads call someone, and who had the set."""

import msgspec
import numpy as np
import pytest

from monitor.alerts.owners import Owners
from monitor.engine import Engine
from monitor.model.alerts import Alert
from monitor.model.config import Config, MasterTap, NotifyConfig, Taps
from monitor.model.events import Owner, OwnerDeclared
from monitor.model.inputs import Start
from monitor.model.taps import Layout, Tap
from monitor.outputs.notify.policy import NoticeKind, Policy, PolicySettings
from tests.alerts.booth import AlertHarness
from tests.alerts.test_programme import RATE, booth, tracks

WITH_DECK = Layout(RATE, {Tap.MASTER: (0, 1), Tap.DECK1: (2, 3)})


def music(gain, start_s, end_s, track=0):
    return (tracks()[track][start_s * RATE : end_s * RATE] * np.float32(gain)).clip(-1, 1)


def hot(start_s, end_s):
    """A few samples over, every second."""
    audio = music(1, start_s, end_s)
    audio.reshape(-1, RATE, 2)[:, :10] = 1.1
    return audio


def test_stray_overs_turn_severe_with_an_overload_and_are_minor_again_after_it():
    heard = booth().play(hot(0, 10), music(6, 10, 15), hot(15, 40)).finish()
    minor, severe, over, again = (fact for fact in heard.facts if isinstance(fact, Alert))
    assert [each.severity for each in (minor, severe, over, again)] == [
        "minor",
        "severe",
        "severe",
        "minor",
    ]
    assert (severe.raised_s, severe.t) == (minor.raised_s, 11)
    assert over.end_s == pytest.approx(15, abs=1)

    policy = Policy(PolicySettings(NotifyConfig().kinds, 300, 300))
    told = []
    for alert in minor, severe, over, again:
        policy.hear(alert, alert.t)
        told.append([notice.event for notice in policy.due(alert.t)])
    assert told == [[], [NoticeKind.ALERT], [NoticeKind.RECOVERY], []]


@pytest.mark.parametrize(
    ("in_master", "severities"),
    [
        (0, {"deck1": "minor"}),
        (0.2, {"deck1": "severe"}),
        (3, {"master": "severe", "deck1": "minor"}),
    ],
)
def test_an_overloaded_deck_calls_once_and_only_if_it_is_in_the_master(in_master, severities):
    deck = music(6, 0, 6)
    master = music(1, 30, 36) + np.roll(deck, 100, axis=0) * np.float32(in_master)
    alerts = AlertHarness(WITH_DECK).play(np.hstack([master, deck])).finish().alerts
    assert {each.tap: each.severity for each in alerts if each.kind == "clipping"} == severities


@pytest.mark.parametrize(("kind", "severity"), [("clipping", "severe"), ("flat_tops", "minor")])
def test_an_alert_stored_without_a_severity_has_its_kinds_highest(kind, severity):
    stored = {"fact": "alert", "kind": kind, "start_s": 1, "raised_s": 2}
    assert msgspec.convert(stored, Alert).severity == severity


def test_an_alert_keeps_the_owner_of_its_start_when_a_person_steps_in():
    config = Config(taps=Taps(master=MasterTap(channels=(1, 2))))
    engine = Engine(config, RATE)
    facts = engine.apply(Start()) + engine.apply(OwnerDeclared(owner=Owner.AI, t=0))
    facts += engine.feed(music(1, 0, 2)) + engine.feed(music(0, 2, 3))
    facts += engine.apply(OwnerDeclared(owner=Owner.HUMAN, t=3)) + engine.feed(music(0, 3, 6))
    assert [alert.owner for alert in engine.snapshot().alerts] == ["ai"]
    facts += engine.feed(music(1, 6, 8)) + engine.feed(music(0, 8, 12))
    stated = [(fact.active, fact.owner) for fact in facts if isinstance(fact, Alert)]
    assert stated == [(True, "ai"), (False, "ai"), (True, "human")]

    engine.apply(OwnerDeclared(owner=Owner.AI, t=12))
    engine.finish()
    facts = Engine(config, RATE).apply(Start(carry=engine.carry))
    (carried,) = (fact for fact in facts if isinstance(fact, Alert))
    assert carried.owner == Owners(facts).name(carried).owner == "human"
