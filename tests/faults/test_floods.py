"""Floods, readers that never read, and a bug in a metric."""

import os
import subprocess
from functools import partial

import pytest

from tests.daemon import SETWATCH, Daemon
from tests.faults.booth import Booth, assert_replays_from_its_recording, await_stored, stored
from tests.faults.crowd import PAGES, crowd, osc_port
from tests.faults.host import at_startup
from tests.rig import wait_until

pytestmark = pytest.mark.live

STALLED_STDERR = """
unread, full = os.pipe()
os.set_blocking(full, False)
os.write(full, bytes(1 << 20))
os.set_blocking(full, True)
os.dup2(full, 2)
"""
BUGGY_METRIC = """
from monitor.transitions.tempo import TempoWatch
TempoWatch.tick = lambda self: 1 / 0
"""


def test_floods_and_stalled_readers_lose_no_audio_no_midi_and_no_takeover(tmp_path, rig):
    sweep = [[0xB0, 7, step % 128] for step in range(10_000)]
    with Booth(tmp_path, rig, osc_port(), at_startup(tmp_path, STALLED_STDERR)) as booth:
        memory_mb = booth.memory_mb()
        with crowd(booth):
            wait_until(lambda: booth.metric("setwatch_pages") == PAGES, "the pages", step=0.2)
            booth.await_state(lambda state: state["owner"] == "ai")
            booth.player.send("robot", *sweep, per_second=5000)
            by_hand = booth.cause(booth.move, "ownership", cause="takeover")
            # Or the rest of the move would take the set again.
            booth.await_state(lambda state: state["control"]["ports"]["hands"]["messages"] == 10)
            booth.push({"type": "owner", "owner": "ai"})
            declared = booth.cause(
                lambda: booth.push({"type": "owner", "owner": "human"}),
                "ownership",
                lambda change: change["control"] is None,
                cause="takeover",
            )
            state = booth.await_state(
                lambda state: state["control"]["ports"]["robot"]["messages"] == len(sweep)
            )
            refused = partial(booth.metric, "setwatch_refused_events_total")
            wait_until(lambda: refused(reason="invalid") and refused(reason="overload"), "refusals")
            assert booth.memory_mb() < memory_mb + 200
        assert state["health"]["dropped_midi"] == 0
        assert booth.metric("setwatch_queue_drops_total", queue="announcements") == 0
        booth.stop()
    result = await_stored(booth, by_hand, declared)
    assert len(result.takeovers) == 2
    assert (result.performance.dropped_frames, result.run.lost_entries) == (0, 0)
    assert_replays_from_its_recording(booth.run_folder(by_hand))


def test_a_bug_in_one_metric_makes_it_missing_and_stops_nothing_else(tmp_path, rig):
    with Booth(tmp_path, rig, env=at_startup(tmp_path, BUGGY_METRIC)) as booth:
        booth.await_state(lambda state: state["mix"]["totals"]["failures"])
        booth.take_over()
        booth.raises(lambda: booth.player.load(8 * booth.music), "clipping")
        booth.raises(booth.player.pause, "silence")
        assert booth.metric("setwatch_metric_failures_total") == 1
        booth.stop()
    assert [line["metric"] for line in booth.log() if line["level"] == "error"] == ["tempo_change"]
    metrics = stored(booth.runs()[0]).metrics
    assert metrics["tempo_change"].value is None
    assert "ZeroDivisionError" in metrics["tempo_change"].reason
    assert metrics["human_takeover"].value["count"] == 1


def test_it_runs_with_standard_error_closed(tmp_path):
    daemon = Daemon(tmp_path)
    command = [SETWATCH, "demo", "--seconds", "0.1", "-c", daemon.config_file]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, preexec_fn=lambda: os.close(2))
    assert stored(daemon.runs()[0]).run.status == "finished"
