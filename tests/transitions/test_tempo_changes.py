import numpy as np
import pytest
from msgspec.structs import replace
from pytest import approx

from monitor.decks.declared.ramps import Ramps
from monitor.model.config import MixConfig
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


def beat_with(*points):
    bpm = 125 * np.interp(np.arange(60 * RATE) / RATE, *zip(*points, strict=True))
    since_beat = np.cumsum(bpm / 60 / RATE) % 1
    return summed(noise(60, level=0.3) * np.exp(-since_beat * 15), np.zeros(60 * RATE))


@pytest.mark.parametrize(("rate", "every"), [(0.92, 0.2), (0.92, 100), (1.012, 0.5)])
def test_a_change_that_the_rate_denies_is_taken_from_the_audio(rate, every):
    points = (25, 1), (29, rate)
    denied = [replace(event, rate=1.0) for event in rates(*points, every=every)]
    played = play(beat_with(*points), TRACKS + denied)
    (change,) = played.changes
    assert change.change_bpm == approx(125 * (rate - 1), abs=0.2)
    assert change.evidence is Evidence.ESTIMATED
    assert played.metrics["tempo_change"].exclusions[played.flaws[0]] == 1


def test_the_drift_of_a_declared_grid_is_no_change_though_it_is_heard():
    beats = tuple(np.cumsum([0] + [0.48] * 52 + [0.48 / 0.95] * 80).tolist())
    events = [Track(A, beats_s=beats), *rates((0, 1))]
    assert play(beat_with((24.9, 1), (25, 0.95)), events).changes == []


def test_with_no_audio_to_ask_a_rate_that_its_positions_belie_is_not_watched():
    denied = [replace(event, rate=1.0) for event in rates((20, 1), (21, 0.92))]
    metric = play(ONE_DECK[:, :1].copy(), TRACKS + denied, wiring(0)).metrics["tempo_change"]
    assert (metric.eligible["audible_deck_s"], metric.missing["no_tempo_heard_s"]) == (20, 40)
    assert metric.exclusions["playhead_disagrees_with_rate"] == 1


@pytest.mark.parametrize(("bpm", "size"), [(70, 0.05), (140, -0.07), (130, 0.23)])
def test_a_ramp_in_steps_of_a_bar_is_one_change_though_the_bars_then_wobble(bpm, size):
    """As when each bar is stretched onto another track's, by beats that are rounded to 10 ms."""
    for seed in range(20):
        wobble = np.diff(np.random.default_rng(seed).uniform(-0.005, 0.005, 9)) * bpm / 240
        steps = np.r_[np.ones(4), np.linspace(1, 1 + size, 8), (1 + size) * (1 + wobble)]
        ramps, moves, t = Ramps(MixConfig()), [], 0.0
        for rate in steps.tolist():
            moves += ramps.add(Transport(A, True, 0, rate, t=t), bpm)
            t += 240 / bpm / rate
        (move,) = moves + ramps.settle()
        assert move.rate_to - move.rate_from == approx(size, abs=0.008)


def test_two_tracks_on_one_hissing_tap_are_no_change():
    audio = beat_with((29, 1), (30, 1.04))
    audio[24 * RATE : 32 * RATE] = 0
    assert play(audio + noise(60, 5, level=0.008)[:, None]).changes == []
