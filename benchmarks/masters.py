"""Mix limited, lossy stereo masters from music with known beats, and keep the truth about them.

A set has blends of 4 to 60 s in four fader curves, cuts, bass swaps, rates of up to 25% either
way, three kinds of key lock, tempo ramps, loops, seeks and a voice.
"""

import csv
import subprocess
import tempfile
from pathlib import Path

import msgspec
import numpy as np
import soundfile
import soxr
from scipy import signal

from benchmarks.sets import RATE, _attacks, equalise
from benchmarks.truth import both_basses

CURVES = {
    "linear": lambda x: x,
    "equal power": lambda x: np.sin(np.pi / 2 * x),
    "smooth": lambda x: np.sin(np.pi / 2 * x) ** 1.5,
    "fast": lambda x: 1 - (1 - x) ** 2,
}
CODECS = {".mp3": "libmp3lame 128k", ".m4a": "aac 128k", ".opus": "libopus 96k"}
SPEECH = "You are listening to the night shift, and there is plenty more to come before the morning"
SHORTEST_S, ALONE_S = 50.0, 16.0
DECK_RMS = 0.2
RAW = ["-f", "f32le", "-ar", str(RATE), "-ac", "2"]


class Song(msgspec.Struct):
    path: str
    bpm: float
    beat_s: float
    """A beat that starts a bar, if `has_bars`."""
    has_bars: bool
    length_s: float


class Play(msgspec.Struct):
    song: Song
    start_s: float
    position_s: float
    rate: float
    stretcher: str | None
    in_pool: bool = True
    end_s: float = 0.0
    ramp: tuple[float, float, float] | None = None
    """From when, until when, and to what rate."""
    jumps: list[tuple[float, float]] = []
    """When the playhead jumps, and how far."""
    treble_db: float = 0.0

    def travelled(self, t):
        """Seconds of the track played by `t`."""
        travelled = (t - self.start_s) * self.rate
        if self.ramp:
            first, last, rate = self.ramp
            inside = np.clip(t - first, 0, last - first)
            gained = inside**2 / (2 * (last - first)) + np.maximum(t - last, 0)
            travelled = travelled + (rate - self.rate) * gained
        return travelled

    def position(self, t):
        return self.position_s + self.travelled(t) + sum(by * (t >= at) for at, by in self.jumps)

    def beat(self, t):
        return (self.position(t) - self.song.beat_s) * self.song.bpm / 60

    @property
    def last_rate(self) -> float:
        return self.ramp[2] if self.ramp else self.rate


class Change(msgspec.Struct):
    """A transition from one play to the next."""

    start_s: float
    end_s: float
    curve: str
    fader_share: float
    """How much of the transition each fader takes to move. 1 is a crossfade."""
    bass_swap: bool
    offset_ms: float | None
    """None if the tempos are not matched."""
    bar_beats: int
    both_basses: float = 0.0
    """The share of a blend in which both tracks have bass, before fader and EQ."""


class Truth(msgspec.Struct):
    plays: list[Play]
    changes: list[Change]
    voices_s: list[float]


