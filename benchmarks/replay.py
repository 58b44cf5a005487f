"""`setwatch replay` against ffmpeg's meters and aubio, and how it grows with its input."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path

import soundfile

from benchmarks.cost import Cost, Row, cost, setwatch
from benchmarks.night import Night
from monitor.meter.lanes import AVX_512

MINUTES = 30
TARGET = 14 if AVX_512 else 10
FILTERS = "ebur128=peak=true,astats,silencedetect"


def against_peers(music: Path, folder: Path) -> Iterator[Row]:
    night = Night(music)
    for subtype, name in (("PCM_16", "16-bit"), ("PCM_24", "24-bit"), ("FLOAT", "float")):
        replay = setwatch(*night.write(folder, MINUTES, subtype))
        metrics = json.loads(replay.output)["metrics"]
        assert all(metric["value"] for metric in metrics.values()), "a metric was not measured"
        peers_s = _peers_cpu_s(folder / "set.wav")
        ratio, speed = peers_s / replay.cpu_s, MINUTES * 60 / replay.cpu_s
        yield Row(
            f"Replay, {MINUTES} minutes of {name} WAV",
            f"{ratio:.1f} times the peers ({speed:.0f} and {MINUTES * 60 / peers_s:.0f} times "
            "real time)",
            f"{TARGET} times",
            ratio >= TARGET,
        )


def growth(music: Path, folder: Path) -> Iterator[Row]:
    def replay(night: Night, minutes: int, rounds: int) -> Cost:
        # Eight hours may not fit the kernel's cache, so no file is read from it.
        return setwatch(*night.write(folder, minutes), rounds=rounds, uncached=folder / "set.wav")

    night = Night(music)
    replay(night, 2, rounds=1)  # compiles, if need be
    base = replay(night, 48, rounds=2)
    larger = [
        ("8 hours", 10, replay(night, 480, rounds=2), True),
        ("Four decks at 96 kHz", 10 / 3, replay(Night(music, 96_000, 4), 48, rounds=2), False),
    ]
    shutil.rmtree(folder)
    for name, samples, run, is_longer in larger:
        time = run.cpu_s / base.cpu_s
        flat = run.peak_mb <= 1.05 * base.peak_mb
        yield Row(
            f"{name}, against 48 minutes of two decks at 48 kHz",
            f"{time:.1f} times the time ({run.user_s / base.user_s:.1f} without the kernel's) for "
            f"{samples:.1f} times the samples; {run.peak_mb:.0f} MB against {base.peak_mb:.0f} MB",
            "Time as the samples" + "; memory within 5%" * is_longer,
            time <= 1.05 * samples and (flat or not is_longer),
        )


def _peers_cpu_s(audio: Path) -> float:
    """Each peer gets a file of its own tap, split beforehand, so that it decodes nothing more."""
    total_s = 0.0
    tap = audio.with_name("tap.wav")
    for column in (0, 2, 4):
        with (
            soundfile.SoundFile(audio) as source,
            soundfile.SoundFile(tap, "w", source.samplerate, 2, source.subtype) as split,
        ):
            for block in source.blocks(1 << 20, dtype="float32"):
                split.write(block[:, column : column + 2])
        quiet = ["-nostdin", "-nostats", "-v", "error", "-threads", "1"]
        total_s += cost(
            "ffmpeg", *quiet, "-i", tap, "-af", FILTERS, "-f", "null", "-", rounds=1
        ).cpu_s
        if column:
            total_s += cost("aubiotrack", "-i", tap, rounds=1).cpu_s
    return total_s
