"""Tonight's list, its clips, the report's link and the digest, across a restart."""

import io
import json
import time
from datetime import datetime, timedelta
from datetime import time as clock_time
from itertools import pairwise

import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from monitor.model.config import NotifyConfig
from monitor.outputs.notify.digest import is_due
from monitor.runtime.checkpoint import find_checkpoint, write_checkpoint
from tests.outputs.receiver import Webhook
from tests.outputs.test_page import transition
from tests.outputs.threaded_daemon import ThreadedDaemon
from tests.rig import wait_until


def tonight(running):
    return json.loads(running.request("/api/tonight")[1])["entries"]


@pytest.mark.live
def test_the_night_is_listed_played_reported_and_digested_once_across_restarts(tmp_path):
    with Webhook() as hook:
        tables = {
            # So that the night does not end during the test.
            "storage": {
                "dir": str(tmp_path),
                "rollover_hour": (datetime.now().hour + 12) % 24,
                "min_free_gb": 0,
            },
            "ownership": {"initial": "ai", "self_reported": True},
            "notify": {"urls": [hook.url], "kinds": [], "digest_at": f"{datetime.now():%H:%M}"},
        }
        with ThreadedDaemon(**tables) as running:
            running.post({"type": "owner", "owner": "human"})
            running.gain, silent_at = 0, time.time()
            wait_until(lambda: running.state()["alerts"], "the silence")
            running.state_facts(transition("Next"))
        path, checkpoint = find_checkpoint(tmp_path, running.daemon._checkpoints.booth)
        yesterday = replace(checkpoint.notifier, digest_unix=time.time() - 80_000)
        write_checkpoint(path.parent, replace(checkpoint, notifier=yesterday))
        assert hook.titles == []

        with ThreadedDaemon(gain=0, **tables) as running:
            running.roll_over()
            running.gain = 0.25

            def silences():
                return [each for each in tonight(running) if each["title"] == "Silence"]

            wait_until(lambda: silences() and "end_unix" in silences()[0], "its end")
            [silence] = silences()
            assert silence["unix"] == pytest.approx(silent_at, abs=2)
            entries = {entry["group"]: entry for entry in tonight(running)}
            assert entries["takeover"]["ongoing"]
            for group in "severe", "takeover", "transition":
                status, body = running.request(f"/clips/{entries[group]['clip']}")
                assert status == 200 and soundfile.info(io.BytesIO(body)).duration > 0.4
                part = running.request(
                    f"/clips/{entries[group]['clip']}", None, {"Range": "bytes=9-99"}
                )
                assert part == (206, body[9:100])
            assert entries["takeover"]["clip"].endswith(".wv")
            assert running.request(f"/clips/{path.parent.name}/journal.sqlite")[0] == 404

            assert "The music stopped once" in hook.wait_for("last night")["message"]
            status, page = running.request("/report")
            assert status == 200 and b"The music stopped once" in page

        with ThreadedDaemon(**tables) as running:
            settled = datetime.fromtimestamp(running.outputs.notifier.digest_unix)
            assert not is_due(running.config.notify.digest_time, settled, datetime.now())
        assert len(hook.titles) == 1


@given(st.times(), st.lists(st.integers(1, 600), max_size=60))
def test_a_digest_is_due_once_for_each_time_that_its_hour_has_come(at, waits):
    now = settled = start = datetime(2027, 1, 4, 9)
    sent = []
    for minutes in waits:
        now += timedelta(minutes=minutes)
        if is_due(at, settled, now):
            sent.append(settled := now)
    hours = [datetime.combine(start.date() + timedelta(days), at) for days in range(30)]
    hours = [hour for hour in hours if start < hour <= now]
    assert len(sent) == len(hours)
    assert all(sum(a < hour <= b for hour in hours) == 1 for a, b in pairwise([start, *sent]))


def test_the_digests_time_is_checked():
    assert NotifyConfig(digest_at=" 8:30").digest_time == clock_time(8, 30)
    for text in "8", "24:00", "8:30 pm":
        with pytest.raises(ValueError, match="write it like"):
            NotifyConfig(digest_at=text)
