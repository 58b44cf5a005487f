"""Clipping, flat tops and dead channels, against sounds that only resemble them."""

import numpy as np
import pytest
from scipy import ndimage, signal

from monitor.model.config import ClippingConfig, Config
from tests.alerts.booth import AlertHarness, heard
from tests.meter.signals import RATE, in_bits, music, noise, peaking_at, stereo, tone, zeros

PHASE = 2 * np.pi * np.arange(3 * RATE) / RATE


def square(hz, duty=0.5):
    return signal.square(hz * PHASE, duty)


SYNTHS = {
    "square": square(110),
    "thin pulse": square(440, 0.125),
    "saw": signal.sawtooth(55 * PHASE),
    "chord of squares": square(220) + square(277) + square(330),
    "stepped triangle": np.round(signal.sawtooth(82 * PHASE, 0.5) * 7.5),
    "filtered square": signal.lfilter([0.3], [1, -0.7], square(100)),
    "smoothed square": np.convolve(square(100), [0.25, 0.5, 0.25], "same"),
    "band-limited square": signal.resample_poly(square(25), 1, 4),
    "saturated bass": np.tanh(6 * np.sin(50 * PHASE)),
    "sample and hold": np.repeat(np.sin(200 * PHASE[::6]), 6),
    "8-bit sine": in_bits(8, 0.9 * np.sin(60 * PHASE)),
}


@pytest.mark.parametrize("name", SYNTHS)
@pytest.mark.parametrize("bits", [16, 24])
def test_synthesisers_are_not_flat_tops(name, bits):
    assert heard(in_bits(bits, peaking_at(-3, stereo(SYNTHS[name])))).alerts == []


@pytest.mark.parametrize("rate", [8000, 44100, 192000])
@pytest.mark.parametrize("hz", [20, 50, 440, 997, 3000])
def test_a_sine_is_legal_at_full_scale_and_clipped_past_it(rate, hz):
    assert heard(in_bits(16, tone(0, 1, hz, rate)), rate).alerts == []
    assert heard(tone(3, 1, hz, rate), rate).kinds == ["clipping"]
    if hz < rate / 6:
        assert heard(in_bits(16, tone(3, 1, hz, rate)), rate).kinds == ["clipping"]


def test_clamped_treble_is_clipping():
    assert heard(tone(9, 1, 9000).clip(-1, 1)).kinds == ["clipping"]


@pytest.mark.parametrize("name", ["lmms_Momo64-esp", "aba_titanion_ttn1"])
@pytest.mark.parametrize("ceiling", [1.0, 0.9])
def test_music_driven_hard_into_a_look_ahead_limiter_raises_nothing(name, ceiling):
    audio = peaking_at(12, music(name, 60, 15))
    needed = np.minimum(1, 1 / np.abs(audio).max(axis=1).clip(1e-9))
    gain = ndimage.uniform_filter1d(ndimage.minimum_filter1d(needed, 241), 241)
    assert heard(in_bits(16, audio * gain[:, None] * ceiling)).alerts == []


def test_peaks_that_wander_just_under_full_scale_are_limited_and_not_clipped():
    clamped = tone(1, 1, 50).clip(-1, 1)
    assert heard(clamped + noise(-90, 1)).kinds == ["clipping"]
    assert heard(clamped * (0.9995 + tone(-67, 1, 6000))).alerts == []


