"""`setwatch run` on JACK servers with no sound card: what it costs, and how soon it speaks."""

import contextlib
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

from benchmarks.cost import Row
from benchmarks.cost import cost as process_cost
from benchmarks.night import Night
from monitor.outputs.prometheus import BLOCK_BUCKETS_S
from tests.daemon import SETWATCH, Daemon, setwatch
from tests.rig import Rig, wait_until

RATE, PERIOD = 48_000, 256
COST_S = 220  # long enough for the decks' histories to fill
TRIALS, CLIPPED_EVERY = 120, 6  # a clipping alert takes 4 s to end
BLOCK_TIME_S = 0.005  # an alert can wait behind a block
HOLD_S, CLIPPED_AT_S = 0.5, 0.8
MASTER = {"audio": {"device": "booth"}, "taps": {"master": {"channels": [1, 2]}}}
FULL, ALONE, POOL = "master and two decks", "master only", "master only, with `--tracks`"
MIDI_PER_S = 50
BUSY = f"{FULL}, while the AI sends {MIDI_PER_S} MIDI messages a second"
LIBRARIES_ALONE = """
import aiohttp.web, numpy, prometheus_client, soundfile, sqlite3, structlog, typer, zmq
from monitor.meter.meter import Meter
from monitor.model.config import Config, MasterTap, Taps
config = Config(taps=Taps(MasterTap((1, 2))))
Meter(config.taps.layout(48_000), config).feed(numpy.zeros((480, 2), numpy.float32))
"""

Run = tuple[str, Path | None]
"""Its name, and the command."""


class Usage(NamedTuple):
    cpu: float
    """A share of one core."""
    callbacks: float
    """The part of that in JACK's own threads, where no Python runs."""
    mb: float
    """The daemon's resident size, and the pages that only a child has."""
    summed_mb: float
    """All resident sizes, so that shared pages count in each process."""
    own_mb: float
    """Without the pages of libraries and other files, which the kernel can take back."""


def cost(music: Path, folder: Path, release: Path | None = None) -> Iterator[Row]:
    night = Night(music)
    audio = np.concatenate(list(night.minutes(5)))[45 * RATE :]
    configs = {FULL: MASTER | night.config, BUSY: MASTER | night.config, ALONE: MASTER}
    usage: dict[Run, Usage] = {}
    for name, config in configs.items():
        runs = {(name, program): config for program in (SETWATCH, release) if program}
        if name == ALONE:
            runs[POOL, SETWATCH] = MASTER | _pool(music)
        with _side_by_side(runs, audio, folder / str(len(usage))) as daemons:
            usage |= zip(runs, measure(daemons, COST_S), strict=True)
            if name == FULL:
                block_s, slow_s = _block_times(daemons[0])

    *rows, master = (
        _against_release(n, usage[n, SETWATCH], usage.get((n, release))) for n in configs
    )
    least_mb = process_cost(sys.executable, "-c", LIBRARIES_ALONE).peak_mb
    yield from rows
    yield master._replace(
        measured=f"{master.measured}. Its libraries and the meter alone take {least_mb:.0f} MB"
    )
    pool, alone = usage[POOL, SETWATCH], usage[ALONE, SETWATCH]
    yield Row(
        f"`run`, {POOL}",
        f"{pool.cpu / alone.cpu:.1f} times the CPU with no pool, and {pool.mb - alone.mb:.0f} MB "
        f"more: {_in_words(pool)}",
        "Twice the CPU, and 100 MB more",
        pool.cpu <= 2 * alone.cpu and pool.mb <= alone.mb + 100,
    )
    yield Row(
        "Block time, 99th percentile",
        f"under {slow_s * 1000:g} ms, of a {block_s * 1000:.0f} ms block",
        f"{BLOCK_TIME_S * 1000:g} ms",
        slow_s <= BLOCK_TIME_S,
    )


@contextlib.contextmanager
def _side_by_side(runs: dict[Run, dict], audio: np.ndarray, folder: Path) -> Iterator[list[Daemon]]:
    """The daemons run at the same time, each on a server of its own, so that all meet one load."""
    moves = [(0xB0, 7, n % 128) for n in range(MIDI_PER_S * (COST_S + 5))]
    with contextlib.ExitStack() as held:
        players, daemons = [], []
        for (name, program), config in runs.items():
            rig = held.enter_context(Rig(period=PERIOD, sync=False))
            players.append(rig.player("booth", audio, midi=["hands", "robot"]))
            # Or the release would import this checkout.
            env = {} if program == SETWATCH else {"PYTHONPATH": ""}
            daemon = Daemon(folder / str(len(daemons)), config, env=env, program=program)
            daemons.append(held.enter_context(daemon))
            if name == POOL:
                _await_pool(daemon)
        for (name, _), player in zip(runs, players, strict=True):
            player.play()
            if name == BUSY:
                player.send("robot", *moves, per_second=MIDI_PER_S)
        yield daemons
        for daemon in daemons:
            daemon.stop()


