"""The fault tests at full length: `python -m benchmarks.soak kills|recovery|disk|week|rig`.

Each prints its figures as JSON, and fails if a promise was broken.
"""

import argparse
import inspect
import json
import math
import signal
import tempfile
import threading
import time
from contextlib import ExitStack
from datetime import date, timedelta
from pathlib import Path
from random import Random
from unittest.mock import patch

import psutil
import structlog
from msgspec.structs import replace

from monitor.model.config_file import load_config
from monitor.model.events import DAY_S
from monitor.runtime import daemon
from monitor.runtime.rescore import replay_run
from monitor.simulate.plan import Scenario
from monitor.simulate.set import SimulatedSet
from monitor.sources.simulator import PacedSource
from monitor.store import audio_writer
from monitor.store.format import Mode
from tests.daemon import Daemon
from tests.faults.booth import Booth, assert_replays_from_its_recording, await_stored, stored
from tests.faults.crowd import crowd, osc_port
from tests.faults.host import Disk
from tests.faults.kills import kill_once
from tests.faults.test_disk import ON_THE_DISK, stall
from tests.rig import Rig

LONGEST_LIFE_S = 2.5
STALL_S = 10
MAX_GROWTH_MB = 100
WARM_UP_S = 30  # the clips' history takes this long to fill


def kills(folder, count=100):
    """kill -9 at random moments."""
    with Rig() as rig:
        booth, random = Booth(folder, rig), Random(0)
        booth.plug_in()
        checked = sum(kill_once(booth, random, LONGEST_LIFE_S) for _ in range(count))
    return {"kills": count, "durable_announcements_found": checked}


def recovery(folder, rounds=5):
    """The slowest that each device fault was announced and mended, in wall-clock seconds."""
    slowest = {}

    def timed(name, wait):
        started = time.monotonic()
        wait()
        slowest[name] = max(slowest.get(name, 0), round(time.monotonic() - started, 2))

    def mend(name):
        timed(f"{name}: back", booth.await_calm)
        booth.take_over()
        booth.let_pass(5)

    with Rig(sync=False) as rig, Booth(folder, rig) as booth:
        for _ in range(rounds):
            for name, fault in {
                "capture killed": lambda: booth.child("capture").kill(),
                "capture frozen": lambda: booth.child("capture").suspend(),
                "source quits": lambda: booth.player.process.terminate(),
                "server killed": lambda: rig.server.kill(),
            }.items():
                timed(f"{name}: audio_lost", lambda fault=fault: booth.raises(fault, "audio_lost"))
                if name == "server killed":
                    rig.kill()
                    rig.start()
                if not name.startswith("capture"):
                    booth.plug_in()
                mend(name)
        rig.freeze()
        timed("server frozen: exit", booth.stop)
    return slowest


def disk(folder):
    """A stall of ten seconds, and then an exit on a disk that stays full."""
    with Disk(folder) as volume, Rig() as rig, Booth(folder, rig, ON_THE_DISK) as booth:
        began = time.monotonic()
        news = stall(booth, volume, STALL_S)
        times = [s["received"] for s in booth.published("state") if s["received"] > began]
        result = await_stored(booth, *news)
        booth.await_calm()
        booth.raises(volume.fill, "storage")
        stopped = time.monotonic()
        booth.process.send_signal(signal.SIGTERM)
        assert booth.process.wait(30) == 1
        exit_s = time.monotonic() - stopped
        assert "the disk is full" in booth.log_file.read_text().splitlines()[-1]
        volume.empty()
        await_stored(booth, *news)
    return {
        "longest_wait_for_a_state_s": round(max(map(float.__sub__, times[1:], times)), 3),
        "dropped_frames": result.performance.dropped_frames,
        "exit_on_a_full_disk_s": round(exit_s, 1),
    }


class Unpaced(PacedSource):
    """Gives a second of the set at each poll, and notes what each simulated day has cost."""

    def __init__(self, simulated, day_s, days, stop):
        super().__init__(simulated)
        self.days = []
        self._day_s, self._last_day, self._stop = day_s, days, stop
        self._cpu_s = time.thread_time()

    def today(self):
        return date.min + timedelta(days=min(len(self.days), self._last_day - 1))

    def poll(self):
        if self._frame >= (len(self.days) + 1) * self._day_s * self.rate:
            process, cpu_s = psutil.Process(), time.thread_time()
            self.days.append(
                {
                    "memory_mb": round(process.memory_info().rss / 1e6),
                    "open_files": process.num_fds(),
                    "loop_cpu_s": round(cpu_s - self._cpu_s, 1),
                }
            )
            self._cpu_s = cpu_s
            if len(self.days) == self._last_day:
                self._stop.set()
        return self._next(self.rate)

    def drain(self):
        return []

    def time_at(self, monotonic):
        return self._frame / self.rate - self._origin_s


