"""The commands that people wait for, each against a one-minute replay."""

import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import tomli_w
from msgspec.structs import replace

from benchmarks.cost import Row, cost, setwatch
from benchmarks.night import Night
from monitor.model.config import StorageConfig
from monitor.model.config_file import load_config, with_labels
from monitor.runtime.replay import replay_files
from tests.daemon import Daemon

ABOUT_AS_QUICK = 1.5
BATCH_FILES, BATCH_MINUTES = 24, 20
LOAD_KERNELS = (
    "from monitor.model.config import *;"
    "from monitor.runtime.kernels import warm_up;"
    "warm_up(Config(taps=Taps(MasterTap((1, 2)), DeckTap((3, 4), FaderPoint.POST))))"
)


def reading(music: Path, folder: Path) -> Iterator[Row]:
    minute_s = setwatch(*Night(music).write(folder, 1)).wall_s
    config = folder / "booth.toml"

    def row(work: str, *arguments: object) -> Row:
        wall_s = setwatch(*arguments, "-c", config).wall_s
        measured = f"{wall_s / minute_s:.1f} times a 1-minute replay ({wall_s:.2f} s)"
        return Row(work, measured, "About 1", wall_s <= ABOUT_AS_QUICK * minute_s)

    # The rate changes nothing in a journal; it only makes the runs quicker to produce.
    small = Night(music, rate=16_000)
    setwatch(*small.write(folder, 480), rounds=1)
    yield row("`report`, 8 hours", "report", "latest")
    yield row("`report --html`, 8 hours", "report", "latest", "--html", folder / "night.html")

    shutil.rmtree(folder / "runs")
    small.write(folder, 5)
    plain = StorageConfig(dir=str(folder / "runs"), record=False, max_clips_gb=0)
    for number in range(200):
        labels = {"system": "ab"[number % 2], "scenario": "night", "seed": number // 2}
        labelled = with_labels(replace(load_config(config), storage=plain), labels)
        replay_files(folder / "set.wav", labelled, folder / "set.jsonl")
    yield row("`compare`, 200 runs", "compare", "a", "b")
    for run in list((folder / "runs").iterdir()):
        for copy in range(4):
            shutil.copytree(run, run.with_name(f"{run.name}{copy}"))
    yield row("`runs`, 1,000 runs", "runs")


def batch(music: Path, folder: Path) -> Iterator[Row]:
    night = Night(music)
    night.write(folder, BATCH_MINUTES)
    storage = {"dir": "runs", "record": False}
    (folder / "booth.toml").write_text(tomli_w.dumps(night.config | {"storage": storage}))
    files = {"audio": "set.wav", "events": "set.jsonl", "config": "booth.toml"}
    entry = files | {"system": "a", "scenario": "night", "seeds": list(range(BATCH_FILES))}
    (folder / "batch.toml").write_text(tomli_w.dumps({"recording": [entry]}))
    wall_s = []
    for jobs in (1, 2):
        shutil.rmtree(folder / "runs", ignore_errors=True)
        wall_s.append(setwatch("batch", folder / "batch.toml", "--jobs", jobs, rounds=1).wall_s)
    gain = wall_s[0] / wall_s[1]
    yield Row(
        f"`batch` on two cores, {BATCH_FILES} sets of {BATCH_MINUTES} minutes",
        f"{gain:.2f} times one core; two plain processes gain {_two_process_gain():.2f}",
        "1.8 times",
        gain >= 1.8,
    )


def start_up(_: Path, folder: Path) -> Iterator[Row]:
    command = [sys.executable, "-X", "importtime", "-m", "monitor", "--help"]
    clean = "numba" not in subprocess.run(command, capture_output=True, text=True).stderr
    measured = f"{setwatch('--help').wall_s:.2f} s, with{'out' * clean} numba"
    yield Row("`--help`", measured, "No numba", clean)

    floor_s = cost(sys.executable, "-c", f"{LOAD_KERNELS}; import os; os._exit(0)").wall_s
    start_s = min(_first_state_s(folder) for _ in range(3))
    yield Row(
        "A warm start, to the first `state`",
        f"{start_s / floor_s:.1f} times importing numba and loading the kernels ({start_s:.2f} s)",
        "2 times",
        start_s <= 2 * floor_s,
    )


def _first_state_s(folder: Path) -> float:
    started = time.monotonic()
    with Daemon(folder, command=["demo"]) as daemon:
        return daemon.messages[0][1]["received"] - started


def _two_process_gain() -> float:
    """What this machine's second core is worth: it may be half of a shared one."""
    work = [sys.executable, "-c", "sum(n * n for n in range(40_000_000))"]
    alone_s, started = cost(*work).wall_s, time.perf_counter()
    with subprocess.Popen(work), subprocess.Popen(work):
        pass
    return 2 * alone_s / (time.perf_counter() - started)
