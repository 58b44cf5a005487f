"""How good, how stable and how fast the analysis of whole tracks is.

    python -m benchmarks.analysis MUSIC... [--only NAME...] [--parts steady drops cut warped memory]

Each folder needs a tracks.csv. Where that has no `first_downbeat`, the first beat starts a bar.
"""

import argparse
import csv
import shutil
import tempfile
import time
import zlib
from contextlib import suppress
from functools import cache
from itertools import permutations
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
from numpy.lib.stride_tricks import sliding_window_view
from scipy import signal

from benchmarks import corpus
from benchmarks.live import MASTER
from drivers.audiofile import read_whole
from monitor.decks.recognised.reference import reference_features
from monitor.model.events import Track
from monitor.tracks.analysis import analyse_audio
from monitor.tracks.merge import has_grid
from tests.daemon import Daemon
from tests.rig import Rig

SURE = 0.5
FIRST_SOUND_S = 0.1
CUT_S = 3, 25
BASS_HZ, ON_DROP_S = 150, 0.08
WARPS = ("drift", "ramp", "step")
UNWANTED = ("unknown", "variable")
PARTS = ("steady", "drops", "cut", "warped", "memory")
SIZES = ("shared pages once", "PSS", "RSS summed")
WARM_S = 25  # until the audio that is kept for clips has filled its room


class Truth(NamedTuple):
    path: Path
    bpm: float | None
    beat_s: float
    downbeat: int | None

    def beats(self, times_s: np.ndarray) -> np.ndarray:
        return (times_s - self.beat_s) * self.bpm / 60

    def late_ms(self, times_s: np.ndarray) -> np.ndarray:
        return ((self.beats(times_s) + 0.5) % 1 - 0.5) * 60_000 / self.bpm


class Found(NamedTuple):
    """What a metric would use of an analysis, in seconds of the original track."""

    beats_s: np.ndarray
    bars_s: np.ndarray
    phrases_s: np.ndarray
    key: str | None
    steady: bool


@cache
def mid_bar() -> set[str]:
    """The corpus starts a recording on a beat. One that was not its first sound may be any beat."""
    _, *rows = csv.reader(corpus.RECORDINGS.read_text().splitlines())
    return {
        corpus.plain(f"recording_{package}_{Path(file).parent.name}_{Path(file).stem}") + ".flac"
        for package, file, _, first_beat_s, _ in rows
        if float(first_beat_s) > FIRST_SOUND_S
    }


def read_truth(folder: Path) -> list[Truth]:
    with (folder / "tracks.csv").open(encoding="utf-8-sig") as table:
        return [
            Truth(
                folder / row["file"],
                float(row["bpm"]) if row["bpm"] else None,
                float(row["first_beat_s"] or 0) + float(row["onset_vs_grid_ms"] or 0) / 1000,
                None if row["file"] in mid_bar() else int(row.get("first_downbeat") or 0),
            )
            for row in csv.DictReader(table)
        ]


def usable(track: Track, length_s: float, start_s: float = 0) -> Found:
    beats_s = bars_s = phrases_s = np.zeros(0)
    if has_grid(track) and track.grid_confidence >= SURE:
        beats_s = np.array(track.beats_s or np.arange(track.first_beat_s, length_s, 60 / track.bpm))
        beats_s += start_s
        if track.downbeat_confidence >= SURE:
            bars_s = beats_s[int(track.first_downbeat) :: 4]
        phrases_s = beats_s[[int(p.beat) for p in track.phrases if p.confidence >= SURE]]
    return Found(beats_s, bars_s, phrases_s, track.key, not track.beats_s)


def analysed(audio: np.ndarray, rate: int, first: int = 0) -> Found:
    return usable(analyse_audio(audio[first:], rate), (len(audio) - first) / rate, first / rate)


def near(times_s: np.ndarray, others_s: np.ndarray, within_s: float) -> np.ndarray:
    return np.abs(times_s[:, None] - others_s).min(axis=1, initial=np.inf) <= within_s


def stays_put(whole_s: np.ndarray, cut_s: np.ndarray, start_s: float) -> bool:
    """Nine in ten of each one's marks are the other's too. Having none is not staying put."""
    whole_s, cut_s = whole_s[whole_s > start_s + 2], cut_s[cut_s > start_s + 2]
    shared = np.append(near(whole_s, cut_s, 0.05), near(cut_s, whole_s, 0.05))
    return len(shared) > 0 and shared.mean() >= 0.9


