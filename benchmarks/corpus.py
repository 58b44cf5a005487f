"""Build folders of music with known beats from Debian's packages, to tune and test on.

    python -m benchmarks.corpus FOLDER [--without MUSIC]

It writes FOLDER/tune, FOLDER/dev and FOLDER/held, each with a tracks.csv, and resumes if stopped.
It needs `apt-get install lmms libopenmpt0 fluidsynth fluid-soundfont-gm midicsv ffmpeg`.
Nothing here asks the estimator: a track is admitted on its own notation and on its onsets alone.
"""

import argparse
import csv
import ctypes
import hashlib
import json
import os
import re
import struct
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np
import soundfile
from scipy import ndimage, signal

from benchmarks import sets
from benchmarks.sets import RATE
from monitor.decks.estimated.tempo import MIDDLE_BPM, in_octave_of

Song = tuple[np.ndarray, float]
"""Stereo audio whose first bar starts at 0 s, and its tempo."""

PACKAGES = {
    "aba": "a7xpg-data gunroar-data mu-cade-data noiz2sa-data parsec47-data rrootage-data "
    "titanion-data torus-trooper-data tumiki-fighters-data val-and-rick-data",
    "module": "circuslinux-data freedroid-data gl-117-data ironseed-data madbomber-data njam-data "
    "pekka-kana-2-data pingus-data rafkill-data tecnoballz-data",
    "lmms": "lmms-common",
    "midi": "openttd-openmsx simutrans-data",
}
TUNING_PACKAGES = {
    "module": "open-invaders-data ri-li-data bb biniax2-data bomberclone-data bugsquish "
    "dodgindiamond2 flobopuyo gemdropx heroes-sound-tracks pachi-data penguin-command "
    "tuxmath-data vodovod ballz-data black-box ceferino-data criticalmass-data cuyo-data gltron "
    "gweled monsterz-data pathogen tomatoes-data vectoroids vor",
    "midi": "freedoom planetblupi-music-midi",
}
RECORDINGS = Path(__file__).with_name("recordings.csv")
"""Model-labelled grids of finished recordings. benchmarks/README.md says how they were made."""
SPLITS = ("tune", "tune", "tune", "dev", "held")
SHORTEST_S, LONGEST_S = 25, 120
SOUND_FONT = "/usr/share/sounds/sf2/FluidR3_GM.sf2"
HEADLESS = {"QT_QPA_PLATFORM": "offscreen", "SDL_AUDIODRIVER": "dummy"}
EARLIEST_MS, LATEST_MS = -10, 30
MS = RATE // 1000


def run(*command: object, **options) -> bytes:
    words = list(map(str, command))
    return subprocess.run(words, capture_output=True, env=os.environ | HEADLESS, **options).stdout


def decode(path: Path) -> np.ndarray:
    raw = run("ffmpeg", "-i", path, "-f", "f32le", "-ar", RATE, "-ac", 2, "-", check=True)
    return np.frombuffer(raw, np.float32).reshape(-1, 2)


def render(*command: object) -> np.ndarray:
    """Run a synthesiser that writes song.wav. A limit on the file's size stops a long song."""
    with tempfile.TemporaryDirectory() as folder:
        run("prlimit", f"--fsize={4 * RATE * LONGEST_S}", "--core=0", *command, cwd=folder)
        return decode(Path(folder, "song.wav"))


def game_loop(path: Path) -> Song | None:
    """A whole number of bars, at the whole-numbered tempo at which the onsets repeat best."""
    audio = decode(path)
    seconds = len(audio) / RATE
    if seconds < SHORTEST_S:
        return None
    rises = onsets(audio)
    rises -= rises.mean()
    likeness = signal.correlate(rises, rises)[len(rises) - 1 :]
    bpm = max(
        range(92, 184),
        key=lambda bpm: likeness[np.round(60_000 / bpm * 2.0 ** np.arange(5)).astype(int)].sum(),
    )
    bars = seconds * bpm / 240
    return (audio, bpm) if abs(bars - round(bars)) < 0.02 else None


