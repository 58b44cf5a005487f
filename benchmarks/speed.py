"""Every speed figure, with the peers measured in the same run: `python -m benchmarks.speed MUSIC`.

Needs ffmpeg, aubio-tools, libebur128-1, jackd2 and libportaudio2, 20 GB of temporary space, and
about 45 minutes on an otherwise idle machine.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks import commands, live, replay, tenfold
from benchmarks.cost import Row
from monitor.meter.lanes import AVX_512

NO_AVX = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
MEASURE_METER = (
    "import json, pathlib, sys; from benchmarks.meter import measure;"
    "speed = measure(pathlib.Path(sys.argv[1])); print(json.dumps([speed.meter, speed.libebur128]))"
)


def meter(music: Path, _: Path) -> Iterator[Row]:
    native = "", 18 if AVX_512 else 13, {}
    for name, target, env in (native, (", with no AVX", 1, NO_AVX)):
        command = [sys.executable, "-c", MEASURE_METER, music]
        ours, peer = json.loads(subprocess.check_output(command, env=os.environ | env))
        yield Row(
            f"The meter, 256-frame blocks{name}",
            f"{ours / peer:.1f} times libebur128 ({ours:.0f} and {peer:.0f} times real time)",
            f"{target} times" if target > 1 else "Ahead",
            ours >= target * peer,
        )


PARTS = {
    "meter": meter,
    "replay": replay.against_peers,
    "live": live.cost,
    "latency": live.latency,
    "growth": replay.growth,
    "tracks": tenfold.tracks,
    "stream": tenfold.stream,
    "nights": tenfold.nights,
    "reading": commands.reading,
    "batch": commands.batch,
    "start": commands.start_up,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("music", type=Path, help="a folder of tracks with a steady beat")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--release", type=Path, help="the `setwatch` command of version 0.3.0")
    arguments = parser.parse_args()
    parts = PARTS | {"live": partial(live.cost, release=arguments.release)}
    print("| Work | Measured | Target | Met |\n|---|---|---|---|")
    for name in arguments.only:
        with tempfile.TemporaryDirectory() as scratch:
            for row in parts[name](arguments.music, Path(scratch, name)):
                cells = row.work, row.measured, row.target, "yes" if row.met else "no"
                print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
