import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from monitor.model.events import Producer, Track, Transport
from monitor.model.metric import Evidence
from monitor.model.mix import MixMetric, RejectionReason, Transition, TransitionStatus
from monitor.model.taps import Tap
from tests.transitions.sets import (
    RATE,
    A,
    B,
    C,
    fader,
    noise,
    play,
    set_of,
    summed,
    window,
    wiring,
)

DURATION = MixMetric.TRANSITION_DURATION


def near(t):
    return approx(t, abs=0.11)


def test_a_blend_is_stated_at_its_start_and_when_it_is_measured():
    played = play(set_of(32, [(0, 20)], [(10, 32)]))
    started, measured = played.all(Transition)
    assert (started.status, started.t, started.end_s) == (
        TransitionStatus.STARTED,
        near(10.1),
        None,
    )
    assert (measured.id, measured.t) == (started.id, approx(28, abs=0.2))
    assert played.edges == [(A, B, near(10), near(20))]
    assert measured.duration_frames == round((measured.end_s - measured.start_s) * RATE)


def test_a_fade_is_audible_from_the_stated_loudness():
    level = fader(30, (10, -80), (20, -20))
    incoming = noise(30, 1, level=1) * 10 ** (level / 20)
    outgoing = noise(30) * fader(30, (22, 1), (22.001, 0))
    start_s = play(summed(outgoing, incoming)).transition.start_s
    louder_s = play(summed(outgoing, incoming), config=wiring(audible_lufs=-38)).transition.start_s
    assert start_s == approx(14.7, abs=0.3)
    assert louder_s - start_s == approx(2, abs=0.2)


@pytest.mark.parametrize("pause", [-0.05, 0, 0.5, 1.8])
def test_a_cut_lasts_nothing_even_with_a_short_pause(pause):
    played = play(set_of(24, [(0, 10.04)], [(10.04 + pause, 24)]))
    cut = played.transition
    assert (cut.start_s, cut.duration_frames, cut.bass_overlap_s) == (near(10 + pause), 0, 0)
    assert cut.loudness_change_lu == approx(0, abs=0.2)
    assert played.metrics["beat_error"].exclusions["cut"] == 1


@pytest.mark.parametrize(
    ("first", "second", "outcomes"),
    [
        ([(0, 30)], [], []),
        ([(0, 10), (15, 30)], [], []),
        ([(0, 10)], [(14, 30)], []),
        ([(0, 30)], [(10, 16)], [TransitionStatus.ABANDONED]),
        ([(0, 20)], [(10, 20)], [TransitionStatus.ABANDONED]),
        ([(0, 10)], [(11, 11.05)], [TransitionStatus.ABANDONED]),
        ([(0, 30)], [(20, 30)], [TransitionStatus.UNFINISHED]),
        ([(0, 10)], [(0, 30)], [TransitionStatus.PARTIAL]),
        ([(0, 30)], [(0, 10)], [TransitionStatus.PARTIAL]),
    ],
    ids=[
        *("one deck", "a long breakdown", "a new start after silence", "abandoned"),
        *("both stop", "a click", "ends mid-blend", "starts mid-blend", "the other way"),
    ],
)
def test_what_is_not_a_completed_transition_is_not_listed(first, second, outcomes):
    played = play(set_of(30, first, second))
    assert (played.transitions, played.outcomes) == ([], outcomes)
    metric = played.metrics[DURATION]
    assert sum(metric.exclusions.values()) + metric.missing["edge_not_captured"] == len(outcomes)
    assert (metric.value["count"], metric.value["median"]) == (0, None)
    assert not played.engine.in_transition


def test_short_breakdowns_inside_a_blend_are_bridged():
    played = play(set_of(30, [(0, 12), (13.7, 20)], [(10, 15), (16.7, 30)]))
    assert played.edges == [(A, B, near(10), near(20))]
    assert played.outcomes == [TransitionStatus.MEASURED]


