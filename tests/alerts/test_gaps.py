"""Lost and garbled audio, and the step from one run to the next."""

import msgspec
import numpy as np
import pytest

from monitor.model.alerts import AudioCarry
from monitor.model.taps import Layout, Tap
from tests.alerts.booth import AlertHarness, heard
from tests.meter.signals import noise, tone, zeros

SOUND = tone(-20, 1)


def stated(booth):
    return [(alert.kind, alert.start_s, alert.raised_s, alert.end_s) for alert in booth.alerts]


def near(*rows):
    return [pytest.approx(row, abs=0.03) for row in rows]


def test_a_short_gap_raises_nothing_and_is_missing_data():
    booth = AlertHarness().play(SOUND).lose(0.2).play(SOUND).lose(0.48).play(SOUND).finish()
    assert booth.facts == []
    assert booth.silence.value["seconds"] == 0
    assert booth.silence.missing == booth.clipping.missing == {"gap_s": 0.68}


def test_an_outage_is_audio_lost_with_its_reason_and_never_silence():
    booth = AlertHarness().play(tone(-20, 1.003))
    booth.watch.explain_gap("the JACK server died")
    [alert] = booth.lose(10).play(SOUND).finish().alerts
    assert (alert.kind, alert.tap, alert.detail) == ("audio_lost", None, "the JACK server died")
    assert (alert.start_s, alert.raised_s, alert.end_s) == pytest.approx((1.003, 1.51, 11.003))
    assert booth.silence.value["seconds"] == booth.watch.silent_s == 0


@pytest.mark.parametrize(("lost_s", "heard_s"), [(0.4, 0.3), (0.02, 0.01), (0.004, 0.002)])
def test_short_gaps_that_lose_most_of_the_audio_are_one_alert(lost_s, heard_s):
    booth = AlertHarness().play(SOUND)
    while booth.t < 6:
        booth.lose(lost_s).play(tone(-20, heard_s))
    [alert] = booth.play(SOUND, SOUND).alerts
    assert alert.kind == "audio_lost"
    assert alert.start_s == pytest.approx(1, abs=0.01)
    assert alert.raised_s < 2.5 < 5.9 < alert.end_s


def test_a_gap_is_no_recovery_from_silence():
    booth = AlertHarness().play(zeros(4)).lose(5).play(zeros(1), SOUND).finish()
    assert stated(booth) == near(("silence", 0, 3, 10), ("audio_lost", 4, 4.5, 9))
    assert booth.silence.value["seconds"] == pytest.approx(5)


def test_reconnecting_into_silence_waits_for_the_whole_hold():
    booth = AlertHarness().play(SOUND, zeros(2)).lose(2).play(zeros(4))
    assert stated(booth) == near(("audio_lost", 3, 3.5, 5), ("silence", 5, 8, None))


def test_dropouts_do_not_keep_a_silence_from_being_raised():
    booth = AlertHarness()
    for _ in range(4):
        booth.play(zeros(0.9)).lose(0.1)
    assert stated(booth) == near(("silence", 0, 3.3, None))


def test_nothing_but_nan_is_lost_audio_and_no_result():
    booth = heard(zeros(5) + np.nan)
    assert stated(booth) == near(("audio_lost", 0, 0.5, None))
    assert "NaN" in booth.alerts[0].detail
    for metric in (booth.silence, booth.clipping):
        assert (metric.evidence, metric.value) == ("unavailable", None)
        assert metric.reason


def test_one_garbled_channel_is_lost_audio_on_its_tap_until_it_recovers():
    audio = noise(-20, 4, channels=4)
    audio[48000:96000, 3] = np.inf
    booth = heard(audio)
    assert stated(booth) == near(("audio_lost", 1, 1.5, 2))
    assert booth.alerts[0].tap == "deck1"


def next_run(booth, rate=48000):
    carry = msgspec.json.encode(booth.watch.carry(booth.t))
    successor = AlertHarness(Layout(rate, {Tap.MASTER: (0, 1)}))
    successor.facts += successor.watch.resume(msgspec.json.decode(carry, type=AudioCarry))
    return successor


def test_an_active_silence_is_restated_in_the_next_run_and_ends_there():
    booth = next_run(AlertHarness().play(zeros(5)))
    assert stated(booth) == [("silence", -5, -2, None)]
    assert stated(booth.play(zeros(2), SOUND).finish()) == [("silence", -5, -2, 2)]
    assert booth.silence.value["seconds"] == 2


def test_a_minor_alert_can_turn_severe_in_the_next_run():
    left = np.concatenate([SOUND, SOUND / 4] * 8) * np.float32([1, 0])
    booth = next_run(AlertHarness().play(SOUND, SOUND * 0, left))
    assert [alert.severe for alert in booth.alerts] == [False]
    assert [alert.severe_s for alert in booth.play(left).alerts] == [16]


def test_a_hold_under_way_goes_on_in_the_next_run():
    booth = next_run(AlertHarness().play(SOUND, zeros(2))).play(zeros(2))
    assert stated(booth) == near(("silence", -2, 1, None))


def test_a_plan_goes_on_in_the_next_run():
    booth = next_run(AlertHarness().plan(10).play(zeros(6))).play(zeros(8)).finish()
    assert stated(booth) == near(("silence", 4, 7, None))
    assert booth.silence.value["seconds"] == 4


def test_clipping_and_a_dead_channel_carry_over():
    booth = next_run(AlertHarness().play(tone(6, 9) * np.float32([1, 0]))).play(tone(-20, 5))
    assert stated(booth) == near(("clipping", -9, -9, 0), ("dead_channel", -9, -1, 0))


def test_lost_audio_recovers_in_a_run_at_the_new_sample_rate():
    booth = next_run(AlertHarness().play(SOUND).lose(3), 44100).play(tone(-20, 1, rate=44100))
    assert stated(booth) == near(("audio_lost", -3, -2.5, 0))


def test_an_alert_that_ends_with_its_run_does_not_come_back_in_the_next():
    booth = AlertHarness().play(tone(6, 1), SOUND, SOUND)
    assert next_run(booth).alerts == []
    assert stated(booth.finish()) == near(("clipping", 0, 0, 1))
