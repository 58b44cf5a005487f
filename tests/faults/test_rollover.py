"""The wall clock jumps, the day ends, and the sound card returns at another rate."""

import json
import signal

import pytest

from monitor.model.events import DAY_S
from tests.faults.booth import FADER, Booth, assert_replays_from_its_recording, stored
from tests.faults.host import WallClock
from tests.rig import wait_until

pytestmark = pytest.mark.live

PAST_A_CHECK_S = 1.2  # the daemon looks at the wall clock once a second
PROFILE = f"""
[[control]]
midi = "ch1 cc {FADER}"
name = "the big fader"
"""
# A library on a slow disk: it answers when the test has made this file.
SLOW_LOOK_UPS = """
import pathlib
from monitor.tracks import catalogue
real = catalogue.read_sidecar
def read_sidecar(audio):
    while not audio.with_name("answer").exists():
        time.sleep(0.02)
    return real(audio)
catalogue.read_sidecar = read_sidecar
"""


def kinds(state):
    return {(alert["kind"], alert["port"]) for alert in state["alerts"]}


def test_the_night_carries_over_clock_jumps_a_rollover_and_a_new_rate(tmp_path, rig):
    (tmp_path / "hands.toml").write_text(PROFILE)
    (tmp_path / "song.json").write_text(json.dumps({"bpm": 123, "key": "Am"}))
    midi = [
        {"port": "hands", "role": "human", "mapping": "hands.toml"},
        {"port": "robot", "role": "ai"},
        {"port": "never plugged in", "role": "telemetry"},
    ]
    absent = ("midi_lost", "never plugged in")
    clock = WallClock(tmp_path, SLOW_LOOK_UPS)
    config = {"midi": midi, "mix": {"energy_window_s": 1}}
    with Booth(tmp_path, rig, config, clock.env) as booth:
        takeover = booth.take_over()
        booth.configure({"silence": {"hold_s": 0.5}})
        booth.process.send_signal(signal.SIGHUP)
        wait_until(lambda: "config reloaded" in booth.log_file.read_text(), "the reload")

        # The clock is set back a year in the middle of a silence.
        silence = booth.raises(booth.player.pause, "silence")
        before = booth.await_state()
        clock.jump(-365 * DAY_S)
        after = booth.await_state(lambda state: state["unix"] < before["unix"])
        assert booth.let_pass(PAST_A_CHECK_S)["run_id"] == before["run_id"]
        assert 0 < after["t"] - before["t"] < 60

        # The day ends inside a transition, with a look-up under way.
        blend = {"type": "transition", "from": "deck1", "to": "deck2"}
        booth.push({"type": "track", "deck": "deck3", "path": "song.mp3"})
        booth.push({"type": "owner", "owner": "human"})
        booth.cause(lambda: booth.push(blend | {"phase": "start"}), "transition")
        clock.jump(DAY_S)
        assert booth.let_pass(PAST_A_CHECK_S)["run_id"] == silence["run_id"]
        booth.push(blend | {"phase": "end"})
        noon = booth.await_state(lambda state: state["run_id"] != silence["run_id"])
        assert (noon["owner"], noon["takeovers"]) == ("human", 0)
        assert kinds(noon) == {("silence", None), absent}
        (tmp_path / "answer").touch()
        booth.await_state(lambda state: state["mix"]["decks"]["deck3"]["bpm"] == 123)
        assert not booth.published("alert", kind="silence", active=False)
        booth.clears(booth.player.play, "silence")

        # The server is killed, and returns at another rate.
        booth.push({"type": "planned_silence", "duration_s": 600})
        lost = booth.raises(rig.kill, "audio_lost")
        assert lost["raised_s"] - lost["start_s"] <= 1
        booth.push({"type": "owner", "owner": "ai"})
        meanwhile = booth.cause(
            lambda: booth.push({"type": "owner", "owner": "human"}), "ownership", cause="takeover"
        )
        rig.start(rate=44_100)
        booth.plug_in()
        back = booth.await_state(lambda state: kinds(state) == {absent})
        assert (back["sample_rate"], back["owner"]) == (44_100, "human")
        assert back["mix"]["decks"]["deck3"]["bpm"] == 123
        assert 500 < back["planned_silence_until_s"] < 600
        booth.push({"type": "owner", "owner": "ai"})
        assert booth.take_over()["control"] == takeover["control"] == "the big fader"
        booth.await_state()
        assert booth.metric("setwatch_takeovers_total") == 3
        assert booth.metric("setwatch_alerts_total", kind="silence") == 1
        assert booth.metric("setwatch_alerts_total", kind="midi_lost") == 3
        booth.stop()

    folders = [booth.run_folder(message) for message in (takeover, meanwhile, back)]
    results = [stored(folder) for folder in folders]
    assert sorted(folders) == booth.runs()
    assert [len(result.takeovers) for result in results] == [1, 1, 1]
    assert [t.status for t in results[0].transitions] == ["measured"]
    assert [clip.incident for clip in results[2].clips] == ["takeover"]
    assert not {"silence"} & {clip.incident for clip in results[1].clips}
    for result, earlier in zip(results[1:], results, strict=False):
        assert result.run.origin.previous_run == earlier.run_id
        assert result.metrics["silence"].thresholds["hold_s"] == 0.5
    for folder in folders:
        assert_replays_from_its_recording(folder)