def test_a_second_attempt_after_an_abandoned_one_counts_from_its_own_start():
    played = play(set_of(30, [(0, 22)], [(5, 9), (15, 30)]))
    assert played.edges == [(A, B, near(15), near(22))]
    assert played.metrics[DURATION].exclusions["abandoned"] == 1


def test_three_decks_blend_in_the_order_that_they_came_in():
    played = play(set_of(30, [(0, 15)], [(5, 20)], [(10, 30)]))
    assert played.edges == [(A, B, near(5), near(15)), (B, C, near(10), near(20))]


def test_when_the_middle_deck_leaves_the_third_blends_from_the_first():
    played = play(set_of(30, [(0, 20)], [(5, 13)], [(10, 30)]))
    assert played.edges == [(A, C, near(10), near(20))]
    assert TransitionStatus.ABANDONED in played.outcomes


def test_a_loop_that_plays_all_along_does_not_hide_the_blends_over_it():
    played = play(set_of(150, [(2, 135)], [(125, 150)], [(0, 150)]))
    assert played.edges == [(A, B, near(125), near(135))]


def test_back_to_back_transitions_are_both_found():
    played = play(set_of(30, [(0, 10), (12.5, 30)], [(5, 17)]))
    assert played.edges == [(A, B, near(5), near(10)), (B, A, near(12.5), near(17))]


def test_a_file_that_ends_right_after_a_blend_has_it_but_not_its_energy():
    blend = play(set_of(21, [(0, 20)], [(10, 21)])).transition
    assert (blend.end_s, blend.loudness_change_lu) == (near(20), None)


def test_a_gap_in_capture_is_not_a_deck_leaving():
    played = play(set_of(30, [(0, 20)], [(10, 30)]), gaps=[(3, 7), (13, 17)])
    assert played.edges == [(A, B, near(10), near(20))]
    assert played.metrics[DURATION].missing["gap_s"] == approx(8)


@pytest.mark.parametrize("gap", [(8, 13), (18, 23), (8, 23)])
def test_an_edge_inside_a_gap_is_missing(gap):
    played = play(set_of(34, [(0, 20)], [(10, 34)]), gaps=[gap])
    assert played.outcomes == [TransitionStatus.PARTIAL]


def test_a_declared_window_needs_no_deck_taps_and_is_right_to_the_frame():
    played = play(summed(noise(30))[:, :1], window(10.0625, 20.250125), wiring(0))
    assert played.transition.duration_frames == 162_001 - 80_500
    available = {name for name, m in played.metrics.items() if m.value is not None}
    assert available == {"transition_duration", "energy_continuity"}
    assert all(m.reason for name, m in played.metrics.items() if name not in available)


@pytest.mark.parametrize(("start", "end"), [(9, 21), (11, 19), (4, 35), (8.5, 9)])
def test_a_declared_window_and_the_same_one_heard_are_one_transition(start, end):
    played = play(set_of(50, [(0, 20)], [(10, 50)]), window(start, end))
    assert played.edges == [(A, B, start, end)]
    assert [each.status for each in played.all(Transition)] == [
        TransitionStatus.STARTED,
        TransitionStatus.MEASURED,
    ]
    assert played.metrics[DURATION].evidence is Evidence.DECLARED


def test_a_long_breakdown_inside_a_declared_window_adds_no_transition():
    played = play(set_of(45, [(0, 14), (18, 30)], [(10, 22), (25, 45)]), window(10, 30))
    assert played.edges == [(A, B, 10, 30)]


def test_a_declaration_that_comes_late_corrects_what_was_heard():
    late = [(35, event) for event in window(9.5, 20.5)]
    played = play(set_of(40, [(0, 20)], [(10, 40)]), late, watch=[39])
    assert played.edges == [(A, B, 9.5, 20.5)]
    assert played.states[39].totals.transitions == 1


