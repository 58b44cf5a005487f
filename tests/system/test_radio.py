"""`run --url` against real Icecast and Liquidsoap. Each pair of formats takes three minutes."""

import signal
import time
from contextlib import ExitStack

import pytest

from tests import needs
from tests.daemon import Daemon, result_of
from tests.radio import PASSWORD, SILENT_S, TITLES, TRACK_S, Radio

ROUND_S = 2 * TRACK_S + SILENT_S


def lose_and_regain(daemons, breaks, mends):
    """Returns how long each daemon took to raise the alert, and to clear it."""
    waits = {name: [] for name in daemons}
    for act, wanted in (breaks, lambda a: a["end_s"] is None), (mends, lambda a: a["end_s"]):
        since = time.monotonic()
        act()
        for name, daemon in daemons.items():
            alert = daemon.wait_for("alert", wanted, 60, since, kind="audio_lost")
            waits[name].append(round(alert["received"] - since, 1))
    return waits


@pytest.mark.timeout(900)
@pytest.mark.parametrize("formats", ["mp3 hls", "ogg opus", "aac flac"])
def test_a_station_is_heard_and_its_faults_are_told_apart(tmp_path_factory, formats):
    needs.program("icecast2")
    needs.program("liquidsoap")
    with ExitStack() as stack:
        radio = stack.enter_context(Radio(formats.split()))
        radio.start()
        daemons = {}
        for name, url in radio.urls.items():
            config = {"audio": {"url": url}, "storage": {"record": True}}
            daemons[name] = stack.enter_context(Daemon(tmp_path_factory.mktemp(name), config))

        time.sleep(1.5 * ROUND_S)
        for name, daemon in daemons.items():
            assert not daemon.published("alert", kind="audio_lost"), name
            silence = daemon.wait_for(
                "alert", lambda a: a["end_s"] and a["start_s"], kind="silence"
            )
            assert silence["end_s"] - silence["start_s"] == pytest.approx(SILENT_S, abs=0.3), name

        tell = radio.liquidsoap.send_signal
        stall = lose_and_regain(daemons, lambda: tell(signal.SIGSTOP), lambda: tell(signal.SIGCONT))
        time.sleep(10)
        mounts = {name: daemon for name, daemon in daemons.items() if name != "hls"}
        crash = lose_and_regain(mounts, radio.icecast.kill, radio.start_icecast)
        print(f"Seconds to raise and to clear. Stall: {stall}. Crash: {crash}.")

        for daemon in daemons.values():
            daemon.stop()
    for name, daemon in daemons.items():
        result = daemon.report()
        if name != "hls":
            assert {play["title"] for play in result["tracklist"]} >= TITLES, name
        again = result_of("replay", daemon.runs()[-1])
        assert all(again[key] == result[key] for key in ("taps", "alerts", "metrics")), name
        assert PASSWORD not in daemon.log_file.read_text() + str(result)