@pytest.mark.parametrize("rail", [1, np.inf])
def test_overloads_of_two_samples_are_clipping_whether_clamped_or_not(rail):
    audio = tone(-12, 3)
    audio[:: RATE // 4], audio[1 :: RATE // 4] = 1.2, 1.4
    assert heard(audio.clip(max=rail)).kinds == ["clipping"]


def test_stray_overs_are_counted_but_raise_nothing():
    audio = tone(-12, 10)
    audio[::RATE, 0] = 1.5
    audio[100:103, 1] = -1.2
    booth = heard(audio)
    assert booth.alerts == []
    assert booth.clipping.value["clipped_samples"] == 13
    assert booth.clipping.value["fraction"] == 13 / audio.size


def test_a_brief_overload_is_raised_with_its_hop_and_over_when_the_run_ends():
    booth = AlertHarness().play(tone(-12, 1), tone(6, 0.01))
    assert [(alert.kind, alert.raised_s) for alert in booth.alerts] == [("clipping", 1.01)]
    assert booth.play(tone(-12, 2)).finish().alerts[0].end_s == 1.01


def test_overloads_close_together_are_one_alert_and_far_apart_two():
    burst = tone(6, 0.1)
    booth = AlertHarness().play(burst, tone(-12, 3), burst, tone(-12, 6), burst).finish()
    assert [(alert.start_s, alert.end_s) for alert in booth.alerts] == [(0, 3.2), (9.2, None)]


def test_a_lower_ceiling_makes_lower_peaks_an_overload():
    config = Config(clipping=ClippingConfig(ceiling_dbfs=-6))
    assert heard(tone(-5, 1), config=config).kinds == ["clipping"]
    assert heard(tone(-6.1, 1), config=config).kinds == []


def test_each_tap_clips_by_itself():
    clipped = tone(6, 2, 100).clip(-1, 1)
    booth = heard(np.hstack([clipped / 2, clipped, zeros(2)]))
    assert {(alert.kind, alert.tap) for alert in booth.alerts} == {
        ("flat_tops", "master"),
        ("clipping", "deck1"),
    }


def test_a_tap_that_is_clipping_has_no_flat_tops_as_well():
    clipped = tone(6, 2, 100).clip(-1, 1)
    assert heard(clipped * np.float32([1, 0.5])).kinds == ["clipping"]


def test_flat_tops_begin_where_an_overload_is_turned_down():
    clipped = tone(6, 2, 100).clip(-1, 1)
    alerts = heard(np.r_[clipped, clipped / 2, tone(-12, 2)]).alerts
    assert [alert.kind for alert in alerts] == ["clipping", "flat_tops"]
    assert (alerts[1].start_s, alerts[1].end_s) == pytest.approx((2, 4), abs=0.03)


def test_a_ceiling_of_0_dbfs_catches_the_positive_rail_of_16_bits():
    audio = in_bits(16, tone(6, 1, 100).clip(min=-0.5))
    assert heard(audio, config=Config(clipping=ClippingConfig(ceiling_dbfs=0))).kinds == [
        "clipping"
    ]


LEFT_ONLY, RIGHT_ONLY = np.float32([1, 0]), np.float32([0, 1])


def test_panning_from_side_to_side_is_no_dead_channel():
    sound = noise(-20, 5)
    assert AlertHarness().play(*[sound * LEFT_ONLY, sound * RIGHT_ONLY] * 2).finish().alerts == []


def test_a_deck_that_fades_out_off_centre_and_stops_raises_nothing():
    fade = np.logspace(0, -4, 30 * RATE, dtype=np.float32)[:, None] * np.float32([1, 0.3])
    deck = np.concatenate([noise(-20, 30) * fade, zeros(10)])
    alerts = heard(np.hstack([noise(-20, 40), deck])).alerts
    assert [(alert.kind, alert.tap) for alert in alerts] == [("noise", "master")]


@pytest.mark.parametrize(("leak", "kinds"), [(0.03, ["dead_channel"]), (0.1, [])])
def test_crosstalk_from_a_loud_channel_does_not_hide_a_dead_one(leak, kinds):
    assert heard(tone(-1, 9) * np.float32([1, leak])).kinds == kinds


def test_crackle_does_not_hide_a_dead_channel():
    audio = noise(-20, 10) * LEFT_ONLY
    audio[:: RATE // 5, 1] = 0.5
    [alert] = AlertHarness().play(audio, noise(-20, 1)).alerts
    assert (alert.start_s, alert.raised_s, alert.end_s) == pytest.approx((0, 8, 10), abs=0.03)


def test_a_cable_that_touches_now_and_then_is_one_dead_channel():
    touches = [noise(-20, 4.9) * LEFT_ONLY, noise(-20, 0.1)] * 4
    [alert] = AlertHarness().play(noise(-20, 1), *touches, noise(-20, 1)).alerts
    assert (alert.kind, alert.severe) == ("dead_channel", True)
    assert (alert.start_s, alert.raised_s, alert.end_s) == pytest.approx((1, 9, 20.9), abs=0.05)


def test_a_dead_channel_recovers_only_when_it_sounds_again():
    click = zeros(1)
    click[0] = 0.5
    booth = (
        AlertHarness().play(noise(-20, 9) * LEFT_ONLY, click, click).lose(0.3).play(noise(-20, 1))
    )
    [alert] = booth.alerts
    assert alert.detail == "the right channel is dead"
    assert (alert.start_s, alert.raised_s, alert.end_s) == pytest.approx((0, 8, 11.3))


def notes(seconds):
    return noise(-20, seconds) * np.float32(1 - np.arange(seconds * RATE)[:, None] / RATE % 0.5)


@pytest.mark.parametrize(("hum_dbfs", "severe"), [(-36, True), (-15, False)])
def test_hum_does_not_hide_a_dead_channel_but_may_be_a_roll_if_it_is_as_loud(hum_dbfs, severe):
    fault = notes(12) * LEFT_ONLY + tone(hum_dbfs, 12, 60) * RIGHT_ONLY
    [alert] = AlertHarness().play(notes(1), fault, notes(1)).alerts
    assert (alert.detail, alert.severe) == ("the right channel is dead", severe)
    assert (alert.start_s, alert.raised_s, alert.end_s) == pytest.approx((1, 9, 13), abs=0.2)


def test_a_side_that_is_cut_off_calls_at_once_and_a_panned_solo_only_if_it_lasts():
    [cut] = AlertHarness().play(notes(1), notes(9) * LEFT_ONLY).alerts
    assert (cut.severe, cut.severe_s) == (True, None)

    booth = AlertHarness().play(notes(1), zeros(1), notes(30) * LEFT_ONLY)
    assert [alert.severe for alert in booth.alerts] == [False]
    assert [alert.severe_s for alert in booth.play(notes(3) * LEFT_ONLY).alerts] == [34]


@pytest.mark.parametrize(("played_s", "idle_s"), [(0, 0), (0, 1), (1, 35)])
def test_a_side_that_is_dead_when_the_music_starts_calls_at_once(played_s, idle_s):
    audio = np.concatenate([notes(1)[: played_s * RATE], zeros(idle_s), notes(9) * LEFT_ONLY])
    dead = AlertHarness().play(audio).alerts[-1]
    assert (dead.kind, dead.severe, dead.severe_s) == ("dead_channel", True, None)
