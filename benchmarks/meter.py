"""The meter against libebur128, side by side: `python -m benchmarks.meter MUSIC_FOLDER`.

Both measure three stereo taps of real music at 48 kHz: momentary, short-term and integrated
loudness, range, sample peak and true peak. The meter also does the low band and clipping.
"""

import argparse
import ctypes
import ctypes.util
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
import soxr

from monitor.alerts.audio import AudioAlerts
from monitor.meter.meter import Meter
from monitor.model.config import Config
from monitor.model.taps import Block, Layout, Tap

RATE = 48000
LAYOUT = Layout(RATE, {Tap.MASTER: (0, 1), Tap.DECK1: (2, 3), Tap.DECK2: (4, 5)})
SUFFIXES = {".wav", ".flac", ".ogg", ".mp3", ".aiff"}
DECK_PEAK = 0.45  # so that the sum of two does not clip
EBUR128_ALL_MODES = 0b1111111  # M, S, I, LRA, both peaks, and histograms for constant memory


@dataclass(frozen=True)
class MeterSpeed:
    """Multiples of real time, by process CPU time, in the best of the rounds."""

    block_frames: int
    meter: float
    meter_and_alerts: float
    libebur128: float

    @property
    def ratio(self) -> float:
        return self.meter / self.libebur128


def music_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.suffix.lower() in SUFFIXES)


def measure(
    folder: Path, block_frames: int = 256, seconds: int = 60, rounds: int = 5
) -> MeterSpeed:
    audio = two_decks(folder, seconds)
    blocks = [audio[start : start + block_frames] for start in range(0, len(audio), block_frames)]
    peer = Libebur128(blocks)
    _meter_and_alerts(blocks[:100])  # loads the kernels
    times = [
        (
            _cpu_s(lambda: _meter(blocks)),
            _cpu_s(lambda: _meter_and_alerts(blocks)),
            peer.cpu_s(),
        )
        for _ in range(rounds)
    ]
    return MeterSpeed(block_frames, *(seconds / np.min(times, axis=0)).tolist())


def two_decks(folder: Path, seconds: int) -> Block:
    """Master, deck 1 and deck 2. Each deck plays the middle of every other file in the folder."""
    paths = music_files(folder)
    if len(paths) < 2:
        raise SystemExit(f"{folder} needs two or more audio files")
    decks = []
    for playlist in (paths[::2], paths[1::2]):
        deck = np.concatenate([_excerpt(path, seconds / len(playlist)) for path in playlist])
        decks.append(np.resize(deck * (DECK_PEAK / np.abs(deck).max()), (seconds * RATE, 2)))
    return np.hstack([decks[0] + decks[1], *decks], dtype=np.float32)


def _excerpt(path: Path, seconds: float) -> Block:
    with soundfile.SoundFile(path) as file:
        file.seek(file.frames // 2)
        audio = file.read(int(seconds * file.samplerate), "float32", always_2d=True)
        return soxr.resample(audio[:, [0, -1]], file.samplerate, RATE)


def _meter(blocks: list[Block]) -> None:
    meter = Meter(LAYOUT, Config())
    for block in blocks:
        meter.feed(block)


def _meter_and_alerts(blocks: list[Block]) -> None:
    meter, alerts = Meter(LAYOUT, Config()), AudioAlerts(LAYOUT, Config())
    for block in blocks:
        alerts.hear(meter.feed(block))


def _cpu_s(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


class Libebur128:
    """Timed as if called from C: its taps are split beforehand, and ctypes' cost is taken off."""

    def __init__(self, blocks: list[Block]) -> None:
        name = ctypes.util.find_library("ebur128")
        if name is None:
            raise SystemExit("libebur128 is not installed (Debian: libebur128-1)")
        self._library = library = ctypes.CDLL(name)
        library.ebur128_init.restype = ctypes.c_void_p
        library.ebur128_init.argtypes = ctypes.c_uint, ctypes.c_ulong, ctypes.c_int
        self._add = library.ebur128_add_frames_float
        self._add.argtypes = ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t
        self._pieces = [
            (tap, np.ascontiguousarray(block[:, columns]))
            for block in blocks
            for tap, columns in enumerate(LAYOUT.columns.values())
        ]

    def cpu_s(self) -> float:
        states = [self._library.ebur128_init(2, RATE, EBUR128_ALL_MODES) for _ in LAYOUT.taps]
        calls = [(states[tap], piece.ctypes.data, len(piece)) for tap, piece in self._pieces]
        empty_calls = [(state, data, 0) for state, data, _ in calls]
        work_s = _cpu_s(lambda: [self._add(*call) for call in calls])
        overhead_s = _cpu_s(lambda: [self._add(*call) for call in empty_calls])
        for state in states:
            self._library.ebur128_destroy(ctypes.byref(ctypes.c_void_p(state)))
        return work_s - overhead_s


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("music", type=Path, help="a folder with two or more audio files")
    folder = parser.parse_args().music
    print("Multiples of real time, six channels at 48 kHz")
    print(f"{'block':>6} {'meter':>7} {'+ alerts':>9} {'libebur128':>11} {'ratio':>6}")
    for block_frames in (256, RATE // 2):
        speed = measure(folder, block_frames)
        print(
            f"{block_frames:6} {speed.meter:7.0f} {speed.meter_and_alerts:9.0f} "
            f"{speed.libebur128:11.0f} {speed.ratio:6.1f}"
        )


if __name__ == "__main__":
    main()