def lmms_project(path: Path) -> Song | None:
    """Four beats to the bar, and no change of tempo."""
    text = path.read_bytes()
    if path.suffix == ".mmpz":
        text = run("lmms", "--allowroot", "dump", path)
    project = ElementTree.fromstring(text)
    head = project.find("head")
    knob = head.find("bpm")
    tempos = {float(head.get("bpm") or knob.get("value"))}
    for pattern in project.iter("automationpattern"):
        if knob is not None and pattern.find(f"object[@id='{knob.get('id')}']") is not None:
            tempos |= {float(point.get("value")) for point in pattern.iter("time")}
    if len(tempos) > 1 or head.get("timesig_numerator", "4") != "4":
        return None
    audio = render("lmms", "render", path, "--allowroot", "-s", RATE, "-o", "song.wav")
    return audio, tempos.pop()


def midi_file(path: Path) -> Song | None:
    """One tempo, a beat that is not dotted, and most notes on a sixteenth or a triplet."""
    text = run("midicsv", path).decode("latin-1")
    division = int(re.search(r"Header, \d+, \d+, (\d+)", text)[1])
    tempos = set(re.findall(r"\d, Tempo, (\d+)", text))
    units = set(re.findall(r"\d, Time_signature, \d+, (\d+)", text))
    beats = np.array(re.findall(r"(\d+), Note_on_c, \d+, \d+, [1-9]", text), int) / division

    def on_grid(unit: float) -> np.ndarray:
        return np.abs(beats - np.round(beats / unit) * unit) < 0.02

    if len(tempos) != 1 or units - {"1", "2"} or np.mean(on_grid(1 / 3) | on_grid(1 / 4)) < 0.8:
        return None
    notated, *others = (unit * on_grid(unit).mean() for unit in (1, 3 / 4, 2 / 3))
    if notated < max(others):  # the file's quarter note is not the music's beat
        return None
    audio = render("fluidsynth", "-ni", "-r", RATE, "-F", "song.wav", SOUND_FONT, path)
    return audio, 60e6 / int(tempos.pop())


