"""`setwatch run` on a JACK server with no sound card: what it costs, and how soon it speaks."""

import contextlib
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import psutil

from benchmarks.cost import Row
from benchmarks.night import Night
from monitor.outputs.prometheus import BLOCK_BUCKETS_S
from tests.daemon import Daemon
from tests.rig import Rig

RATE = 48_000
PERIODS = (256, 1024)
COST_S = 120
TRIALS = 200


def cost(music: Path, folder: Path) -> Iterator[Row]:
    night = Night(music)
    audio = np.concatenate(list(night.minutes(3)))[45 * RATE :]
    for period in PERIODS:
        with Rig(period=period, sync=False) as rig:
            player = rig.player("booth", audio, midi=["hands", "robot"])
            with Daemon(folder, night.config | {"audio": {"device": "booth"}}) as daemon:
                player.play()
                parent = psutil.Process(daemon.process.pid)
                time.sleep(3)
                processes = [parent, *parent.children(recursive=True)]
                before = _cpu_s(processes)
                time.sleep(COST_S)
                share = (_cpu_s(processes) - before) / COST_S
                memory = [process.memory_full_info() for process in processes]
                summed_mb = sum(each.rss for each in memory) / 2**20
                # The children map the same ring and libraries as their parent.
                once_mb = (memory[0].rss + sum(each.uss for each in memory[1:])) / 2**20
                block_s, slow_s = _block_times(daemon)
                daemon.stop()
        yield Row(
            f"`run`, all processes, JACK period {period}",
            f"{share:.1%} of a core; {once_mb:.0f} MB, or {summed_mb:.0f} MB with shared pages "
            "counted in each process",
            "250 MB; set the CPU beside 0.3.0's",
            once_mb <= 250,
        )
        yield Row(
            f"Block time, 99th percentile, JACK period {period}",
            f"under {slow_s * 1000:g} ms, of a {block_s * 1000:.0f} ms block",
            "A fifth of the block",
            slow_s <= block_s / 5,
        )


def latency(_: Path, folder: Path) -> Iterator[Row]:
    """From the JACK cycle that carries the deciding sample or message, to a subscriber."""
    config = {
        "audio": {"device": "booth"},
        "midi": [{"port": "hands", "role": "human"}],
        "silence": {"hold_s": 0.5},
        "storage": {"max_clips_gb": 0},
    }
    tone = np.tile(0.2 * np.sin(np.arange(RATE) * 2 * np.pi / 48), (2, 1)).T
    jitter = np.random.default_rng(0)
    with Rig(period=PERIODS[0], sync=False) as rig, _busy_core():
        player = rig.player("booth", tone, midi=["hands"])
        with Daemon(folder, config) as daemon:
            delays = {"a takeover": [], "an alert": []}
            for _ in range(TRIALS):
                started = time.monotonic()
                daemon.post({"type": "owner", "owner": "ai"})
                daemon.wait_for("ownership", owner="ai", after=started)
                time.sleep(jitter.uniform(0.05, 0.1))
                # Timed from before the player is asked, so a period of its own delay is included.
                sent = time.monotonic()
                player.send("hands", [0x90, 11, 127], [0x90, 11, 0])
                heard = daemon.wait_for("ownership", owner="human", after=sent)
                delays["a takeover"].append(heard["received"] - sent)

                time.sleep(jitter.uniform(0, 0.05))  # out of step with the drivers
                sent = time.monotonic()
                player.pause()
                heard = daemon.wait_for("alert", kind="silence", active=True, after=sent)
                delays["an alert"].append(heard["received"] - sent - config["silence"]["hold_s"])
                player.play()
                daemon.wait_for("alert", kind="silence", active=False, after=sent)
            daemon.stop()
    for name, values in delays.items():
        median, slow = np.percentile(values, [50, 99]) * 1000
        yield Row(
            f"Delay of {name}, with a core busy",
            f"{slow:.0f} ms at the 99th percentile of {TRIALS}; median {median:.0f} ms",
            "50 ms",
            bool(slow <= 50),
        )


def _cpu_s(processes: list[psutil.Process]) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def _block_times(daemon: Daemon) -> tuple[float, float]:
    """The mean length of a block, and the least bucket that holds 99% of their times."""
    blocks = daemon.metric("setwatch_block_seconds_count")
    enough = (
        bound
        for bound in BLOCK_BUCKETS_S
        if daemon.metric("setwatch_block_seconds_bucket", le=str(bound)) >= 0.99 * blocks
    )
    return daemon.metric("setwatch_audio_frames_total") / RATE / blocks, next(enough, np.inf)


@contextlib.contextmanager
def _busy_core() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as spinner:
        try:
            yield
        finally:
            spinner.kill()
