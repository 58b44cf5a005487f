import numpy as np
import pytest

from monitor.alerts.episodes import MAX_WINDOWS
from monitor.model.alerts import Pause
from monitor.model.config import Config, SilenceConfig
from tests.alerts.booth import AlertHarness, heard
from tests.meter.signals import RATE, music, noise, tone, zeros

SOUND = tone(-20, 1)


def edges(booth):
    return [(alert.start_s, alert.raised_s, alert.end_s) for alert in booth.alerts]


def near(*rows, within=0.04):
    return [pytest.approx(row, abs=within) for row in rows]


def hits(sound, decay_s, period_s, seconds):
    envelope = np.exp(-np.arange(round(period_s * RATE)) / (decay_s * RATE), dtype=np.float32)
    return np.resize(sound[: len(envelope)] * envelope[:, None], (seconds * RATE, 2))


def half_time_kicks():
    return hits(np.r_[tone(-7, 0.035, 60), zeros(1)], 0.02, 1, 8)


def pops(level, frames, period_s):
    audio = zeros(6)
    audio[(np.arange(len(audio)) - RATE // 2) % round(period_s * RATE) < frames] = level
    return audio


@pytest.mark.parametrize(
    "dead_air",
    [
        pytest.param(zeros(6) + 0.4, id="a large step of DC"),
        pytest.param(pops(0.5, RATE, 2) + 0.2 + noise(-66, 6), id="a step of DC each second"),
        pytest.param(pops(0.9, 1, 0.1), id="crackle"),
        pytest.param(pops(0.5, 96, 1), id="loud pops"),
        pytest.param(pops(0.4, 48, 0.3), id="frequent pops"),
        pytest.param(pops(0.1, 1, 1) + noise(-56, 6) + tone(-52, 6, 60), id="all at once"),
        pytest.param(hits(noise(-42, 1), 0.02, 0.25, 6), id="drums under the threshold"),
    ],
)
def test_noises_that_are_not_music_do_not_break_a_silence(dead_air):
    assert edges(AlertHarness().play(SOUND, dead_air, SOUND)) == near((1, 4, 7))


@pytest.mark.parametrize(
    "sparse",
    [
        pytest.param(hits(tone(-10, 1, 55), 0.03, 0.47, 8), id="a kick alone"),
        pytest.param(hits(noise(-16, 1), 0.005, 0.47, 8), id="a closed hat alone"),
        pytest.param(half_time_kicks(), id="a short kick in half time"),
        pytest.param(hits(tone(-20, 3, 440), 0.1, 2.5, 8), id="a note in each bar"),
        pytest.param(
            hits(np.r_[np.sign(tone(0, 0.12, 33)) / 2, zeros(1)], np.inf, 0.47, 8),
            id="short notes of a low square wave",
        ),
        pytest.param(tone(-44, 8), id="a drone just over the threshold"),
        pytest.param(tone(-20, 8, 30), id="sub-bass"),
    ],
)
def test_sparse_music_is_not_a_silence(sparse):
    assert AlertHarness().play(SOUND, sparse, SOUND).alerts == []


@pytest.mark.parametrize("frames", [4, 48, 192])
def test_a_low_pulse_wave_ends_a_silence_though_each_pulse_is_a_pop(frames):
    booth = AlertHarness().play(zeros(4), pops(0.3, frames, 1 / 32)).finish()
    assert edges(booth) == near((0, 3, 4))
    assert booth.silence.value["seconds"] == pytest.approx(4, abs=0.04)


def test_the_spaces_between_notes_are_not_counted():
    booth = AlertHarness().play(*[tone(-20, 0.1), zeros(0.35)] * 10, SOUND).finish()
    assert booth.silence.value["seconds"] == booth.watch.silent_s == 0


def test_music_turned_far_down_is_silence():
    audio = music("lmms_Momo64-esp", 60, 26).copy()
    audio[10 * RATE : 16 * RATE] /= 100
    assert edges(heard(audio)) == near((10, 13, 16))


def dying_away(seconds):
    """From over the threshold to far under it, by 5 dB a second."""
    return tone(-40, seconds) * 10 ** (-np.arange(seconds * RATE)[:, None] / RATE / 4)


def faint_notes(seconds):
    return hits(tone(-48, 1, 440), 0.3, 1, seconds)


@pytest.mark.parametrize(
    ("sounds", "severe_after_s"),
    [
        pytest.param([dying_away(2), faint_notes(8)], None, id="a rest"),
        pytest.param([dying_away(2), faint_notes(24)], 20, id="a rest that goes on"),
        pytest.param([dying_away(4), zeros(4)], 5, id="a fade into nothing"),
        pytest.param([dying_away(4), noise(-56, 4)], 5, id="a fade into hiss"),
        pytest.param([faint_notes(5)], 3, id="a cut to faint music"),
    ],
)
def test_a_silence_is_minor_only_while_it_may_be_a_rest_in_the_music(sounds, severe_after_s):
    [alert] = AlertHarness().play(SOUND, *sounds, SOUND).alerts
    assert alert.raised_s - alert.start_s == pytest.approx(3)
    assert alert.severe == (severe_after_s is not None)
    if alert.severe:
        severe_s = alert.severe_s or alert.raised_s
        assert severe_s - alert.start_s == pytest.approx(severe_after_s, abs=0.3)


@pytest.mark.parametrize("at_s", [4, 8])
@pytest.mark.parametrize("stops", [False, True])
def test_a_new_run_in_a_rest_calls_only_if_the_music_stops(at_s, stops):
    audio = np.r_[SOUND, dying_away(2), faint_notes(8), zeros(3 * stops), SOUND]
    carry = AlertHarness().play(audio[: at_s * RATE]).watch.carry(at_s)
    booth = AlertHarness()
    booth.facts += booth.watch.resume(carry)
    [alert] = booth.play(audio[at_s * RATE :]).alerts
    assert alert.severe == stops


def test_repeated_thumps_do_not_hide_a_silence():
    steps_of_dc = hits(zeros(1) + 0.3, 0.04, 0.5, 6)
    [alert] = AlertHarness().play(SOUND, zeros(0.5), steps_of_dc, SOUND).alerts
    assert (alert.severe, alert.start_s, alert.end_s) == (True, pytest.approx(1, abs=0.04), 7.5)

    knocks = hits(tone(-10, 2, 45), 0.04, 2, 24)  # at first these may be a kick on each bar
    [alert] = AlertHarness().play(SOUND, knocks, SOUND).alerts
    assert alert.raised_s < 6 < 20 < alert.severe_s < 23


def test_a_bare_kick_drum_that_returns_within_the_hold_raises_nothing():
    kicks = hits(tone(-10, 1, 55), 0.03, 0.47, 4)
    assert AlertHarness().play(SOUND, zeros(2.8), kicks).alerts == []


def test_sound_that_returns_just_within_the_hold_raises_nothing():
    assert AlertHarness().play(zeros(2.99), SOUND).alerts == []


def test_zeros_from_the_start_bring_the_hint_about_macos_and_hiss_does_not():
    [alert] = AlertHarness().play(zeros(3)).alerts
    assert (alert.start_s, alert.raised_s) == (0, 3)
    assert "microphone permission" in alert.detail
    assert AlertHarness().play(noise(-90, 3)).alerts[0].detail is None


def test_a_new_hold_applies_to_the_silence_under_way():
    booth = AlertHarness().play(zeros(2))
    booth.watch.configure(Config(silence=SilenceConfig(hold_s=5)))
    assert edges(booth.play(zeros(4))) == [(0, 5, None)]


def test_planned_silence_raises_nothing_and_is_left_out_of_the_metric():
    booth = AlertHarness().play(SOUND).plan(7, t=0.9)
    assert booth.watch.planned_until_s == 7.9
    booth.play(zeros(6), SOUND, SOUND).finish()
    assert booth.alerts == []
    assert booth.silence.value["seconds"] == booth.watch.silent_s == 0
    assert booth.silence.exclusions == {"planned_s": 7}
    assert booth.watch.planned_until_s is None


def test_a_silence_that_outlasts_its_plan_is_raised_a_hold_after_it():
    booth = AlertHarness().play(SOUND).plan(2).play(zeros(7), SOUND).finish()
    assert edges(booth) == near((3, 6, 8))
    assert booth.silence.value["seconds"] == round(booth.watch.silent_s, 3) == 5


def test_a_shorter_plan_does_not_cut_a_longer_one():
    booth = AlertHarness().plan(5).play(zeros(1)).plan(1).plan(2, "lights").play(zeros(3)).plan(2)
    assert edges(booth.play(zeros(6))) == near((6, 9, None))


def test_a_source_ends_its_own_plan_only():
    booth = AlertHarness().plan(100, "ai").plan(4, "operator").play(zeros(2)).plan(0, "ai")
    assert edges(booth.play(zeros(6)).finish()) == near((4, 7, None))
    assert booth.silence.value["seconds"] == 4


def test_planning_during_a_silence_ends_its_alert():
    booth = AlertHarness().play(zeros(5)).plan(10).play(zeros(5)).finish()
    assert edges(booth) == [(0, 3, 5)]
    assert booth.silence.value["seconds"] == 5


def test_a_plan_for_later_excuses_nothing_before_it():
    booth = AlertHarness().plan(10, t=4)
    assert booth.watch.planned_until_s is None
    assert edges(booth.play(zeros(6))) == [(0, 3, 4)]


def test_a_flood_of_plans_is_bounded_and_the_longest_holds():
    booth = AlertHarness().plan(9)
    for source in range(2 * MAX_WINDOWS):
        booth.plan(1, str(source))
    assert booth.play(zeros(11)).alerts == []
    assert booth.silence.missing["dropped_windows"] == MAX_WINDOWS + 1


def test_a_run_killed_in_a_silence_still_counts_it():
    booth = AlertHarness().play(SOUND, zeros(2))
    assert [type(fact) for fact in booth.facts] == [Pause]
    assert booth.silence.value["seconds"] == pytest.approx(2, abs=0.04)