def tracker_module(path: Path) -> Song | None:
    """From the start, for as long as every sixteenth row keeps time. Beats are 2, 4 or 8 rows."""
    library = ctypes.CDLL("libopenmpt.so.0")
    library.openmpt_module_create_from_memory2.restype = ctypes.c_void_p
    data = path.read_bytes()
    size = ctypes.c_size_t
    module = ctypes.c_void_p(
        library.openmpt_module_create_from_memory2(data, size(len(data)), *[None] * 7)
    )
    if not module:
        return None
    audio = np.zeros((LONGEST_S * 1000, MS, 2), np.float32)
    rows = []
    for block in audio:
        into = ctypes.c_void_p(block.ctypes.data)
        if not library.openmpt_module_read_interleaved_float_stereo(module, RATE, size(MS), into):
            break
        rows.append(library.openmpt_module_get_current_row(module))
    library.openmpt_module_destroy(module)
    starts = np.flatnonzero(np.diff(rows, prepend=-1))
    bars = starts[np.take(rows, starts) % 16 == 0]
    lengths = np.diff(bars)
    if len(lengths) < 8:
        return None
    count = np.append(np.abs(lengths - lengths[0]) > 2, True).argmax()
    ends = np.take(rows, starts[1:] - 1)[np.take(rows, starts[1:]) == 0]
    if np.any((ends[: max(1, count // 4)] + 1) % 32):  # 48 or 96 rows may be six to a beat
        return None
    return audio[: bars[count]].reshape(-1, 2), 240_000 * count / bars[count]


def recording(bpm: float, first_beat_s: float, end_s: float, path: Path) -> Song:
    return decode(path)[round(first_beat_s * RATE) : round(end_s * RATE)], bpm


READERS = {
    "aba": (game_loop, {".ogg"}),
    "module": (tracker_module, {".it", ".mod", ".s3m", ".xm"}),
    "lmms": (lmms_project, {".mmp", ".mmpz"}),
    "midi": (midi_file, {".mid"}),
}


def onsets(audio: np.ndarray) -> np.ndarray:
    """How much the log power of the first difference rises, over 3 ms, at each millisecond."""
    slope = np.diff(audio.sum(axis=1), prepend=0)
    power = np.square(slope[: len(slope) // MS * MS]).reshape(-1, MS).mean(axis=1)
    level = np.log(ndimage.uniform_filter1d(power, 3) + 0.3 * power.mean() + 1e-12)
    return np.maximum(0, np.roll(level, -1) - np.roll(level, 2))


def onset_delay_ms(audio: np.ndarray, bpm: float) -> int | None:
    """How late the eighth notes are heard, if they stand out, and alike in the two halves."""
    rises = onsets(audio)
    eighths = np.arange(0, len(rises) - 100, 30_000 / bpm)
    delays = np.arange(EARLIEST_MS, LATEST_MS + 1)
    around = rises[np.round(eighths[1:]).astype(int)[:, None] + delays]
    first, second = (half.mean(axis=0).argmax() for half in np.array_split(around, 2))
    pile = around.mean(axis=0)
    clear = pile.max() > 1.5 * rises.mean() and abs(first - second) <= 5
    return int(delays[pile.argmax()]) if clear else None


@cache
def unpack(package: str, folder: Path) -> Path:
    """A package's files, without installing it. MIDI files are cut out of Doom's archives."""
    root = folder / package
    if not root.exists():
        run("apt-get", "download", package, cwd=folder, check=True)
        run("dpkg", "-x", *folder.glob(f"{package}_*.deb"), root, check=True)
    for archive in root.rglob("*.wad"):
        data = archive.read_bytes()
        _, count, table = struct.unpack_from("<4sii", data)
        for start, size, name in struct.iter_unpack("<ii8s", data[table:][: 16 * count]):
            if size and data.startswith(b"MThd", start):
                (root / f"{name.decode().strip(chr(0))}.mid").write_bytes(
                    data[start : start + size]
                )
    return root


class Source(NamedTuple):
    split: str
    name: str
    path: Path
    read: Callable[[Path], Song | None]


def sources(folder: Path) -> Iterator[Source]:
    """Each file once. A game's recordings share their composers, so they share a split."""
    seen = set()
    for group, splits in ((PACKAGES, SPLITS), (TUNING_PACKAGES, ("tune",))):
        for kind, package in [(key, each) for key in group for each in group[key].split()]:
            game = "" if kind == "lmms" else package.removesuffix("-data") + "_"
            for path in sorted(unpack(package, folder).rglob("*")):
                is_song = path.suffix.lower() in READERS[kind][1] and not path.is_symlink()
                if is_song and (content := digest(path.read_bytes())) not in seen:
                    seen.add(content)
                    name = plain(f"{kind}_{game}{path.stem}")
                    yield Source(split_of(name, splits), name, path, READERS[kind][0])
    _, *rows = csv.reader(RECORDINGS.read_text().splitlines())
    for package, file, *grid in rows:
        path = unpack(package, folder) / "usr/share" / file
        name = plain(f"recording_{package}_{path.parent.name}_{path.stem}")
        yield Source(split_of(package, SPLITS), name, path, partial(recording, *map(float, grid)))


def plain(name: str) -> str:
    return re.sub(r"[^\w-]", "", name)


def split_of(name: str, splits: tuple[str, ...]) -> str:
    return splits[digest(name.encode()) % len(splits)]


def digest(data: bytes) -> int:
    return int.from_bytes(hashlib.sha256(data).digest())


def admit(source: Source, target: Path) -> list | None:
    """Write the track and return its row of the table, unless its beats are in doubt."""
    song = source.read(source.path)
    if song is None or np.count_nonzero(np.abs(song[0][:, 0]) > sets.SILENT) < SHORTEST_S * RATE:
        return None
    audio, bpm = song[0][: LONGEST_S * RATE], in_octave_of(song[1], MIDDLE_BPM)
    if (delay_ms := onset_delay_ms(audio, bpm)) is None:
        return None
    soundfile.write(target, audio / np.abs(audio).max() * 0.9, RATE)
    return [target.name, round(bpm, 5), 0, delay_ms]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--without", type=Path, help="a folder of tracks to leave out, by name")
    options = parser.parse_args()
    folder = options.folder.resolve()
    unwanted = {t.path.stem for t in sets.read_tracks(options.without)} if options.without else ()
    tables = {split: [["file", "bpm", "first_beat_s", "onset_vs_grid_ms"]] for split in SPLITS}
    for each in (*tables, "packages", "verdicts"):
        (folder / each).mkdir(parents=True, exist_ok=True)
    for source in sources(folder / "packages"):
        split, name = source.split, source.name
        if name in unwanted:
            continue
        verdict = folder / "verdicts" / f"{name}.json"
        if not verdict.exists():
            verdict.write_text(json.dumps(admit(source, folder / split / f"{name}.flac")))
        row = json.loads(verdict.read_text())
        print(name, split if row else "rejected", flush=True)
        if row:
            tables[split].append(row)
    for split, rows in tables.items():
        with (folder / split / "tracks.csv").open("w", newline="") as table:
            csv.writer(table).writerows(rows)


if __name__ == "__main__":
    main()
