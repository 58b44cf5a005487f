"""Each feature at its usual size and at ten times that: time and memory must keep in step."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path
from unittest.mock import patch

from benchmarks import soak
from benchmarks.cost import Cost, Row, cost, setwatch
from benchmarks.live import measure
from benchmarks.meter import music_files
from monitor.store.folders import ID_TIME, list_runs
from monitor.store.format import JOURNAL, LOCK
from tests.daemon import Daemon, free_port

MOST = 11  # times the usual cost, for ten times the work
FFMPEG = ["ffmpeg", "-v", "error", "-nostdin"]
PLAYS, PLAY_S, FADE_S = 4, 50, 6.67  # three minutes
STREAM_S = 15
SCORE = """
import sys, time, soundfile, setwatch
audio, rate = soundfile.read(sys.argv[1], int(sys.argv[2]) * 60 * 48_000, dtype="float32")
setwatch.score(audio[: 30 * rate], rate, tracks=sys.argv[3:])
started = time.process_time()
setwatch.score(audio, rate, tracks=sys.argv[3:])
print(time.process_time() - started)
"""
HISTORY = """
import pathlib, sys, time
from monitor.model.config_file import load_config
from monitor.outputs.web.tonight import Tonight
tonight = Tonight(load_config(pathlib.Path(sys.argv[1])))
started = time.process_time()
assert b'"transition"' in tonight.encoded(sys.argv[2])
print(time.process_time() - started)
"""


def tracks(music: Path, folder: Path) -> Iterator[Row]:
    """Decoding, analysis, recognition and `score`."""
    played = music_files(music)[:PLAYS]
    short, long = _mixes(played, folder)
    (folder / "booth.toml").write_text('storage = {dir = "runs", record = false}')
    pool = [word for path in played for word in ("--tracks", path)]

    def replay(mix: Path, *options: object) -> Cost:
        return setwatch("replay", mix, "-c", folder / "booth.toml", "--json", *options, rounds=1)

    def analyse(*paths: Path) -> Cost:
        shutil.rmtree(folder / "cache", ignore_errors=True)
        return setwatch("analyse", *paths, "--jobs", 1, rounds=1)

    def score(minutes: int, *paths: Path) -> Cost:
        return _timed_inside(SCORE, folder / "long.wav", minutes, *paths)

    with patch.dict(os.environ, XDG_CACHE_HOME=str(folder / "cache")):
        yield _row("`replay` of AAC: 3 and 30 minutes", replay(short), replay(long))
        yield _row("`analyse`: a track of 3 and of 30 minutes", analyse(short), analyse(long))
        many = analyse(*_cuts(played, folder))
        yield _row(f"`analyse`: {PLAYS} and {10 * PLAYS} tracks", analyse(*played), many)
        usual, large = replay(short, *pool), replay(long, *pool)
        assert len(json.loads(large.output)["tracklist"]) >= 9 * PLAYS, "tracks were not found"
        yield _row("`replay --tracks`: 3 and 30 minutes", usual, large)
        _ffmpeg("-i", long, "-t", 600, folder / "long.wav")
        yield _row("A warm `score`: 1 and 10 minutes", score(1), score(10), 0.25)
        yield _row("The same with tracks", score(1, *played), score(10, *played), 1)


def stream(music: Path, folder: Path) -> Iterator[Row]:
    folder.mkdir()
    track = music_files(music)[0]
    _ffmpeg("-stream_loop", -1, "-i", track, "-t", 15 * STREAM_S, folder / "radio.mp3")
    url = f"http://127.0.0.1:{free_port()}/radio"
    serve = ["-re", "-i", folder / "radio.mp3", "-c", "copy", "-f", "mp3", "-listen", "1", url]
    with subprocess.Popen([*FFMPEG, *serve], stderr=subprocess.DEVNULL) as radio:
        try:
            with Daemon(folder, {"audio": {"url": url}}) as daemon:
                time.sleep(2 * STREAM_S)  # the clips' history fills
                usual, large = (_running(daemon, times * STREAM_S) for times in (1, 10))
                assert not daemon.state()["alerts"]
        finally:
            radio.kill()
    yield _row(f"`run --url`: {STREAM_S} and {10 * STREAM_S} s of MP3", usual, large)


def nights(_: Path, folder: Path) -> Iterator[Row]:
    """The page's history and the report, on a simulated set with 80 transitions an hour."""
    lists = []
    for hours in (1, 10):
        soak.week(booth := folder / str(hours), days=1, day_s=hours * 3600)
        night, *replays = list_runs(booth / "runs")
        lists.append(_timed_inside(HISTORY, booth / "booth.toml", night.name))
    yield _row("The page's list of the night: 1 and 10 hours", *lists)

    for days in range(1, 71):
        _copy_back(night, days)
    for run in night, *replays:
        shutil.rmtree(run)
    reports = (
        setwatch("report", "--since", f"{days}d", "-c", booth / "booth.toml", rounds=2)
        for days in (7, 70)
    )
    yield _row("`report`: 7 and 70 nights of 10 hours", *reports)


