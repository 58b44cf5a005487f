"""The real daemon, killed in the middle of a bad night and started again."""

import json
import os
import signal
import struct
import time
from contextlib import ExitStack, contextmanager, suppress

import numpy as np
import pytest

from tests.daemon import Daemon, result_of
from tests.media import music
from tests.outputs.receiver import Webhook
from tests.radio import Files, serve
from tests.rig import wait_until

pytestmark = pytest.mark.live

MUSIC = (music(20) * 8000).astype("<i2")
FALLBACK = ["sh", "-c", "echo $$ >> started; exec sleep 100"]


class EndlessStream(Files):
    """Endless WAV, in real time. A new `rate` ends the stream."""

    playing, rate = True, 48_000

    def do_GET(self):
        rate, began = self.rate, time.monotonic()
        self.send_response(200)
        self.end_headers()
        layout = struct.pack("<IHHIIHH", 16, 1, 2, rate, rate * 4, 4, 16)
        with suppress(OSError):
            self.wfile.write(b"RIFF\xff\xff\xff\xffWAVEfmt " + layout + b"data\xff\xff\xff\xff")
            for step in range(6000):
                frames = np.arange(step * rate // 10, (step + 1) * rate // 10)
                self.wfile.write((MUSIC.take(frames, 0, mode="wrap") * self.playing).tobytes())
                time.sleep(max(0, began + step / 10 - 1 - time.monotonic()))
                if rate != self.rate:
                    return


@contextmanager
def booth(folder, **notify):
    station = type("Own", (EndlessStream,), {})
    with ExitStack() as stack:
        hook = stack.enter_context(Webhook())
        commands = {"command": FALLBACK, "recovery_command": ["sh", "-c", "echo >> recovered"]}
        config = {
            "audio": {"url": serve(stack, station)},
            "ownership": {"initial": "ai", "self_reported": True},
            "silence": {"hold_s": 0.5},
            "notify": {"urls": [hook.url], "kinds": ["silence"], **commands, **notify},
        }
        stack.callback(stop_fallbacks, folder)
        yield Daemon(folder, config), station, hook


def lines(path):
    return path.read_text().splitlines() if path.exists() else []


def stop_fallbacks(folder):
    for pid in lines(folder / "started"):
        with suppress(ProcessLookupError):
            os.kill(int(pid), signal.SIGKILL)


@contextmanager
def until_killed(daemon):
    daemon.messages.clear()
    with daemon:
        yield


def order(daemon, path, **body):
    assert daemon.request(path, json.dumps(body).encode())[0] == 200


def test_kills_lose_no_recovery_and_start_no_second_fallback(tmp_path):
    with booth(tmp_path, remind_s=1) as (daemon, station, hook):
        with until_killed(daemon):
            daemon.post({"type": "owner", "owner": "human"})
            daemon.wait_for("ownership", owner="human")
            station.playing = False
            alert = daemon.wait_for("alert", kind="silence")
            state = daemon.wait_for("state", lambda state: state["alerts"])
            hook.wait_for("Silence on master")
            wait_until(lambda: lines(tmp_path / "started"), "the fallback")

        with until_killed(daemon):
            later = daemon.wait_for("state")
            [carried] = [each for each in later["alerts"] if each["kind"] == "silence"]
            assert later["owner"] == "human" and carried["raised_s"] < 0
            began = state["unix"] - state["t"] + alert["start_s"]
            assert later["unix"] - later["t"] + carried["start_s"] == pytest.approx(began, abs=2)
            sent = len(hook.titles)
            wait_until(lambda: len(hook.titles) > sent, "a reminder")
            order(daemon, "/api/acknowledge")
            station.rate = 44_100
            anew = daemon.wait_for("state", sample_rate=44_100, seconds=60)
            assert anew["owner"] == "human" and "silence" in [a["kind"] for a in anew["alerts"]]
            order(daemon, "/api/mute", duration_s=600)

        station.playing = True
        with until_killed(daemon):
            assert daemon.metric("setwatch_notifications_muted") == 1
            daemon.wait_for("state", lambda state: not state["alerts"])
            order(daemon, "/api/mute", duration_s=0)
            hook.wait_for("Silence on master is over")
            wait_until(lambda: lines(tmp_path / "recovered"), "the recovery command")
            daemon.post({"type": "planned_silence", "duration_s": 600})
            daemon.wait_for("state", lambda state: state["planned_silence_until_s"])

        station.playing = False
        with until_killed(daemon):
            state = daemon.wait_for("state", lambda state: state["audio_frames"] > 44_100)
            assert 400 < state["planned_silence_until_s"] < 600
            assert not daemon.published("alert", kind="silence")
            daemon.stop()
    night = result_of("report", "--since", "1h", "-c", daemon.config_file)

    assert len(lines(tmp_path / "started")) == len(lines(tmp_path / "recovered")) == 1
    assert [title.partition(": ")[2] for title in hook.titles if "still" not in title] == [
        "Silence on master",
        "Silence on master is over",
    ]
    assert [alert["kind"] for alert in night["alerts"]].count("silence") == 1
    assert len(list(tmp_path.glob("runs/*/checkpoint.json"))) == 1
