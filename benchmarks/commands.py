"""The commands that people wait for, each against a one-minute replay."""

import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tomli_w
from msgspec.structs import replace

from benchmarks.cost import Row, cost, setwatch
from benchmarks.night import Night
from monitor.model.config import StorageConfig
from monitor.model.config_file import load_config, with_labels
from monitor.runtime.replay import replay_files
from tests.daemon import Daemon
from tests.needs import ROOT
from tests.rig import Rig

ABOUT_AS_QUICK = 1.5
BATCH_FILES, BATCH_MINUTES = 24, 20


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

    subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
    install_s = cost(folder / "venv/bin/pip", "install", ROOT, rounds=1).wall_s
    fresh = {"PYTHONPATH": "", "NUMBA_CACHE_DIR": str(folder / "kernels")}
    with Rig() as rig:
        rig.player("booth", np.zeros((rig.rate, 2), np.float32))
        started, program = time.monotonic(), folder / "venv/bin/setwatch"
        with Daemon(folder, {"audio": {"device": "booth"}}, env=fresh, program=program) as daemon:
            silence = daemon.wait_for("alert", kind="silence")
    start_s = silence["received"] - (silence["raised_s"] - silence["start_s"]) - started
    yield Row(
        "The first start after `pip install`, until silence is watched",
        f"{start_s:.1f} s; the install took {install_s:.0f} s",
        "3 s",
        start_s <= 3,
    )


def _two_process_gain() -> float:
    """What this machine's second core is worth: it may be half of a shared one."""
    work = [sys.executable, "-c", "sum(n * n for n in range(40_000_000))"]
    alone_s, started = cost(*work).wall_s, time.perf_counter()
    with subprocess.Popen(work), subprocess.Popen(work):
        pass
    return 2 * alone_s / (time.perf_counter() - started)
