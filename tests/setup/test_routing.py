import numpy as np
import pytest

from tests.setup.booths import MASTERS, RATE, alarms, checked, hiss, mixxx, taps, track, verdicts


@pytest.fixture(scope="module")
def decks():
    return track("lmms_Momo64-esp", 60, 4), track("aba_titanion_ttn1", 20, 4)


@pytest.mark.parametrize("master", MASTERS.values(), ids=MASTERS)
def test_the_wiring_is_read_through_the_master_s_gain_limiter_eq_and_latency(master, decks):
    one, two = decks
    right = checked(master(one + two), one, two)
    assert (alarms(right), verdicts(right, "swap")) == ([], {"master": "ok"})
    assert alarms(checked(two, one, master(one + two))) == [("swap", "deck2", "fault")]
    assert alarms(checked(master(one), one, two)) == [("fader", "deck2", "fault")]


def test_a_deck_that_is_low_in_the_mix_is_told_from_one_behind_a_low_fader(decks):
    one, two = decks
    master = MASTERS["all at once"](one + two / 5)
    assert alarms(checked(master, one, two / 5)) == []
    assert "14 dB lower" in checked(master, one, two).findings[5].text


def test_unequal_input_gains_are_no_fault(decks):
    one, two = decks
    assert alarms(checked(one + two, one * 1.4, two / 1.4)) == []


def test_pre_fader_taps_are_confirmed_by_a_cued_deck(decks):
    one, two = decks
    checkup = checked(one, one, two, taps=taps("pre"))
    assert verdicts(checkup, "fader") == {"deck1": "cannot_tell", "deck2": "ok"}


def test_a_master_too_late_to_follow_pre_fader_decks_is_reported(decks):
    one, two = decks
    checkup = checked(MASTERS["late"](one), one, two, taps=taps("pre"))
    assert alarms(checkup) == [("latency", "deck1", "warning")]


@pytest.mark.parametrize("playing", [1, 0], ids=["one deck at unity", "silence"])
def test_what_cannot_be_decided_is_said_with_what_to_play(playing, decks):
    one = decks[0] * playing
    checkup = checked(one, one, 0 * one)
    undecided = [each for each in checkup.findings if each.topic in ("swap", "fader")]
    assert [each.status for each in undecided] == ["cannot_tell"] * 3
    assert all("Play" in each.advice for each in undecided)
    assert checkup.ok


def test_one_track_on_both_decks_is_no_swap(decks):
    one = decks[0]
    for two in one, np.roll(one, RATE // 10, axis=0):
        assert alarms(checked(one + two, one, two)) == []


def test_the_playing_track_cued_on_another_deck_is_no_latency(decks):
    one = decks[0]
    assert alarms(checked(one, one, np.roll(one, RATE // 4, axis=0), taps=taps("pre"))) == []


def test_an_untapped_source_in_the_master_is_no_fault(decks):
    one, two = decks
    assert alarms(checked(one / 4 + two, one / 4)) == []


def test_a_noisy_idle_input_is_reported_as_noise_and_not_as_a_cued_deck(decks):
    one = decks[0]
    assert alarms(checked(one, one, hiss(-45, 4))) == [("noise_floor", "deck2", "warning")]


def test_a_silent_master_under_a_post_fader_deck_is_a_fault(decks):
    assert alarms(checked(hiss(-90, 4), decks[0])) == [("fader", "deck1", "fault")]


def test_deck_taps_that_hear_nothing_of_the_set_are_reported(decks):
    one = decks[0]
    assert alarms(checked(one, 0 * one, 0 * one)) == [("level", None, "warning")]


def test_a_real_mixxx_blend_shows_its_master_and_that_its_decks_are_post_fader():
    blend = mixxx(12, 8)
    right = checked(blend)
    assert alarms(right) == []
    assert (verdicts(right, "swap")["master"], verdicts(right, "fader")["deck2"]) == ("ok", "ok")
    assert alarms(checked(blend, taps=taps("pre"))) == [("fader", "deck2", "warning")]
    assert alarms(checked(blend[:, [2, 3, 0, 1, 4, 5]])) == [("swap", "deck1", "fault")]


def test_samples_that_are_no_numbers_are_a_fault_and_no_crash(decks):
    one, two = decks
    assert ("device", "deck2", "fault") in alarms(checked(one, one, two * np.nan))