def latency(music: Path, folder: Path) -> Iterator[Row]:
    """From the JACK cycle that carries the deciding sample or message, to a subscriber."""
    config = MASTER | {
        "midi": [{"port": "hands", "role": "human"}],
        "silence": {"hold_s": HOLD_S},
        "storage": {"max_clips_gb": 0},
    }
    t = np.arange(20 * RATE) / RATE
    overloaded = (t >= CLIPPED_AT_S) & (t < CLIPPED_AT_S + 0.05)
    tone = np.clip(np.where(overloaded, 2, 0.2) * np.sin(2 * np.pi * 1000 * t), -1, 1)
    jitter, delays = np.random.default_rng(0), defaultdict(list)
    with contextlib.ExitStack() as held:
        rig = held.enter_context(Rig(period=PERIOD))  # synchronous, so that no message is lost
        player = rig.player("booth", np.column_stack([tone, tone]), midi=["hands"], playing=False)
        plain = held.enter_context(Daemon(folder / "plain", config))
        pool = held.enter_context(Daemon(folder / "pool", config | _pool(music)))
        daemons = {"": plain, " and `--tracks`": pool}
        _await_pool(pool)
        held.enter_context(_busy_core())

        def hear(what: str | None, sent: float, due_s: float, topic: str, **fields: object) -> None:
            for name, daemon in daemons.items():
                heard = daemon.wait_for(topic, after=sent, **fields)
                if what:
                    delays[f"{what}, with a core busy{name}"].append(
                        heard["received"] - sent - due_s
                    )

        # Each is timed from before the player is asked, so a period of its own delay is included.
        for trial in range(TRIALS):
            for daemon in daemons.values():
                daemon.messages.clear()  # a long search would delay the stamps
            sent = time.monotonic()
            player.play()
            for daemon in daemons.values():
                daemon.post({"type": "owner", "owner": "ai"})
            hear(None, sent, 0, "ownership", owner="ai")
            if trial % CLIPPED_EVERY == 0:
                hear("a clipping alert", sent, CLIPPED_AT_S, "alert", kind="clipping", active=True)

            time.sleep(jitter.uniform(0.05, 0.13))  # out of step with the drivers
            sent = time.monotonic()
            player.send("hands", [0x90, 11, 127], [0x90, 11, 0])
            hear("a takeover", sent, 0, "ownership", owner="human")

            time.sleep(jitter.uniform(0, 0.08))
            sent = time.monotonic()
            player.pause()
            hear("a silence alert", sent, HOLD_S, "alert", kind="silence", active=True)
            time.sleep(jitter.uniform(0, 0.08))
        for daemon in daemons.values():
            daemon.stop()
    for name, values in delays.items():
        median, slow = np.percentile(values, [50, 99]) * 1000
        yield Row(
            f"Delay of {name}",
            f"{slow:.0f} ms at the 99th percentile of {len(values)}; median {median:.0f} ms",
            "50 ms",
            bool(slow <= 50),
        )


def _against_release(name: str, ours: Usage, theirs: Usage | None) -> Row:
    work, measured = f"`run`, {name}", _in_words(ours)
    target = "Two thirds of the release's CPU, and 250 MB"
    if name == ALONE:
        target = "Half the release's CPU, and two thirds of its memory"
    if theirs is None:
        return Row(work, f"{measured}; give --release to judge it", target, False)
    cpu, memory = ours.cpu / theirs.cpu, ours.mb / theirs.mb
    met = cpu <= 2 / 3 and ours.mb <= 250 if name != ALONE else cpu <= 1 / 2 and memory <= 2 / 3
    against = f"{cpu:.2f} of the release's CPU and {memory:.2f} of its memory"
    return Row(work, f"{against}: {measured}, against {_in_words(theirs)}", target, met)


def _in_words(usage: Usage) -> str:
    return (
        f"{usage.cpu:.2%} of a core ({usage.callbacks:.2%} in JACK) and {usage.mb:.0f} MB "
        f"({usage.summed_mb:.0f} summed, {usage.own_mb:.0f} without files)"
    )


def _pool(music: Path) -> dict:
    setwatch("analyse", music)
    return {"library": {"tracks": [str(music.resolve())]}}


def _await_pool(daemon: Daemon) -> None:
    def is_read() -> bool:
        analysed = any(line["event"] == "tracks analysed" for line in daemon.log())
        children = psutil.Process(daemon.process.pid).children()
        return analysed and len(children) == 1 + ("midi" in daemon.config)

    wait_until(is_read, "the pool", seconds=120, step=0.5)


def measure(daemons: list[Daemon], seconds: float) -> list[Usage]:
    time.sleep(3)
    parents = [psutil.Process(daemon.process.pid) for daemon in daemons]
    families = [[parent, *parent.children(recursive=True)] for parent in parents]
    before = [_cpu_s(family) for family in families]
    time.sleep(seconds)
    return [
        Usage(*(_cpu_s(family) - cpu_s) / seconds, *_megabytes(family))
        for family, cpu_s in zip(families, before, strict=True)
    ]


def _megabytes(family: list[psutil.Process]) -> np.ndarray:
    parent, *children = sizes = [process.memory_full_info() for process in family]
    once, summed = parent.rss + sum(each.uss for each in children), sum(each.rss for each in sizes)
    return np.array([once, summed, summed - sum(each.shared for each in sizes)]) / 2**20


def _cpu_s(family: list[psutil.Process]) -> np.ndarray:
    """In all, and in the children's threads but the first."""
    threads = [each for child in family[1:] for each in child.threads() if each.id != child.pid]
    in_threads = sum(thread.user_time + thread.system_time for thread in threads)
    return np.array([sum(sum(process.cpu_times()[:2]) for process in family), in_threads])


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
