"""A real disk that is read-only, full or stalled."""

import signal
import time

import pytest

from monitor.model.events import DAY_S
from monitor.store.writer import MAX_UNSTORED_RUNS
from tests.faults.booth import Booth, assert_replays_from_its_recording, await_stored, stored
from tests.faults.host import WallClock
from tests.rig import wait_until

pytestmark = pytest.mark.live

ON_THE_DISK = {"storage": {"dir": "disk/runs", "min_free_gb": 0}}


def roll_over(booth, clock):
    ending = booth.await_state()["run_id"]
    booth.cause(lambda: clock.jump(DAY_S), "state", lambda state: state["run_id"] != ending)


def test_a_run_outlasts_a_disk_that_is_read_only_then_full_over_a_rollover(tmp_path, rig, disk):
    clock = WallClock(tmp_path)
    disk.remount("ro")
    with Booth(tmp_path, rig, ON_THE_DISK, clock.env) as booth:
        state = booth.await_state(lambda state: state["alerts"])
        assert "Read-only file system" in state["alerts"][0]["detail"]
        for _ in range(MAX_UNSTORED_RUNS):
            roll_over(booth, clock)
        early = booth.take_over()
        assert not early["durable"]
        booth.clears(lambda: disk.remount("rw"), "storage")
        await_stored(booth, early)
        wait_until(lambda: booth.log_file.read_text().count("run stored") == 2, "the earlier runs")

        booth.raises(disk.fill, "storage")
        late = booth.take_over()
        roll_over(booth, clock)
        next_day = booth.fall_silent()
        assert not (late["durable"] or next_day["durable"])
        assert booth.metric("setwatch_alerts_total", kind="storage") == 2
        booth.clears(disk.empty, "storage")
        await_stored(booth, next_day)
        await_stored(booth, late)
        booth.stop()

    [given_up] = [line["run_id"] for line in booth.log() if line["level"] == "error"]
    assert given_up == state["run_id"]
    _, _, first, second = sorted((disk.path / "runs").iterdir())
    assert [clip.incident for clip in stored(second).clips] == ["silence"]
    assert "takeover" in [clip.incident for clip in stored(first).clips]
    for folder in (first, second):
        assert_replays_from_its_recording(folder)


def stall(booth, disk, seconds):
    """The takeover and the alert that were announced while the disk was stalled."""
    with disk.stalled():
        until = time.monotonic() + seconds
        news = booth.take_over(), booth.fall_silent()
        booth.wait_for("alert", kind="storage", active=True)
        time.sleep(max(0, until - time.monotonic()))
    return news


def test_a_stalled_disk_holds_up_nothing_but_the_exit(tmp_path, rig, disk):
    with Booth(tmp_path, rig, ON_THE_DISK) as booth:
        await_stored(booth, booth.take_over())
        news = stall(booth, disk, 0)
        assert not any(message["durable"] for message in news)
        await_stored(booth, *news)
        booth.await_calm()

        with disk.stalled():
            last = booth.take_over()
            booth.process.send_signal(signal.SIGTERM)
            wait_until(lambda: booth.post({"type": "heartbeat"}) == 429, "events to be refused")
        assert booth.process.wait(30) == 0
    assert await_stored(booth, last).run.status == "finished"
    assert_replays_from_its_recording(booth.run_folder(last))
