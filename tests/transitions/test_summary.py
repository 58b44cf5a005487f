import subprocess
import sys

import msgspec
import pytest
from pytest import approx

from monitor.decks.declared.ramps import Ramps
from monitor.decks.estimated.estimator import Estimator
from monitor.engine import Engine
from monitor.model.events import Phrase, Track, Transport
from monitor.model.inputs import LookupMissed
from monitor.model.metric import Evidence
from monitor.model.mix import MetricFailed, MixFact, MixMetric, Rejected, TempoChanged
from monitor.simulate.plan import Scenario
from monitor.simulate.set import SimulatedSet
from monitor.transitions import measure
from monitor.transitions.summary import transitions
from monitor.transitions.windows import Blends
from tests.transitions.sets import RATE, A, B, noise, play, set_of, window, wiring

AUDIO = set_of(30, [(0, 20)], [(10, 30)])
EVENTS = [
    *(Track(d, bpm=120.0, first_beat_s=0.0, key="Am", phrases=(Phrase(16),)) for d in (A, B)),
    *(Transport(deck, True, 0.0, 1.0) for deck in (A, B)),
    *window(10, 20),
]


def unavailable(played):
    return {name for name, metric in played.metrics.items() if metric.value is None}


def broken(*args, **kwargs):
    raise ZeroDivisionError("a bug")


def test_with_the_master_alone_every_metric_says_what_it_lacks():
    played = play(noise(3)[:, None], config=wiring(0))
    assert unavailable(played) == set(MixMetric)
    for metric in played.metrics.values():
        assert metric.evidence is Evidence.UNAVAILABLE
        assert metric.reason.startswith("Needs")
        assert metric.units and metric.thresholds and metric.eligible
        assert metric.exclusions and metric.missing


def test_two_decks_and_no_transition_is_a_count_of_nothing_and_no_number():
    played = play(set_of(5, [(0, 5)], []))
    # Noise has no tempo, so nothing shows that it never changed.
    assert unavailable(played) == {"phrase_error", "tempo_change"}
    assert played.metrics["tempo_change"].missing["no_tempo_heard_s"] == 5
    for name in ("beat_error", "bass_overlap", "energy_continuity", "transition_duration"):
        value = played.metrics[name].value
        assert (value["count"], value["median"]) == (0, None)


def test_an_empty_run_has_a_summary():
    assert play(AUDIO[:0]).metrics["transition_duration"].value["count"] == 0


def test_facts_come_back_from_json_as_they_went():
    played = play(AUDIO, EVENTS)
    assert unavailable(played) == set()
    stored = msgspec.json.encode(played.facts)
    assert msgspec.json.decode(stored, type=list[MixFact]) == played.facts
    assert {"from": "deck1", "to": "deck2"}.items() < msgspec.to_builtins(played.transition).items()


def test_a_failed_look_up_is_counted():
    (fact,) = play(AUDIO[:RATE], [LookupMissed(A, "not in the library", t=0.5)]).all(Rejected)
    assert (fact.flaw, fact.detail) == ("lookup_failed", "not in the library")


@pytest.mark.parametrize(
    ("owner", "name", "metric"),
    [
        (measure, "beat_error", "beat_error"),
        (measure, "phrase_error", "phrase_error"),
        (measure, "bass_overlap", "bass_overlap"),
        (measure, "energy_continuity", "energy_continuity"),
        (measure, "harmonic_compatibility", "harmonic_compatibility"),
        (Ramps, "add", "tempo_change"),
    ],
)
def test_a_bug_in_one_metric_makes_only_that_one_missing(monkeypatch, owner, name, metric):
    monkeypatch.setattr(owner, name, broken)
    played = play(AUDIO, EVENTS, bugs=True)
    assert unavailable(played) == {metric}
    assert "ZeroDivisionError: a bug" in played.metrics[metric].reason
    assert [failure.metric for failure in played.all(MetricFailed)] == [metric]
    assert played.engine.snapshot().mix.totals.failures == {metric: 1}


def test_a_bug_in_hearing_transitions_spares_the_declared_ones(monkeypatch):
    monkeypatch.setattr(Blends, "step", broken)
    played = play(AUDIO, EVENTS, bugs=True)
    assert unavailable(played) == {"transition_duration"}
    assert played.metrics["beat_error"].missing["bugs_in_finding_transitions"] == 1
    assert unavailable(play(AUDIO, bugs=True)) == set(MixMetric)


def test_a_bug_in_measuring_one_transition_spares_the_next(monkeypatch):
    scenes = iter([broken, measure.FinishedTransition])
    monkeypatch.setattr(measure, "FinishedTransition", lambda *args: next(scenes)(*args))
    played = play(AUDIO[:, :1], [*EVENTS[:-2], *window(5, 10), *window(15, 20, B, A)], bugs=True)
    assert played.edges == [(B, A, 15, 20)]
    assert played.metrics["beat_error"].value["count"] == 1


def test_a_bug_in_the_estimator_costs_only_what_needs_it(monkeypatch):
    monkeypatch.setattr(Estimator, "feed", broken)
    assert unavailable(play(AUDIO, EVENTS, bugs=True)) == set()
    undeclared = play(AUDIO, bugs=True)
    assert len(undeclared.all(MetricFailed)) == 1
    lost = {"beat_error", "harmonic_compatibility", "tempo_change", "phrase_error"}
    assert unavailable(undeclared) == lost


def test_a_report_does_not_load_numba():
    code = "import sys, monitor.transitions.summary; sys.exit('numba' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(("declared", "edge_s", "beat_ms"), [(True, 1e-6, 0.5), (False, 1.5, 2)])
def test_the_engine_finds_the_truth_of_a_simulated_set(declared, edge_s, beat_ms):
    rate, seconds = 16_000, 155
    simulated = SimulatedSet(Scenario(seed=3, rate=rate, decks=3, declared=declared))
    engine, facts = Engine(simulated.config, rate), []
    for second in range(seconds):
        for event in simulated.events(second, second + 1):
            facts += engine.apply(event)
        facts += engine.feed(simulated.render(second * rate, rate))
    facts += engine.finish()
    truth = simulated.truth(seconds)
    for found, true in zip(transitions(facts), truth.transitions, strict=True):
        assert (found.outgoing, found.incoming) == (true.outgoing, true.incoming)
        assert (found.start_s, found.end_s) == approx((true.start_s, true.end_s), abs=edge_s)
        assert found.beat_error_ms == approx(true.beat_error_ms, abs=beat_ms)
        assert (found.bass_overlap_s < 1.5) == true.bass_swap
        if declared:
            assert found.phrase_error_beats == approx(true.phrase_error_beats, abs=0.05)
            assert (found.key_from, found.key_to) == (true.key_from, true.key_to)
    changes = [fact.change_bpm for fact in facts if isinstance(fact, TempoChanged) and fact.audible]
    assert changes == approx([c.bpm_to - c.bpm_from for c in truth.tempo_changes], abs=0.2)
