import numpy as np
import pytest
from pytest import approx

from monitor.model.events import Track, Transport
from monitor.model.metric import Evidence
from tests.transitions.sets import RATE, A, B, noise, play, set_of, summed, window, wiring

ONE_DECK = set_of(60, [(0, 60)], [])
TRACKS = [Track(deck, bpm=125.0, first_beat_s=0.0) for deck in (A, B)]


def rates(*points, deck=A, every=0.2, jitter=0.0):
    """Transport events for a rate that runs straight between (time, rate) points."""
    times = np.arange(0, 59, every)
    rate = np.interp(times, *zip(*points, strict=True))
    positions = np.append(0, np.cumsum(rate[:-1] * every))
    rate += np.random.default_rng(1).uniform(-jitter, jitter, len(times))
    rows = np.column_stack([times, positions, rate]).tolist()
    return [Transport(deck, True, position, rate, t=t) for t, position, rate in rows]


def sizes(events, audio=ONE_DECK, config=None):
    return [change.change_bpm for change in play(audio, TRACKS + events, config).changes]


@pytest.mark.parametrize("every", [0.05, 0.25, 1, 2])
def test_a_ramp_is_one_change_however_it_is_sent(every):
    played = play(ONE_DECK, TRACKS + rates((10, 1), (18, 1.032), every=every))
    (change,) = played.changes
    assert (change.bpm_from, change.bpm_to, change.bpm_per_s) == approx((125, 129, 0.5))
    assert (change.start_s, change.end_s) == approx((10 + every, 18))
    metric = played.metrics["tempo_change"]
    assert (metric.value["count"], metric.value["max_change_bpm"]) == (1, approx(4))
    assert (metric.evidence, metric.eligible) == (Evidence.DECLARED, {"audible_deck_s": 60})


def test_a_step_between_sparse_events_has_a_size_but_no_rate():
    steps = [Transport(A, True, 0, 1), Transport(A, True, 30, 0.96, t=30)]
    (change,) = play(ONE_DECK, TRACKS + steps).changes
    assert (change.start_s, change.change_bpm, change.bpm_per_s) == (30, approx(-5), None)


@pytest.mark.parametrize(
    ("points", "expected"),
    [
        ([(5, 1), (50, 1.016)], [2]),
        ([(10, 1), (14, 1.04), (30, 1.04), (34, 1.016)], [5, -3]),
        ([(10, 1), (18, 1.04), (26, 1)], [5, -5]),
        ([(10, 1), (10.2, 1.04), (10.8, 1.04), (11, 1)], []),
        ([(10, 1), (11, 1.001)], []),
        ([(10, 1), (10.2, 1.05), (10.6, 1.05), (11, 1.04)], [5]),
        ([(55, 1), (58, 1.04)], [5]),
    ],
    ids=["slow", "two", "up and down", "nudge", "tiny", "overshoot", "at the end"],
)
def test_changes_are_counted_by_where_the_rate_settles(points, expected):
    assert sizes(rates(*points)) == approx(expected, abs=0.1)


@pytest.mark.parametrize("jitter", [0.0002, 0.001, 0.003])
def test_rate_jitter_is_no_change_and_does_not_split_one(jitter):
    assert sizes(rates((0, 1), jitter=jitter)) == []
    assert sizes(rates((20, 1), (28, 1.04), jitter=jitter)) == approx([5], abs=0.5)


def test_a_change_on_a_deck_that_is_not_audible_is_excluded():
    events = rates((10, 1), (14, 1.04), deck=B)
    metric = play(set_of(60, [(0, 40)], [(20, 60)]), TRACKS + events).metrics["tempo_change"]
    assert (metric.value["count"], metric.exclusions["deck_not_audible"]) == (0, 1)


def test_a_restart_or_a_new_track_at_another_rate_is_no_change():
    events = [
        Transport(A, True, 0, 1),
        Transport(A, True, 10, 0.8, t=10),
        Transport(A, False, 10.1, 0.8, t=10.2),
        Transport(A, True, 10.1, 1.05, t=11),
        Track(A, bpm=100.0, t=30),
        Transport(A, True, 0, 1.2, t=30),
    ]
    assert sizes(events) == []


def test_without_taps_declared_windows_say_which_deck_is_in_the_mix():
    events = rates((5, 1), (8, 1.016)) + rates((5, 1), (8, 1.04), (40, 1.04), (44, 1), deck=B)
    played = play(ONE_DECK[:, :1].copy(), TRACKS + events + window(20, 30), wiring(0))
    metric = played.metrics["tempo_change"]
    assert [(c["deck"], c["change_bpm"]) for c in metric.value["changes"]] == [(A, 2), (B, -5)]
    assert metric.exclusions["deck_not_audible"] == 1


def test_a_change_counts_even_when_the_tracks_tempo_is_unknown():
    value = play(ONE_DECK, rates((10, 1), (12, 1.04))).metrics["tempo_change"].value
    assert (value["count"], value["max_change_bpm"]) == (1, None)
    assert value["changes"][0]["change_percent"] == approx(4)


def test_a_ramp_is_estimated_only_where_no_transport_is_declared():
    bpm = np.interp(np.arange(60 * RATE) / RATE, (25, 33), (125, 130))
    since_beat = np.cumsum(bpm / 60 / RATE) % 1
    audio = summed(noise(60, level=0.3) * np.exp(-since_beat * 15), np.zeros(60 * RATE))
    (heard,) = play(audio).changes
    assert (heard.change_bpm, heard.evidence) == (approx(5, abs=0.3), Evidence.ESTIMATED)
    (told,) = play(audio, TRACKS + rates((25, 1), (33, 1.04))).changes
    assert told.evidence is Evidence.DECLARED
