import msgspec
import pytest

from monitor.model.alerts import Alert, AlertKind
from monitor.model.events import Owner, OwnerDeclared
from monitor.model.ownership import Contest, Note
from monitor.ownership.summary import ownership_spans, poisson_interval, takeover_metric, takeovers
from tests.ownership.booth import PORTS, act, configured, play, stream, tap


@pytest.mark.parametrize(
    ("count", "published"),
    [(0, (0, 3.689)), (1, (0.0253, 5.572)), (10, (4.795, 18.39)), (100, (81.36, 121.63))],
)
def test_the_poisson_interval_matches_the_tables(count, published):
    assert poisson_interval(count) == pytest.approx(published, rel=1e-3)


def test_the_metric_gives_the_rate_and_its_interval():
    value = play([*tap(30), act(90)]).metric.value
    assert (value["count"], value["ai_minutes"], value["per_ai_minute"]) == (1, 1, 1)
    assert value["interval_95"] == pytest.approx([0.025318, 5.571643])
    assert value["on_unknown_controls"] == 1


def test_with_no_ai_minutes_the_rate_is_unknown():
    value = play(tap(30), opening=[]).metric.value
    assert (value["count"], value["per_ai_minute"], value["interval_95"]) == (0, None, None)


def test_an_announced_takeover_is_declared_evidence():
    config = configured(midi=PORTS[:1], ownership={"self_reported": True})
    night = play([OwnerDeclared(t=30, owner=Owner.HUMAN, reason="bad key")], config)
    assert (night.metric.evidence, night.metric.value["on_unknown_controls"]) == ("declared", 0)
    assert (night.takeovers[0].declared, night.takeovers[0].reason) == (True, "bad key")


def test_a_takeover_records_what_happened_in_it_and_just_before():
    fight = [act(58 + i / 10) for i in range(61)]
    night = play([*tap(60), *stream(62, 0.01, 19, range(20)), *tap(63), *fight, act(90)])
    alerts = [
        Alert(kind=AlertKind.CLIPPING, start_s=start, raised_s=start, end_s=end)
        for start, end in [(5, 20), (25, None), (25, 31), (61, 62)]
    ]
    blends = [("deck1", "deck2", 1, 10), ("deck2", "deck1", 50, None), ("deck1", "deck2", 70, 80)]
    (takeover,) = takeovers(night.facts, 120, alerts, blends)
    assert takeover.controls == ("ch1 note 11", "ch1 cc 19")
    assert (takeover.held_s, takeover.end_s, takeover.contested_s) == (30, 90, pytest.approx(4))
    assert [(alert.start_s, alert.end_s) for alert in takeover.alerts] == [(25, 31)]
    assert msgspec.to_builtins(takeover.transition)["from"] == "deck2"


def test_a_takeover_marked_planned_stays_in_the_journal_and_leaves_the_count():
    night = play([*tap(30), act(50), *tap(80)])
    notes = [
        Note(takeover=number, text="sound check", planned=planned, written_at="2027-01-02T12:00Z")
        for number, planned in [(1, True), (1, None), (2, True), (2, False)]
    ]
    assert [entry.planned for entry in takeovers(night.facts, 120, notes=notes)] == [True, False]
    metric = takeover_metric(night.facts, 120, night.config, notes)
    assert (metric.value["count"], metric.exclusions["marked_planned"]) == (1, 1)


def test_a_killed_run_has_its_open_takeover_and_its_contested_time():
    night = play([*tap(30), *(act(30 + i / 10) for i in range(80))])
    cut = [i for i, fact in enumerate(night.facts) if isinstance(fact, Contest)][4]
    (takeover,) = takeovers(night.facts[: cut + 1], 35.5)
    assert (takeover.end_s, takeover.held_s) == (None, 5.5)
    assert takeover.contested_s == pytest.approx(5, abs=0.5)
    assert ownership_spans([], 10) == []