def read_songs(folder: Path) -> list[Song]:
    """The tracks of a folder's tracks.csv that have a grid and are long enough."""
    songs = []
    with (folder / "tracks.csv").open(encoding="utf-8-sig") as table:
        for row in (row for row in csv.DictReader(table) if row["bpm"]):
            path, bpm = folder / row["file"], float(row["bpm"])
            beat_s = float(row["first_beat_s"]) + float(row["onset_vs_grid_ms"]) / 1000
            beat_s += int(row.get("first_downbeat") or 0) * 60 / bpm
            audio, rate = soundfile.read(path, dtype="float32", always_2d=True)
            power = np.square(audio[: len(audio) // rate * rate, 0]).reshape(-1, rate).mean(axis=1)
            length_s = float(np.flatnonzero(power > np.median(power) / 10)[-1])
            if length_s >= SHORTEST_S:
                has_bars = not path.name.startswith("recording")
                songs.append(Song(str(path), bpm, beat_s, has_bars, length_s))
    return songs


def plan(songs: list[Song], random: np.random.Generator) -> Truth:
    """A set of these songs, each followed by one of the nearest in tempo."""
    waiting = list(songs)
    first = waiting.pop(0)
    play = Play(first, 0.0, first.beat_s, random.uniform(0.94, 1.06), _stretcher(random))
    truth, alone_s = Truth([play], [], []), 0.0
    while waiting:
        free_s = _perform(play, alone_s, random)
        bpm = play.song.bpm * play.last_rate
        waiting.sort(key=lambda song: abs(np.log(song.bpm / bpm)))
        song = waiting.pop(min(int(random.geometric(0.45)) - 1, len(waiting) - 1))
        matched = 0.75 <= bpm / song.bpm <= 1.25
        rate = bpm / song.bpm if matched else 1.0
        left_s = (play.song.length_s - play.position(free_s)) / play.last_rate
        room_s = min(left_s - 1, song.length_s / rate - ALONE_S - 22)
        fade_s = min(np.exp(random.uniform(np.log(4), np.log(70))), 60, room_s)
        fade_s = 0.0 if fade_s < 4 or random.random() < 0.1 else fade_s
        start_s = free_s + random.uniform(0, max(0, min(left_s - fade_s - 1, 25)))
        offset_ms = random.uniform(-60, 60) * random.choice([0.2, 1]) if matched else None
        bar_beats = int(random.choice([0, 0, 0, 1, 2, 3]))
        spare_bars = (song.length_s - (fade_s + ALONE_S + 45) * rate) * song.bpm / 240
        beat = 4 * random.integers(1, max(2, spare_bars)) + (play.beat(start_s) + bar_beats) % 4
        position_s = song.beat_s + beat * 60 / song.bpm - (offset_ms or 0) / 1000 * rate
        if fade_s > 8 and random.random() < 0.15:
            _loop(play, start_s + 2, int(random.choice([4, 8, 16])), start_s + fade_s)
        play.end_s = alone_s = start_s + fade_s
        curve, share = str(random.choice(list(CURVES))), float(random.choice([0.3, 0.5, 1, 1]))
        swap = bool(fade_s and random.random() < 0.5)
        bar_beats = min(bar_beats, 4 - bar_beats)
        truth.changes.append(Change(start_s, alone_s, curve, share, swap, offset_ms, bar_beats))
        play = Play(song, start_s, position_s, rate, _stretcher(random))
        play.in_pool = bool(random.random() > 0.08)
        play.treble_db = float(random.choice([0, 0, -9, 4]))
        truth.plays.append(play)
        if random.random() < 0.25:
            truth.voices_s.append(start_s + random.uniform(-5, fade_s + 10))
    play.end_s = alone_s + ALONE_S + 5
    return truth


def _stretcher(random: np.random.Generator) -> str | None:
    return [None, None, None, "rubberband", "rubberband", "atempo"][random.integers(6)]


def _perform(play: Play, alone_s: float, random: np.random.Generator) -> float:
    """Adds a ramp, a loop or a seek to a play that is alone. Returns when it is free to leave."""
    at_s, luck = alone_s + 6, random.random()
    left_s = (play.song.length_s - play.position(at_s)) / max(play.rate, 1.1)
    if left_s > 40 and (luck < 0.25 or abs(play.rate - 1) > 0.15):
        rate = random.uniform(0.97, 1.03)
        rate = rate if abs(rate - play.rate) > 0.02 else play.rate + 0.05
        play.ramp = at_s, at_s + random.uniform(3, 18), rate
        return play.ramp[1] + 8
    if luck < 0.45:
        _loop(play, at_s, int(random.choice([1, 2, 4, 8])), at_s + random.uniform(4, 10))
        return at_s + 16
    if luck < 0.6:
        beats = 16 if left_s > 45 else -16
        play.jumps.append((at_s, beats * 60 / play.song.bpm))
    return alone_s + ALONE_S


def _loop(play: Play, from_s: float, beats: int, until_s: float) -> None:
    length_s = beats * 60 / play.song.bpm
    every_s = length_s / play.last_rate
    play.jumps += [(float(t), -length_s) for t in np.arange(from_s + every_s, until_s, every_s)]


def render(truth: Truth, target: Path) -> None:
    """Writes the master, in the codec of the target's suffix, and fills in `both_basses`."""
    master = np.zeros((round(truth.plays[-1].end_s * RATE), 2), np.float32)
    changes, outgoing = [None, *truth.changes, None], master[:0]
    for play, into, out_of in zip(truth.plays, changes, changes[1:], strict=False):
        first = round(play.start_s * RATE)
        t = np.arange(first, round(play.end_s * RATE)) / RATE
        fader, bass = np.ones(len(t)), np.ones(len(t))
        for change, side in ((into, 1), (out_of, -1)):
            if change and (fade_s := change.end_s - change.start_s):
                past_middle_s = side * (t - change.start_s - fade_s / 2)
                moved = (past_middle_s / fade_s + 0.5) / change.fader_share
                fader *= CURVES[change.curve](np.clip(moved, 0, 1))
                bass *= np.clip(past_middle_s / 0.05 + 0.5, 0, 1) if change.bass_swap else 1
        audio = _deck(play, t)
        if into and len(outgoing) > RATE:
            into.both_basses = both_basses([outgoing, audio], 0, len(outgoing) / RATE)
        if out_of:
            outgoing = audio[round(out_of.start_s * RATE) - first :]
        if play.treble_db:
            treble = signal.sosfilt(signal.butter(1, 3000, "high", fs=RATE, output="sos"), audio.T)
            audio = audio + (10 ** (play.treble_db / 20) - 1) * treble.T
        if bass.min() < 1:
            audio = equalise(audio, bass)
        master[first : first + len(t)] += audio * fader[:, None]
    voice = ffmpeg(b"", "-f", "lavfi", "-i", f"flite=text='{SPEECH}':voice=slt", *RAW, "-")
    for t in truth.voices_s:
        room = master[round(t * RATE) :][: len(voice)]
        room[:] = 0.6 * room + voice[: len(room)] * (DECK_RMS / voice.std())
    codec, bits = CODECS[target.suffix].split()
    limiter = "alimiter=level_in=1.5:limit=0.89:level=false:latency=true"
    ffmpeg(master.tobytes(), *RAW, "-i", "-", "-af", limiter, "-c:a", codec, "-b:a", bits, target)


def _deck(play: Play, t: np.ndarray) -> np.ndarray:
    """The play before its EQ and fader."""
    source = ffmpeg(b"", "-i", play.song.path, *RAW, "-")
    source = source * (DECK_RMS / source.std())
    lead = RATE  # a stretcher needs a moment to settle
    t = np.concatenate([t[0] + np.arange(-lead, 0) / RATE, t, t[-1] + np.arange(1, lead) / RATE])
    travelled = (play.travelled(t) - play.travelled(t[0])) * RATE
    index = np.arange(round(travelled[-1]) + 2) + round(play.position(t[0]) * RATE)
    for at_s, by_s in play.jumps:
        index[round(np.interp(at_s, t, travelled)) :] += round(by_s * RATE)
    spliced = source.take(index, axis=0, mode="clip")
    fine = soxr.resample(spliced, 1, 3)
    played = np.stack([np.interp(3 * travelled, np.arange(len(fine)), x) for x in fine.T], axis=1)
    if play.stretcher:
        stretched = _stretched(play, spliced, travelled)
        hop, most = 12, 400
        late, true = _attacks(stretched, hop), _attacks(played, hop)
        match = signal.correlate(late, true)[len(true) - 1 - most : len(true) + most]
        delay = (int(match.argmax()) - most) * hop
        played = stretched.take(delay + np.arange(len(played)), axis=0, mode="clip")
    return played[lead : 1 - lead].astype(np.float32)


def _stretched(play: Play, audio: np.ndarray, travelled: np.ndarray) -> np.ndarray:
    """Key lock. A ramp needs Rubber Band's own command, which follows a map of times."""
    if not play.ramp:
        stretch = f"{play.stretcher}=tempo={play.rate}"
        return ffmpeg(audio.tobytes(), *RAW, "-i", "-", "-af", stretch, *RAW, "-")
    with tempfile.TemporaryDirectory() as folder:
        source, target, times = (Path(folder, name) for name in ("in.wav", "out.wav", "times"))
        soundfile.write(source, audio / 8, RATE, "FLOAT")
        frames = range(RATE // 2, len(travelled), RATE // 2)
        times.write_text("".join(f"{round(travelled[frame])} {frame}\n" for frame in frames))
        command = ["rubberband", "-q", "-M", times, "-D", str(len(travelled) / RATE)]
        subprocess.run([*command, source, target], check=True, capture_output=True)
        return 8 * soundfile.read(target, dtype="float32")[0]


def ffmpeg(data: bytes, *words: object) -> np.ndarray:
    command = ["ffmpeg", "-v", "error", "-y", *map(str, words)]
    output = subprocess.run(command, input=data, capture_output=True, check=True).stdout
    return np.frombuffer(output, np.float32).reshape(-1, 2)


def make(songs: list[Song], folder: Path, sets: int, length: int, seed: int) -> list[Path]:
    """Sets of `length` plays, each with a .truth.json beside it. Those that exist are kept.
    Few songs have known bars, so every fourth set has only such songs."""
    folder.mkdir(parents=True, exist_ok=True)
    order = np.random.default_rng(seed).permutation(len(songs))
    barred = order[[songs[i].has_bars for i in order]]
    masters = []
    for number in range(sets):
        target = folder / f"set-{seed}-{number}{list(CODECS)[number % len(CODECS)]}"
        if not truth_path(target).exists():
            source = barred if number % 4 == 3 and len(barred) >= length else order
            chosen = source.take(np.arange(length) + number * length, mode="wrap")
            truth = plan([songs[i] for i in chosen], np.random.default_rng([seed, number]))
            render(truth, target)
            truth_path(target).write_bytes(msgspec.json.encode(truth, enc_hook=float))
        masters.append(target)
    return masters


def truth_path(master: Path) -> Path:
    return master.with_suffix(".truth.json")


def read_truth(master: Path) -> Truth:
    return msgspec.json.decode(truth_path(master).read_bytes(), type=Truth)
