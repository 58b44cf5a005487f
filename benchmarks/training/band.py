"""MMA's accompaniment styles over random chords, and MIDI files, on instruments drawn at random."""

import re
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.corpus import Song, render, run
from benchmarks.sets import RATE

STYLES = Path("/usr/share/mma/lib")
FONTS = [
    f"/usr/share/sounds/sf2/{name}.sf2"
    for name in ("FluidR3_GM", "FluidR3_GM", "TimGM6mb", "OPL-3_FM_128M")
]
CHORDS = ("C", "Dm", "Em", "F", "G", "Am", "G7", "Bb", "Am7", "E7")
BARS = 20
DRUM_CHANNEL = "9"
KITS = (0, 8, 16, 24, 25, 25)
BASSES, SYNTHS = range(32, 40), (*range(32), *range(48, 56), *range(61, 64), *2 * [*range(80, 96)])


@cache
def _styles() -> list[tuple[Path, list[str]]]:
    """Those in four, each with its grooves."""
    found = []
    for path in sorted(STYLES.glob("*/*.mma")):
        text = path.read_text("latin-1").lower()
        meters = set(re.findall(r"^ *time +(\S+)", text, re.M))
        names = re.findall(r"^ *defgroove +(\S+)", text, re.M)
        grooves = [name for name in names if not re.search("intro|end|fill|count|metro", name)]
        if grooves and meters and meters <= {"4", "4/4"}:
            found.append((path, grooves))
    return found


def accompaniment(random: np.random.Generator) -> Song | None:
    path, grooves = _styles()[random.integers(len(_styles()))]
    bpm = int(random.integers(70, 200))
    lines = [f"RndSeed {random.integers(2**31)}", f"Tempo {bpm}", f"Use {path}"]
    lines.append(f"Transpose {random.integers(-5, 7)}")
    bars = [" / ".join(random.choice(CHORDS, 1 + (random.random() < 0.2))) for _ in range(4)]
    bars = np.resize(np.repeat(bars, random.choice([1, 1, 1, 2, 4])), BARS)
    for half in np.split(bars, 2):
        lines += [f"Groove {random.choice(grooves)}", *half]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "song.mma").write_text("\n".join(lines) + "\n")
        run("mma", "song.mma", cwd=folder)
        song = Path(folder, "song.mid")
        return arrangement(song, bpm, random, 4 * BARS) if song.exists() else None


def arrangement(path: Path, bpm: float, random: np.random.Generator, beats: int = 128) -> Song:
    """The first beats of a MIDI file, with parts left out, rebalanced and given other sounds."""
    rows = [line.split(", ") for line in run("midicsv", path).decode("latin-1").splitlines()]
    end = round(beats * int(rows[0][-1]))
    gains = random.lognormal(-0.1, 0.2, 16) * (random.random(16) > 0.2)
    drums = random.lognormal(-0.1, 0.2, 128) * (random.random(128) > 0.15)
    kept = []
    for row in rows:
        kind = row[2]
        if kind == "Note_on_c":
            gain = gains[int(row[3])] * (drums[int(row[4])] if row[3] == DRUM_CHANNEL else 1)
            row[5] = str(min(127, round(int(row[5]) * gain)))
        elif kind == "Program_c" and random.random() < 0.5:
            family = KITS if row[3] == DRUM_CHANNEL else BASSES if int(row[4]) in BASSES else SYNTHS
            row[4] = str(random.choice(family))
        late = int(row[1]) > end
        if kind == "End_track" or late:
            row[1] = str(end)  # a note that is never let go would sound for ever
        starts = kind == "Note_on_c" and row[5] != "0"
        if not (kind.endswith("_t") or (late and starts)):
            kept.append(", ".join(row))
    with tempfile.NamedTemporaryFile() as song:
        run("csvmidi", "-", song.name, input="\n".join(kept).encode("latin-1"))
        options = "-niq", "-C0", f"-R{random.integers(2)}", "-o", "synth.dynamic-sample-loading=1"
        files = "-F", "song.wav", random.choice(FONTS), song.name
        audio = render("fluidsynth", *options, "-r", RATE, *files)
    return audio[: round(beats * 60 / bpm * RATE) + 1], bpm
