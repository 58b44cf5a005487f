from types import SimpleNamespace as Fields

from hypothesis import given
from hypothesis import strategies as st

from monitor.model.alerts import AlertKind
from monitor.report.coverage import AlertTimes
from monitor.report.intervals import without
from monitor.report.result import Lack, Unwatched

spans = st.lists(st.tuples(st.integers(0, 20), st.integers(0, 20)).map(sorted), max_size=5)


def seconds(intervals):
    return {second for span in intervals for second in range(*span)}


@given(spans, spans)
def test_holes_are_cut_out_of_intervals(intervals, holes):
    left = without(intervals, map(tuple, holes))
    assert seconds(left) == seconds(intervals) - seconds(holes)


@given(spans, spans)
def test_an_alert_of_the_sound_lasts_only_as_long_as_it_was_heard(faults, gaps):
    times = AlertTimes(Fields(unwatched=[Unwatched(Lack.AUDIO, *gap) for gap in gaps]))
    for kind, unheard in (AlertKind.SILENCE, gaps), (AlertKind.AI_LOST, []):
        alerts = [Fields(kind=kind, start_s=start, end_s=end) for start, end in faults]
        assert times.lasted_s(alerts) == len(seconds(faults) - seconds(unheard))