def drops(audio: np.ndarray, rate: int) -> np.ndarray:
    """When the bass comes in at full strength and stays, in seconds. It takes no grid or label."""
    bass = signal.sosfilt(signal.butter(4, BASS_HZ, fs=rate, output="sos"), audio.mean(axis=1))
    step = rate // 100
    level = np.abs(bass[: len(bass) // step * step]).reshape(-1, step).max(axis=1)
    peaks = sliding_window_view(np.pad(level, (0, 499)), 100).max(axis=1)  # of the next second
    after = sliding_window_view(peaks, 401).min(axis=1)
    before = sliding_window_view(np.pad(level, (155, 0), "maximum"), 150).max(axis=1)[: len(level)]
    full = (after > 2 * before) & (level > after / 2) & (after > np.quantile(peaks, 0.75) / 2)
    times_s = np.flatnonzero(full) * step / rate
    return times_s[np.diff(times_s, prepend=-1) > 1]


def grid_is_right(truth: Truth, beats_s: np.ndarray, within_ms: float) -> bool:
    """At the right tempo, or half or twice it, with 95% of the beats on time."""
    if len(beats_s) < 2:
        return False
    if np.median(np.diff(truth.beats(beats_s))) < 0.75:
        beats_s = min(beats_s[::2], beats_s[1::2], key=lambda s: np.abs(truth.late_ms(s)).mean())
    return np.quantile(np.abs(truth.late_ms(beats_s)), 0.95) <= within_ms


def warped(audio: np.ndarray, rate: int, kind: str) -> tuple[np.ndarray, np.ndarray]:
    """The track in mono at a changing speed, and the original's frame at each of its frames."""
    seconds = np.arange(0, 1.1 * len(audio) / rate, 0.1)
    place = seconds * rate / len(audio)
    speeds = {
        "drift": 1 + 0.015 * np.sin(2 * np.pi * seconds / 40),
        "ramp": np.interp(place, [0.4, 0.6], [0.96, 1.06]),
        "step": np.where(place < 0.55, 1.04, 0.95),
    }[kind]
    steps = np.arange(round(seconds[-1] * rate))
    frames = np.interp(steps, seconds * rate, np.cumsum(speeds) * rate / 10)
    frames = frames[frames < len(audio) - 1]
    mono = np.interp(frames, np.arange(len(audio)), audio.mean(axis=1))
    return mono.astype(np.float32)[:, None], frames


def measure(truth: Truth, parts: list[str]) -> dict:
    """Each check's outcome. One that cannot be made of this track is left out."""
    began = time.process_time()
    audio, rate = read_whole(truth.path)
    found = analysed(audio, rate)
    reference_features(audio, rate)
    row = {"cpu_s": time.process_time() - began, "audio_s": len(audio) / rate}
    random = np.random.default_rng(zlib.crc32(truth.path.name.encode()))
    if truth.bpm and "steady" in parts:
        row["Grid within 10 ms"] = grid_is_right(truth, found.beats_s, 10)
        row["Grid left unknown"] = not len(found.beats_s)
        row["Grid read as variable"] = not found.steady
        late_ms = truth.late_ms(found.beats_s)
        row["late_ms"] = random.choice(late_ms, 32) if len(late_ms) else np.full(32, np.nan)
        if truth.downbeat is not None:
            places = np.round(truth.beats(found.bars_s) - truth.downbeat) % 4
            row["Bars right"] = len(places) > 0 and np.mean(places == 0) >= 0.95
            row["Bars left unknown"] = not len(places)
            row["bar_place"] = random.choice(places) if len(places) else np.nan
            bars = np.round(truth.beats(found.phrases_s) - truth.downbeat) / 4
            row["Most phrases on the author's 4 bars"] = np.sum(bars % 4 == 0) > len(bars) / 2
    if "drops" in parts:
        drops_s = drops(audio, rate)
        lines = {"on a bar line": found.bars_s, "on a phrase's start": found.phrases_s}
        if truth.bpm and truth.downbeat is not None:
            beats = np.arange(truth.downbeat, truth.beats(len(audio) / rate), 4)
            labelled_s = truth.beat_s + beats * 60 / truth.bpm
            lines["of labelled tracks on a bar line"] = found.bars_s
            lines["on a bar line of the labels"] = labelled_s
        row["drops"] = {name: near(drops_s, each, ON_DROP_S) for name, each in lines.items()}
    if "cut" in parts:
        first = round(min(random.uniform(*CUT_S) * rate, len(audio) / 4))
        cut = analysed(audio, rate, first)
        row["Head cut: bars stay"] = stays_put(found.bars_s, cut.bars_s, first / rate)
        row["Head cut: phrases stay"] = stays_put(found.phrases_s, cut.phrases_s, first / rate)
        row["Head cut: key stays"] = found.key is not None and found.key == cut.key
        # So that nothing can pass by counting from the end.
        last_s = (len(audio) - first) / rate
        marks = found.phrases_s, analysed(audio[:-first], rate).phrases_s
        row["Tail cut: phrases stay"] = stays_put(*(s[s < last_s - 2] for s in marks), 0)
    if truth.bpm and "warped" in parts:
        for kind in WARPS:
            changed, frames = warped(audio, rate, kind)
            at = (analysed(changed, rate).beats_s * rate).astype(int).clip(0, len(frames) - 1)
            row[f"Tempo {kind}: within 25 ms"] = grid_is_right(truth, frames[at] / rate, 25)
    return row


def live_mb(played: Path, new: list[Path]) -> np.ndarray:
    """Samples of SIZES while a live run analyses these files. With none, it has no pool."""
    with tempfile.TemporaryDirectory() as folder, Rig(sync=False) as rig:
        (music := Path(folder, "music")).mkdir()
        config = MASTER | {"library": {"tracks": [str(music)] if new else []}}
        rig.player("booth", read_whole(played)[0])
        with Daemon(folder, config, env={"XDG_CACHE_HOME": folder}) as daemon:
            time.sleep(WARM_S)
            samples = [sizes(daemon)]
            for path in new:
                shutil.copy(path, music)
            while new and not any(line.get("count") == len(new) for line in daemon.log()):
                with suppress(psutil.NoSuchProcess):
                    samples.append(sizes(daemon))
                time.sleep(0.05)
            daemon.stop()
    return np.array(samples) / 2**20


def sizes(daemon: Daemon) -> np.ndarray:
    parent = psutil.Process(daemon.process.pid)
    own, *others = (each.memory_full_info() for each in [parent, *parent.children(recursive=True)])
    return np.sum([(own.rss, own.pss, own.rss), *((m.uss, m.pss, m.rss) for m in others)], axis=0)


def print_pairs(rows: list[dict]) -> None:
    """What the grids alone add to a blend's errors, over every pair of tracks."""
    late_ms = [row["late_ms"] for row in rows if "late_ms" in row]
    if misses := [np.median(np.abs(a - b)) for a, b in permutations(late_ms, 2)]:
        print(f"{'Beat error within 10 ms':40}{np.mean(np.less_equal(misses, 10)):.0%}")
        print(f"{'Beat error over 25 ms wrong':40}{np.mean(np.greater(misses, 25)):.1%}")
    places = [row["bar_place"] for row in rows if "bar_place" in row]
    if right := [a == b for a, b in permutations(places, 2)]:
        print(f"{'Bar error right':40}{np.mean(right):.0%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("music", type=Path, nargs="+")
    parser.add_argument("--only", nargs="+", default=[""], help="parts of file names")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    options = parser.parse_args()
    tracks = [
        truth
        for folder in options.music
        for truth in read_truth(folder)
        if any(part in truth.path.name for part in options.only)
    ]
    measure(tracks[0], [])  # loads the kernels
    rows = []
    for truth in tracks:
        rows.append(row := measure(truth, options.parts))
        checks = {name: good for name, good in row.items() if name[0].isupper()}
        bad = [name for name, good in checks.items() if good == name.endswith(UNWANTED)]
        if bad:
            print(f"{truth.path.name}: {'; '.join(bad)}", flush=True)
    print()
    for name in dict.fromkeys(name for row in rows for name in row if name[0].isupper()):
        outcomes = [row[name] for row in rows if name in row]
        print(f"{name:40}{sum(outcomes)} of {len(outcomes)} ({np.mean(outcomes):.0%})")
    for name in dict.fromkeys(name for row in rows for name in row.get("drops", ())):
        hits = np.concatenate([row["drops"].get(name, []) for row in rows])
        print(f"{'Drops ' + name:40}{hits.sum():.0f} of {len(hits)}")
    print_pairs(rows)
    speed = sum(row["audio_s"] for row in rows) / sum(row["cpu_s"] for row in rows)
    print(f"{'Times real time, with decoding':40}{speed:.0f}")
    if "memory" in options.parts:
        paths = [truth.path for truth in tracks]
        extra = live_mb(paths[0], paths) - live_mb(paths[0], [])
        for name, mb in zip(SIZES, extra.T, strict=True):
            print(f"{'More MB live, ' + name:40}{np.median(mb):.0f}, and {mb.max():.0f} at most")


if __name__ == "__main__":
    main()