def week(folder, days=7, day_s=DAY_S, rate=8000, record=0):
    """The daemon's own loop on a simulated set, as fast as it goes, with a rollover each day."""
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger("error"))
    simulated, stop = SimulatedSet(Scenario(rate=rate)), threading.Event()
    files = Daemon(folder, {"storage": {"record": bool(record), "max_clips_gb": 100}})
    booth = simulated.config
    config = replace(load_config(files.config_file), taps=booth.taps, midi=booth.midi)
    source = Unpaced(simulated, day_s, days, stop)
    with (
        patch.object(daemon.Daemon, "_today", lambda _: source.today()),
        patch.object(audio_writer, "MAX_WAITING_S", math.inf),  # writes are a minute apart
        ExitStack() as held,
    ):
        daemon.Daemon(config, lambda: config, folder, Mode.DEMO, held).watch(lambda: source, stop)

    assert source.days[-1]["memory_mb"] < source.days[0]["memory_mb"] + MAX_GROWTH_MB, source.days
    counted = {"runs": 0, "takeovers": 0, "transitions": 0}
    runs, played_s, owner = files.runs(), 0.0, None
    for run in runs:
        result = stored(run)
        assert (result.run.status, result.run.lost_entries) == ("finished", 0)
        assert owner in (None, result.ownership[0].owner)
        assert run == runs[-1] or all(t.status != "unfinished" for t in result.transitions)
        if record:
            assert_replays_from_its_recording(run)
        else:
            assert replay_run(run).ownership == result.ownership
        owner, played_s = result.ownership[-1].owner, played_s + result.run.duration_s
        counted["runs"] += 1
        counted["takeovers"] += len(result.takeovers)
        counted["transitions"] += sum(t.status == "measured" for t in result.transitions)
    truth = simulated.truth(played_s)
    assert counted["takeovers"] == len(truth.takeovers)
    return {"rate": rate, "days": source.days, **counted, "played": len(truth.transitions)}


def rig(folder, minutes=30.0, other_minutes=3.0, period=1024, rate=48_000, decks=2, sync=0):
    """Dropped frames, and a JACK client's xruns: alone, with the monitor, and with its crowd."""
    taps = {
        f"deck{n}": {"channels": [2 * n + 1, 2 * n + 2], "fader": "post"}
        for n in range(1, decks + 1)
    }
    config = osc_port() | {"taps": taps, "storage": {"record": False}}

    def xruns(minutes):
        before = booth.player.xruns
        time.sleep(60 * minutes)
        return booth.player.xruns - before

    def watched(minutes):
        time.sleep(WARM_UP_S)
        before, memory_mb = booth.state()["health"], booth.memory_mb()
        figures = {"minutes": minutes, "xruns": xruns(minutes)}
        figures |= {"memory_mb": [round(memory_mb), round(booth.memory_mb())]}
        dropped = booth.state()["health"]["dropped_frames"] - before["dropped_frames"]
        return figures | {"dropped_frames": dropped}

    with Rig(rate, period, sync=bool(sync)) as server:
        booth = Booth(folder, server, config, channels=2 + 2 * decks)
        booth.plug_in()
        figures = {"alone": {"minutes": other_minutes, "xruns": xruns(other_minutes)}}
        with booth:
            figures["monitor"] = watched(minutes)
            if other_minutes:
                with crowd(booth):
                    figures["monitor_and_crowd"] = watched(other_minutes)
            booth.stop()
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    for soak in (kills, recovery, disk, week, rig):
        command = commands.add_parser(soak.__name__, help=soak.__doc__)
        command.set_defaults(soak=soak)
        for name, option in list(inspect.signature(soak).parameters.items())[1:]:
            flag = f"--{name.replace('_', '-')}"
            command.add_argument(flag, type=type(option.default), default=option.default)
    options = vars(parser.parse_args())
    with tempfile.TemporaryDirectory(prefix="setwatch-soak-") as folder:
        print(json.dumps(options.pop("soak")(Path(folder), **options), indent=2))


if __name__ == "__main__":
    main()
