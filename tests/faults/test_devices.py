"""Sources, servers, drivers and controllers that fail under a running daemon."""

import signal
import time

import numpy as np
import pytest
import zmq

from monitor.model.alerts import AlertKind
from tests.faults.booth import (
    HOLD_S,
    Booth,
    assert_replays_from_its_recording,
    await_stored,
    suspended,
)
from tests.rig import Rig, wait_until

pytestmark = pytest.mark.live


@pytest.fixture(scope="module")
def night(tmp_path_factory):
    """One run goes through all of these faults, and must then replay exactly."""
    with Rig(period=2048, sync=False) as rig:
        booth = Booth(tmp_path_factory.mktemp("night"), rig)
        booth.plug_in(playing=False)
        with booth:
            booth.first_scrape = booth.request("/metrics")[1].decode()
            booth.first_alert = booth.wait_for("alert", kind="silence")
            booth.before_any_sound = booth.published("alert", kind="silence")
            booth.player.play()
            yield booth
            rig.freeze()
            booth.wait_for("state", lambda state: state["alerts"], after=time.monotonic())
            booth.stop()
    [folder] = booth.runs()
    assert_replays_from_its_recording(folder)


@pytest.fixture
def booth(night):
    night.await_calm()
    return night


def test_a_start_into_zeros_is_silence_after_the_hold_with_a_hint(night):
    [alert] = night.before_any_sound
    assert alert["active"]
    assert alert["start_s"] == pytest.approx(0, abs=0.15)
    assert alert["raised_s"] >= HOLD_S
    assert "microphone permission" in alert["detail"]


def test_the_first_scrape_has_every_alert_and_the_fixed_counters(night):
    lines = night.first_scrape.splitlines()
    for kind in AlertKind:
        assert any(line.startswith(f'setwatch_alert_active{{kind="{kind}"') for line in lines)
    for name in ("takeovers_total", 'clipped_samples_total{tap="master"}'):
        assert f"setwatch_{name} 0.0" in lines


def test_a_subscriber_that_joins_during_an_alert_sees_it_in_its_first_state(booth):
    booth.raises(lambda: booth.player.unplug("hands"), "midi_lost")
    with zmq.Context() as context, context.socket(zmq.SUB) as late:
        late.rcvtimeo = 20_000
        late.connect(booth.config["zmq"]["publish"])
        late.subscribe(b"state")
        late.recv()
        assert [alert["kind"] for alert in late.recv_json()["alerts"]] == ["midi_lost"]
    booth.player.plug("hands")


def test_an_overload_of_20_ms_between_two_scrapes_is_counted(booth):
    before = booth.metric("setwatch_clipped_samples_total")
    loud = booth.music.copy()
    loud[:960] *= 8
    booth.raises(lambda: booth.player.load(loud), "clipping")
    booth.player.load(booth.music)
    booth.await_state(lambda state: state["taps"]["master"]["peak_dbfs"] == pytest.approx(-12, 0.1))
    assert booth.metric("setwatch_clipped_samples_total") > before + 500


def test_nan_and_infinite_samples_are_counted_and_the_meters_recover(booth):
    garbled = np.resize(np.float32([np.nan, np.inf, -np.inf]), booth.music.shape)
    booth.raises(lambda: booth.player.load(garbled), "audio_lost", tap="master")
    booth.player.load(booth.music)
    booth.await_calm()
    master = booth.await_state(lambda s: s["taps"]["master"]["momentary_lufs"])["taps"]["master"]
    assert master["invalid_samples"] > 0
    assert master["momentary_lufs"] == pytest.approx(-12.7, abs=2)


def test_a_controller_that_returns_in_another_place_leaves_its_blind_time_out(booth):
    def swap_places():
        booth.player.plug("keys")
        booth.player.plug("hands")

    booth.give_to_the_ai()
    booth.raises(lambda: booth.player.unplug("hands"), "midi_lost", port="hands")
    blind = booth.let_pass(0.2)["control"]["ai_seconds"]
    reader = booth.child("midi_reader")
    footprint = booth.player.graph_changes, reader.num_fds()
    assert booth.let_pass(1)["control"]["ai_seconds"] == blind
    assert (booth.player.graph_changes, reader.num_fds()) == footprint  # polling opens nothing
    back = booth.clears(swap_places, "midi_lost", port="hands")
    result = await_stored(booth, booth.take_over())
    unwatched_s = result.metrics["human_takeover"].missing["unwatched_s"]
    assert unwatched_s >= back["end_s"] - back["start_s"] - 0.01


def test_a_source_that_quits_and_returns_silent_is_lost_then_silence_after_the_hold(booth):
    since = time.monotonic()
    booth.give_to_the_ai()
    lost = booth.raises(booth.player.quit, "audio_lost")
    assert lost["raised_s"] - lost["start_s"] <= 1
    assert booth.let_pass(0.1)["taps"]["master"]["peak_dbfs"] is None
    silence = booth.raises(lambda: booth.plug_in(playing=False), "silence")
    back = booth.wait_for("alert", kind="audio_lost", active=False, after=since)
    assert silence["raised_s"] - back["end_s"] >= HOLD_S - 0.15
    assert [m for m in booth.published("alert", kind="silence") if m["received"] > since] == [
        silence
    ]
    booth.player.play()
    booth.await_calm()
    booth.take_over()


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP])
def test_a_killed_or_frozen_capture_is_missing_data_and_takeovers_go_on(booth, fault):
    booth.give_to_the_ai()
    before, since = booth.await_state(), time.monotonic()
    booth.child("capture").send_signal(fault)
    booth.await_state(lambda state: state["missing_frames"] > before["missing_frames"])
    takeover = booth.cause(booth.move, "ownership", cause="takeover")
    lost = booth.wait_for("alert", kind="audio_lost", active=False, after=since)
    assert lost["raised_s"] - lost["start_s"] <= 1
    assert lost["start_s"] < takeover["t"]
    assert booth.await_state()["silent_s"] == before["silent_s"]
    result = await_stored(booth, takeover, lost)
    assert result.metrics["silence"].missing["gap_s"] >= lost["end_s"] - lost["start_s"] - 0.1


def test_an_overflow_of_200_ms_is_a_gap_with_no_alert_and_no_shift_in_time(booth):
    def skew_s(state):
        return state["t"] - (state["audio_frames"] + state["missing_frames"]) / booth.rig.rate

    def lose_200_ms():
        before, started = booth.await_calm(), time.monotonic()
        with suspended(booth.child("capture")):
            time.sleep(0.2)
        was_brief = time.monotonic() - started < 0.23
        after = booth.let_pass(0.6)
        lost_s = (after["missing_frames"] - before["missing_frames"]) / booth.rig.rate
        # A busy machine may add losses of its own.
        return was_brief and lost_s < 0.3 and (before, after, lost_s)

    before, after, lost_s = wait_until(lose_200_ms, "a loss of about 200 ms")
    assert lost_s > 0.1
    assert after["health"]["dropped_frames"] > before["health"]["dropped_frames"]
    assert not [m for m in booth.published("alert") if m["received"] > before["received"]]
    assert after["t"] - before["t"] == pytest.approx(after["unix"] - before["unix"], abs=0.1)
    assert skew_s(after) == pytest.approx(skew_s(before), abs=0.1)