def _row(work: str, usual: Cost, large: Cost, usual_target_s: float | None = None) -> Row:
    in_step = large.cpu_s <= MOST * usual.cpu_s and large.peak_mb <= MOST * usual.peak_mb
    return Row(
        work,
        f"{usual.cpu_s:.2f} and {large.cpu_s:.2f} s; "
        f"{usual.peak_mb:.0f} and {large.peak_mb:.0f} MB",
        "In step" + f", from {usual_target_s} s" * bool(usual_target_s),
        in_step and usual.cpu_s <= (usual_target_s or usual.cpu_s),
    )


def _timed_inside(program: str, *arguments: object) -> Cost:
    """The program prints the CPU time of the part that counts."""
    whole = cost(sys.executable, "-c", program, *arguments, rounds=1)
    return replace(whole, cpu_s=float(whole.output))


def _running(daemon: Daemon, seconds: float) -> Cost:
    [used] = measure([daemon], seconds)
    return Cost(used.cpu * seconds, 0, seconds, used.mb, b"")


def _ffmpeg(*words: object) -> None:
    subprocess.run([*FFMPEG, *map(str, words)], check=True)


def _mixes(played: list[Path], folder: Path) -> tuple[Path, Path]:
    """A crossfaded mix, and the same ten times over."""
    folder.mkdir()
    short, long = folder / "short.m4a", folder / "long.m4a"
    inputs = [word for path in played for word in ("-ss", 10, "-t", PLAY_S, "-i", path)]
    fades = "".join(f"[m{n - 1}][{n}]acrossfade=d={FADE_S}[m{n}];" for n in range(1, PLAYS))
    graph = f"[0]anull[m0];{fades}[m{PLAYS - 1}]volume=0.5,atrim=0:179"
    _ffmpeg(*inputs, "-lavfi", graph, "-ar", 48_000, "-aac_coder", "fast", short)
    _ffmpeg("-stream_loop", 9, "-i", short, "-c", "copy", long)
    return short, long


def _cuts(played: list[Path], folder: Path) -> Iterator[Path]:
    """Ten files from each track, of which no two are the same to the cache."""
    for path in played:
        for cut in range(10):
            target = folder / f"{cut}-{path.name}"
            _ffmpeg("-i", path, "-ss", cut / 4, "-map", "0:a", "-c", "copy", target)
            yield target


def _copy_back(run: Path, days: int) -> None:
    """The same night, so many days ago."""
    began = datetime.now().astimezone() - timedelta(days=days)
    copy = run.with_name(f"{began:{ID_TIME}}-0000")
    shutil.copytree(run, copy, ignore=shutil.ignore_patterns("clips", "result.*"))
    (copy / LOCK).write_text(began.isoformat())
    with closing(sqlite3.connect(copy / JOURNAL)) as journal, journal:
        journal.execute("UPDATE meta SET value = replace(value, ?, ?)", (run.name, copy.name))
        journal.execute("UPDATE anchors SET unix = ? + t", (began.timestamp(),))