def test_the_audio_supplies_an_edge_that_was_not_declared():
    audio = set_of(30, [(0, 20)], [(10, 30)])
    assert play(audio, window(9, None)).edges == [(A, B, 9, near(20))]
    only_end = play(audio, window(None, 21))
    assert only_end.edges == [(A, B, near(10), 21)]
    assert only_end.metrics[DURATION].evidence is Evidence.MIXED


def test_unmatched_declarations_are_counted():
    events = [*window(None, 2), *window(5, None), *window(12, 15), *window(25, None, B, A)]
    played = play(summed(noise(30))[:, :1], events, wiring(0))
    assert played.edges == [(A, B, 12, 15)]
    assert played.flaws == [RejectionReason.END_WITHOUT_START]
    counted = {"abandoned": 1, "unfinished": 1, "end_without_start": 1}
    assert played.metrics[DURATION].exclusions == counted


def test_a_window_that_never_ends_does_not_hold_up_the_rollover_for_ever():
    def busy_after(seconds):
        audio, config = summed(noise(seconds))[:, :1], wiring(0, max_transition_s=10)
        return play(audio, window(1, None), config, finish=False).engine.in_transition

    assert (busy_after(10), busy_after(12)) == (True, False)


def test_a_flood_of_windows_is_refused_past_a_bound():
    events = [event for n in range(100) for event in window(1 + n / 100, 1.005 + n / 100)]
    played = play(summed(noise(3))[:, :1], events, wiring(0))
    assert len(played.transitions) == 64
    assert played.flaws.count(RejectionReason.TOO_MANY_WINDOWS) == 36


def test_a_killed_run_counts_its_open_transition_as_unfinished():
    played = play(set_of(30, [(0, 10), (25, 30)], [(5, 30)]), finish=False)
    assert len(played.transitions) == played.metrics[DURATION].exclusions["unfinished"] == 1


times = st.integers(0, 300).map(lambda tenths: tenths / 10)
spans = st.lists(st.tuples(times, times).map(sorted), max_size=3)
decks = st.sampled_from([A, B, C, Tap.DECK4])
declarations = st.one_of(
    st.builds(
        lambda edges, order: window(*edges, *order[:2]),
        st.tuples(st.none() | times, st.none() | times),
        st.permutations([A, B, C]),
    ),
    st.builds(
        Transport,
        decks,
        st.booleans(),
        st.floats(-10, 100),
        st.sampled_from([-1.0, 0.0, 0.5, 1.0, 1.04, 100.0]),
        snapshot=st.none() | st.integers(0, 2),
        t=times,
        on_arrival=st.booleans(),
    ).map(lambda event: [event]),
    st.builds(
        Track,
        decks,
        bpm=st.sampled_from([None, 20.0, 128.0, 500.0]),
        first_beat_s=st.sampled_from([None, 0.0]),
        key=st.sampled_from([None, "Am", "?"]),
        same_track=st.booleans(),
        producer=st.sampled_from([None, *Producer]),
        t=times,
    ).map(lambda event: [event]),
)


@settings(max_examples=20)
@given(
    st.tuples(spans, spans, spans),
    st.lists(st.tuples(st.sampled_from([0, 0, -0.5, 12]), declarations), max_size=25),
    spans,
    st.integers(1, 9),
)
def test_facts_do_not_depend_on_grouping_or_watchers(heard, declared, gaps, group):
    audio = set_of(30, *heard)
    audio[::50_001, 1] = np.nan
    events = [(event.t + delay, event) for delay, some in declared for event in some]
    played = play(audio, events, gaps=gaps)
    again = play(audio, events, gaps=gaps, group=group, watch=np.arange(0, 30, 1.3))
    assert played.facts == again.facts
    assert "nan" not in repr(played.facts) and "np." not in repr(played.facts)
    assert not played.engine.in_transition
    assert all(each.duration_frames >= 0 for each in played.transitions)
