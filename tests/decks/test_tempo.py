import numpy as np
import pytest
from pytest import approx

from tests.decks.music import OUT, beats_at, chords, clock, drums, hear

TIME = clock(40)
NOISE = np.random.default_rng(0).normal(0, 0.1, len(TIME))


def changes_of(times_s, bpms, time=TIME):
    return hear(drums(beats_at(time, np.interp(time, times_s, bpms))))[1]


@pytest.mark.parametrize(("played", "reported"), [(95, 95), (127.3, 127.3), (174, 174), (70, 140)])
def test_a_steady_tempo_is_measured_and_never_changes(played, reported):
    estimator, changes = hear(drums(TIME * played / 60))
    assert estimator.tempo(OUT, 5, 20) == approx(reported, abs=0.05)
    assert estimator.current_tempo(OUT) == approx(reported, abs=0.1)
    assert 35 <= estimator.tracked_s(OUT) <= 40
    assert changes == []


@pytest.mark.parametrize(
    "sound",
    [0 * TIME, NOISE, 0.1 * np.sin(2 * np.pi * 50 * TIME), 0.1 * (TIME * 49.9 % 1), 0 * TIME + 0.1],
    ids=["silence", "noise", "hum", "buzz", "dc"],
)
def test_what_is_not_music_has_no_tempo(sound):
    estimator, _ = hear(sound)
    assert [estimator.tempo(OUT, start, start + 12) for start in (0, 12, 24)] == [None] * 3
    assert estimator.tracked_s(OUT) == 0


def test_changes_of_note_alone_give_a_tempo():
    estimator, _ = hear(chords(TIME, TIME * 120 / 60))
    assert estimator.tempo(OUT, 5, 25) == approx(120, abs=0.1)


@pytest.mark.parametrize(
    ("end_s", "bpm"), [(15.01, 134), (15.01, 127), (23, 124), (27, 131), (25, 160), (25, 100)]
)
def test_a_step_or_a_ramp_is_one_change(end_s, bpm):
    [change] = changes_of([15, end_s], [128, bpm])
    assert (change.bpm_from, change.bpm_to) == approx((128, bpm), abs=0.1)
    assert (change.start_s, change.end_s) == approx((15, end_s), abs=2.5)
    assert change.start_s < change.end_s < change.decided_s


def test_a_slow_ramp_is_still_one_change():
    [change] = changes_of([12, 62], [128, 130], clock(80))
    assert change.bpm_to - change.bpm_from == approx(2, abs=0.2)


def test_a_slow_ramp_with_a_wavering_pulse_is_one_change():
    time = clock(90)
    bpms = np.interp(time, [15, 70], [124, 120]) + 0.2 * np.sin(2 * np.pi * time / 8)
    [change] = hear(drums(beats_at(time, bpms)))[1]
    assert change.bpm_to - change.bpm_from == approx(-4, abs=0.3)


def test_a_pulse_too_faint_for_a_live_tempo_still_shows_its_change():
    estimator, [change] = hear(NOISE + 0.13 * drums(beats_at(TIME, np.where(TIME < 20, 128, 132))))
    assert estimator.tracked_s(OUT) < 10
    assert (change.bpm_from, change.bpm_to) == approx((128, 132), abs=0.2)


def test_a_change_in_a_breakdown_is_found_when_the_beat_returns():
    played = drums(beats_at(TIME, np.interp(TIME, [17, 23], [128, 124])))
    [change] = hear(np.where(abs(TIME - 20) < 6, NOISE, played))[1]
    assert (change.bpm_from, change.bpm_to) == approx((128, 124), abs=0.1)
    assert change.start_s < 17 < 23 < change.end_s


def test_two_moves_with_a_rest_between_are_two_changes():
    changes = changes_of([12, 13, 26, 27], [128, 132, 132, 128])
    assert [round(change.bpm_to) for change in changes] == [132, 128]


def test_a_ramp_that_the_run_ends_in_counts_so_far():
    [change] = changes_of([20, 40], [128, 134])
    assert 132 < change.bpm_to < 134


def test_a_ramp_across_the_edge_of_the_octave_keeps_its_size():
    [change] = changes_of([15, 20], [94, 90])
    assert (change.bpm_from, change.bpm_to) == approx((94, 90), abs=0.1)


LONG = clock(56)


def around_a_figure(bpm_after, figure_bpm):
    """Drums at 128 BPM, then for 14 s a rhythm with a pulse of its own, then drums again."""
    beats = beats_at(LONG, np.where(LONG < 27, 128, bpm_after))
    noise = np.random.default_rng(1).normal(0, 0.2, len(LONG))
    figure = noise * np.exp(-30 * (LONG * figure_bpm / 60 % 1))
    return hear(np.where(abs(LONG - 27) < 7, figure, drums(beats)))[1]


@pytest.mark.parametrize("figure_bpm", [128 * 4 / 3, 128 * 3 / 4])
def test_a_change_under_a_passing_figure_is_found_when_the_beat_returns(figure_bpm):
    [change] = around_a_figure(123, figure_bpm)
    assert (change.bpm_from, change.bpm_to) == approx((128, 123), abs=0.1)
    assert change.start_s < 27 < change.end_s


def test_the_return_from_a_figure_is_no_change_however_alike_they_sound():
    """The first rhythm is unlike the figure, so only the way back could pass for a change."""
    noise = np.random.default_rng(1).normal(0, 0.3, len(LONG))
    sixteenths = noise * np.exp(-8 * (LONG * 128 / 15 % 1))
    beats = beats_at(LONG, np.where(abs(LONG - 27) < 7, 112, 128))
    assert hear(np.where(LONG < 20, sixteenths, drums(beats)))[1] == []


def test_a_ramp_of_the_next_track_counts_though_it_ends_at_the_last_ones_tempo():
    noise = np.random.default_rng(1).normal(0, 0.3, len(LONG))
    dotted = noise * sum(
        np.exp(-30 * ((LONG * 128 / 60 - at) % 4)) for at in (0, 0.75, 1.5, 2.25, 3)
    )
    beats = beats_at(LONG, np.interp(LONG, [34, 38], [120, 128]))
    [change] = hear(np.where(LONG < 20, dotted + noise / 100, drums(beats)))[1]
    assert (change.bpm_from, change.bpm_to) == approx((120, 128), abs=0.1)


BEATS = TIME * 128 / 60


@pytest.mark.parametrize(
    "sound",
    [
        drums(BEATS + np.interp(TIME, [20, 21.5], [0, 0.1])),
        drums(BEATS + np.interp(TIME, [33, 34.5, 37, 38.5], [0, 0.1, 0.1, 0.05])),
        drums(BEATS + 0.37 * (TIME > 20)),
        np.where(TIME < 20, drums(BEATS), drums(BEATS / 2)),
        np.where(TIME < 20, drums(BEATS), drums(BEATS * 4 / 3)),
        np.where(abs(TIME - 20) < 6, NOISE, drums(BEATS)),
        np.where(abs(TIME - 26) < 7, NOISE + 0.13 * drums(BEATS * 1.03), drums(BEATS)),
        np.where(TIME < 20, drums(BEATS), drums(TIME * 132 / 60) * (TIME > 21)),
    ],
    ids=[
        "nudge",
        "last nudges",
        "seek",
        "half time",
        "dotted figure",
        "breakdown",
        "faint echo",
        "next track",
    ],
)
def test_these_are_not_tempo_changes(sound):
    assert hear(sound)[1] == []
