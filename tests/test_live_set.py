"""The main job, through real PortAudio and RtMidi on a JACK server."""

import json
import signal
import subprocess
import time

import numpy as np
import pytest

from drivers.child import BATCH_S
from monitor.simulate.plan import Scenario
from monitor.simulate.set import SimulatedSet
from tests import needs
from tests.daemon import SETWATCH, Daemon, result_of, setwatch
from tests.rig import Rig, wait_until
from tests.sets import scored

pytestmark = pytest.mark.live

RATE = 48_000
BOOTH = {
    "audio": {"device": "booth"},
    "taps": {"master": {"channels": [1, 2]}},
    "midi": [{"port": "hands", "role": "human"}, {"port": "robot", "role": "ai"}],
    "ownership": {"release_s": 1},
    "silence": {"hold_s": 1},
    "storage": {"record": True},
}


def test_a_live_set_is_announced_exported_stored_and_replayed_exactly(tmp_path):
    music = SimulatedSet(Scenario(incidents=False)).render(0, 6 * RATE)[:, :2]
    night = np.concatenate([music[: 2 * RATE], 8 * music[: RATE // 2], music[:RATE]])
    night = np.concatenate([night, 0 * music[: 2 * RATE], music, music])
    with Rig() as rig:
        player = rig.player("booth", music, midi=["hands", "robot"])
        with Daemon(tmp_path, BOOTH) as daemon:
            daemon.wait_for("state", lambda state: state["control"]["watched"])
            player.load(night)
            player.send("robot", [0xB0, 1, 64])
            daemon.wait_for("ownership", owner="ai")
            player.send("hands", *([0xB0, 19, value] for value in range(20, 70)), per_second=100)
            daemon.wait_for("ownership", owner="human", cause="takeover")
            for kind in ("clipping", "silence"):
                daemon.wait_for("alert", kind=kind, tap="master", active=False)
            player.send("robot", [0xB0, 1, 65])
            daemon.wait_for("ownership", owner="ai", cause="handback")

            assert daemon.metric("setwatch_takeovers_total") == 1
            assert daemon.metric("setwatch_clipped_samples_total", tap="master") > 1000
            assert daemon.report()["run"]["status"] == "running"
            player.quit()
            daemon.wait_for("alert", kind="midi_lost", active=True)
            daemon.stop(signal.SIGINT)

    numbers = [body["seq"] for _, body in daemon.messages]
    assert numbers == list(range(numbers[0], numbers[-1] + 1))
    assert "takeover" in [line["event"] for line in daemon.log()]
    live = daemon.report()
    assert live["run"]["status"] == "finished"
    assert live["metrics"]["human_takeover"]["value"]["count"] == 1
    silence = next(alert for alert in live["alerts"] if alert["kind"] == "silence")
    assert silence["end_s"] - silence["start_s"] == pytest.approx(2, abs=0.15)
    assert scored(result_of("replay", daemon.runs()[0], "--block-frames", 777)) == scored(live)


def test_a_stop_between_two_batches_keeps_the_audio_that_was_waiting(tmp_path):
    music = SimulatedSet(Scenario(incidents=False)).render(0, 6 * RATE)[:, :2]
    with Rig() as rig:
        rig.player("booth", music)
        with Daemon(tmp_path, {"audio": BOOTH["audio"]}) as daemon:
            daemon.wait_for("state", lambda state: state["t"] > 2.1 and state["t"] % 1 < 0.2)
            wait_until(lambda: 0.3 < time.monotonic() % BATCH_S < 0.4, "most of a batch")
            daemon.process.terminate()
            daemon.push({"type": "heartbeat"})  # so that the loop ends before the batch does
            assert daemon.process.wait(30) == 0
    last = daemon.published("state")[-1]
    assert daemon.report()["taps"]["master"]["heard_s"] >= last["audio_frames"] / RATE - 0.001


def test_with_no_device_it_says_so_and_still_takes_events(tmp_path):
    config = {"audio": {"device": "not plugged in"}, "ownership": {"self_reported": True}}
    with Rig(), Daemon(tmp_path, config) as daemon:
        state = daemon.wait_for("state", lambda state: state["alerts"])
        [alert] = state["alerts"]
        assert alert["kind"] == "audio_lost"
        assert "system" in alert["detail"]
        assert state["taps"]["master"]["peak_dbfs"] is None

        assert daemon.post({"type": "owner", "owner": "nobody"}) == 400
        assert daemon.post({"type": "heartbeat", "at": time.time() * 1000}) == 400
        assert daemon.request("/api/events", b" " * (2 << 20))[0] == 413
        daemon.push(b"\xff")
        assert daemon.post({"type": "owner", "owner": "ai"}) == 200
        began = daemon.wait_for("ownership", owner="ai")
        daemon.wait_for("state", lambda state: state["t"] > began["t"] + 1)
        posted = daemon.state()
        daemon.push({"type": "owner", "owner": "human", "at": posted["unix"] - 0.5})
        takeover = daemon.wait_for("ownership", cause="takeover")
        assert takeover["t"] == pytest.approx(posted["t"] - 0.5, abs=0.25)
        wait_until(lambda: daemon.metric("setwatch_refused_events_total") == 4, "the refusals")
        daemon.stop()
    result = daemon.report()
    assert result["metrics"]["silence"]["evidence"] == "unavailable"
    assert result["metrics"]["human_takeover"]["value"]["count"] == 1
    assert scored(result_of("replay", daemon.runs()[0])) == scored(result)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    with Daemon(tmp_path_factory.mktemp("demo"), command=["demo"]) as daemon:
        yield daemon
        daemon.stop()


def test_the_metrics_pass_promtool_and_start_at_zero(demo):
    text = demo.request("/metrics")[1]
    done = subprocess.run([needs.program("promtool"), "check", "metrics"], input=text)
    assert done.returncode == 0
    assert demo.metric("setwatch_takeovers_total") == 0
    assert demo.metric("setwatch_dropped_frames_total") == 0
    assert demo.metric("setwatch_alert_active", kind="silence", tap="master") == 0


def test_a_second_daemon_on_the_same_config_refuses(demo):
    assert "is in use" in setwatch("demo", "-c", demo.config_file, status=2).stderr
    demo.wait_for("state", after=time.monotonic())
    assert len(demo.runs()) == 1


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_tail_follows_the_daemon(demo, options):
    command = [SETWATCH, "tail", "-c", demo.config_file, *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as tail:
        line = next(line for line in tail.stdout if "waiting" not in line)
        tail.send_signal(signal.SIGINT)
        assert tail.wait(10) == 0
    assert json.loads(line)["run_id"] == demo.state()["run_id"] if options else "owner" in line
