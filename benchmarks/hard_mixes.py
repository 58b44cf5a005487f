"""Score `replay --tracks` on short mixes of awkward kinds, and print a row for each kind.

    python -m benchmarks.hard_mixes FOLDER --music MUSIC [--draws N] [--only KIND ...]

The mixes, and the other versions of their tracks, are made in FOLDER and kept for the next run.
"""

import argparse
import sys
import zlib
from collections import Counter
from collections.abc import Callable
from functools import partial
from itertools import count, pairwise
from pathlib import Path

import msgspec
import numpy as np
import soundfile
import soxr
from scipy import signal

import setwatch
from benchmarks.masters import DECK_RMS, RATE, RAW, SPEECH, Song, ffmpeg, read_songs

SHORTEST_S = 100
PLAIN_DB, EDGE_S = -15, 2
"""An edge is right from where its deck has any sound to where it is this near the master, give or
take so long."""
PAUSE_S = 2
"""After a longer one there is no transition."""
STREAM = "-af acompressor=threshold=0.05:ratio=8:makeup=4,alimiter=latency=true -b:a 64k"


class Play(msgspec.Struct):
    path: str | None
    """None if it is not in the pool."""
    start_s: tuple[float, float]
    """The earliest and the latest that are right."""
    end_s: tuple[float, float]


class Truth(msgspec.Struct):
    master: str
    pool: list[str]
    plays: list[Play]


class Mix:
    """Three songs of near tempos, `a`, `b` and `c`, and the decks that have been laid so far."""

    def __init__(self, stem: Path, songs: list[Song], draw: int) -> None:
        self.stem, self.draw, (self.a, self.b, self.c) = stem, draw, songs
        self.pool = [song.path for song in songs]
        self.decks: list[tuple[str, float, np.ndarray]] = []
        self.bar_s = 240 / self.a.bpm
        self.suffix, self.encoding = ".mp3", ""
        self._versions = count(3)

    def pick(self, *choices):
        return choices[self.draw % len(choices)]

    def bars(self, seconds: float) -> float:
        return round(seconds / self.bar_s) * self.bar_s

    def play(self, song, start_s, end_s, fades_s=(0, 0), from_s=None, curve="qsin", effect=None):
        """Beatmatched to `a`, and from a bar line near `from_s`, or else from its very start."""
        rate = self.a.bpm / song.bpm if abs(self.a.bpm / song.bpm - 1) < 0.12 else 1
        first_s = 0.0
        if from_s is not None:
            bar = round(from_s * song.bpm / 240) + start_s / self.bar_s % 1
            first_s = song.beat_s + bar * 240 / song.bpm
        audio = read(song)[round(first_s * RATE) :][: round((end_s - start_s) * rate * RATE)]
        in_s, out_s = (max(each, 0.005) for each in fades_s)
        out_at_s = end_s - start_s - out_s
        fades = f"afade=in:d={in_s}:curve={curve},afade=out:st={out_at_s}:d={out_s}:curve={curve}"
        audio = filtered(soxr.resample(audio, rate, 1), fades)
        audio = effect(audio) if effect else audio
        self.decks.append((song.path, end_s, np.pad(audio, ((round(start_s * RATE), 0), (0, 0)))))

    def blend(self, first=None, second=None, curve="qsin", from_s=16) -> None:
        fade_s = self.pick(12, 20, 8)
        self.play(first or self.a, 0, 30 + fade_s, (0, fade_s), 16, curve)
        self.play(second or self.b, 30, 75, (fade_s, 0), from_s, curve)

    def version(self, song: Song, audio: np.ndarray, suffix=".flac", later_s=0.0) -> Song:
        """Adds another version of a song to the pool."""
        path = self.stem.with_name(f"{self.stem.name}-{next(self._versions)}{suffix}")
        ffmpeg(np.float32(audio).tobytes(), *RAW, "-i", "-", "-af", "volume=0.5", path)
        self.pool.append(str(path))
        return msgspec.structs.replace(song, path=str(path), beat_s=song.beat_s + later_s)

    def instead(self, song: Song, audio: np.ndarray) -> Song:
        version = self.version(song, audio)
        self.pool.remove(song.path)
        return version

    def between(self, song: Song, length_s: float = 70) -> None:
        """A long play, with a blend at each end."""
        self.play(self.a, 0, 25, (0, 10), 16)
        self.play(song, 15, 15 + length_s, (10, 10), 4)
        self.play(self.c, 5 + length_s, 30 + length_s, (10, 0), 16)

    def write(self) -> Truth:
        length = max(len(audio) for *_, audio in self.decks)
        decks = [np.pad(audio, ((0, length - len(audio)), (0, 0))) for *_, audio in self.decks]
        master, target = sum(decks), self.stem.with_suffix(self.suffix)
        ffmpeg(np.float32(master / 2).tobytes(), *RAW, "-i", "-", *self.encoding.split(), target)
        plays = []
        for (path, end_s, _), deck in zip(self.decks, decks, strict=True):
            sounding = np.flatnonzero(_power(deck) > 1e-12) / 2
            plain = np.flatnonzero(_power(deck) > _power(master) * 10 ** (PLAIN_DB / 10) + 1e-5) / 2
            # An echo may count as part of the play or not: it sounds like a loop that fades.
            ends_s = min(plain[-1] + 0.5, end_s), sounding[-1] + 0.5
            plays.append(Play(path if path in self.pool else None, (sounding[0], plain[0]), ends_s))
        return Truth(str(target), self.pool, plays)


def read(song: Song) -> np.ndarray:
    audio, rate = soundfile.read(song.path, dtype="float32", always_2d=True, frames=150 * RATE)
    audio = soxr.resample(audio[:, [0, -1]], rate, RATE) if rate != RATE else audio[:, [0, -1]]
    return audio * (DECK_RMS / audio.std())


def filtered(audio: np.ndarray, filters: str) -> np.ndarray:
    return ffmpeg(np.float32(audio).tobytes(), *RAW, "-i", "-", "-af", filters, *RAW, "-")


def _power(audio: np.ndarray) -> np.ndarray:
    """Of each half second."""
    return np.square(audio[: len(audio) // RATE * RATE]).reshape(-1, RATE).mean(axis=1)


def _swept(audio: np.ndarray, kind: str, times_s: tuple, hz: tuple) -> np.ndarray:
    state, parts = np.zeros((2, 2, 2)), []
    for first in range(0, len(audio), 1024):
        corner_hz = np.exp(np.interp(first / RATE, times_s, np.log(hz)))
        sections = signal.butter(4, corner_hz, kind, fs=RATE, output="sos")
        part, state = signal.sosfilt(sections, audio[first : first + 1024], axis=0, zi=state)
        parts.append(part)
    return np.concatenate(parts)


def _echoed(audio: np.ndarray, delay_s: float) -> np.ndarray:
    last = audio[-round(delay_s * RATE) :]
    return np.concatenate([audio, *(last * 0.7**repeat for repeat in range(1, 16))])


def _with_voice(audio: np.ndarray, from_s: int) -> np.ndarray:
    voice = ffmpeg(b"", "-f", "lavfi", "-i", f"flite=text='{SPEECH}':voice=slt", *RAW, "-")
    for first in range(from_s * RATE, len(audio) - len(voice), 2 * len(voice)):
        audio[first : first + len(voice)] += voice * (DECK_RMS / 2 / voice.std())
    return audio


def _shortened(song: Song) -> np.ndarray:
    """Without some bars in the middle of the part that is played."""
    bar = 240 / song.bpm * RATE
    first, last = (round(song.beat_s * RATE + round(s * RATE / bar) * bar) for s in (34, 54))
    return np.delete(read(song), slice(first, last), axis=0)


def fade_curves(mix: Mix) -> None:
    mix.blend(curve=mix.pick("exp", "log", "cub", "ipar", "dese", "losi", "cbr", "iqsin"))


def filter_sweeps(mix: Mix) -> None:
    closing = partial(_swept, kind="high", times_s=(30, 46), hz=(30, 5000))
    opening = partial(_swept, kind="low", times_s=(0, 16), hz=(150, 16000))
    mix.play(mix.a, 0, 46, from_s=16, effect=closing)
    mix.play(mix.b, 30, 75, from_s=16, effect=opening)


def echo_out(mix: Mix) -> None:
    delay_s = mix.pick(0.75, 1, 0.5, 2) * mix.bar_s / 4
    mix.play(mix.a, 0, mix.bars(30), from_s=16, effect=partial(_echoed, delay_s=delay_s))
    mix.play(mix.b, mix.bars(30), 60, from_s=16)


def clipped(mix: Mix) -> None:
    mix.blend(*(mix.instead(song, np.clip(4 * read(song), -1, 1)) for song in (mix.a, mix.b)))
    mix.suffix, mix.encoding = ".flac", "-af volume=12 -sample_fmt s16"


def other_formats(mix: Mix) -> None:
    mix.blend()
    formats = (".mp3", "-ac 1 -ar 44100"), (".flac", "-ar 96000"), (".ogg", "-ar 22050")
    mix.suffix, mix.encoding = mix.pick(*formats)


def stream(mix: Mix) -> None:
    mix.blend()
    mix.suffix, mix.encoding = mix.pick(".mp3", ".aac"), STREAM


def short_plays(mix: Mix) -> None:
    length_s = mix.pick(4, 6, 8, 3)
    mix.play(mix.a, 0, 20, from_s=16)
    mix.play(mix.b, 20, 20 + length_s, from_s=40)
    mix.play(mix.c, 20 + length_s, 20 + 2 * length_s, from_s=40)
    mix.play(mix.a, 20 + 2 * length_s, 55, from_s=60)


def short_unknown(mix: Mix) -> None:
    length_s = mix.pick(5, 8, 12)
    mix.play(mix.a, 0, 20, from_s=16)
    mix.play(mix.b, 20, 20 + length_s, from_s=40)
    mix.play(mix.c, 20 + length_s, 50, from_s=40)
    mix.pool.remove(mix.b.path)


def brake(mix: Mix) -> None:
    """A turntable that is switched off, or spun back."""
    speeds = np.linspace(*mix.pick((1, 0), (-4, 0)), round(mix.pick(1, 1, 2, 2) * RATE))

    def braked(audio: np.ndarray) -> np.ndarray:
        first = len(audio) - len(speeds)
        return np.concatenate([audio[:first], audio[first + np.cumsum(speeds).astype(int)]])

    mix.play(mix.a, 0, 30, from_s=16, effect=braked)
    mix.play(mix.b, 30, 55, from_s=16)


def long_silence(mix: Mix) -> None:
    pause_s = mix.pick(40, 200, 25)
    mix.play(mix.a, 0, 25, (0, mix.pick(0, 6)), 16)
    mix.play(mix.pick(mix.b, mix.a), 25 + pause_s, 50 + pause_s, from_s=50)


def quiet_head(mix: Mix) -> None:
    """Silence, or a pad made of the track's own spectrum."""
    audio = read(mix.b)
    spectrum = np.abs(np.fft.rfft(audio[20 * RATE : 30 * RATE], axis=0))
    phases = np.random.default_rng(mix.draw).random(spectrum.shape)
    pad = np.fft.irfft(spectrum * np.exp(2j * np.pi * phases), axis=0) * mix.pick(0.3, 0)
    mix.play(mix.a, 0, 46, (0, 8), 16)
    mix.play(mix.instead(mix.b, np.concatenate([pad, audio])), 26, 75)


def played_again(mix: Mix) -> None:
    again_s = mix.pick(40, 60, 34)
    mix.play(mix.a, 0, 26, (0, 6), 16)
    mix.play(mix.b, 20, again_s + 6, (6, 6), 16)
    mix.play(mix.a, again_s, again_s + 30, (6, 0), mix.pick(16, 50))


def three_at_once(mix: Mix) -> None:
    mix.play(mix.a, 0, 50, (0, 5), 16)
    mix.play(mix.b, 15, 62, (5, 5), 16)
    mix.play(mix.c, 28, 80, (5, 0), 16)


def into_itself(mix: Mix) -> None:
    mix.blend(second=mix.a, from_s=mix.pick(2, 30, 10, 56, 20))


def copies(mix: Mix) -> None:
    audio = read(mix.b)
    versions = [mix.version(mix.b, audio, suffix) for suffix in (".mp3", ".ogg", ".flac", ".wav")]
    mix.between(mix.pick(mix.b, versions[0]))


def remaster(mix: Mix) -> None:
    louder = "bass=g=4,treble=g=3,acompressor=threshold=0.1:ratio=4:makeup=2,adelay=730:all=1"
    mix.between(mix.pick(mix.b, mix.version(mix.b, filtered(read(mix.b), louder), later_s=0.73)))
    mix.encoding = mix.pick("", "", STREAM, STREAM)


def radio_edit(mix: Mix) -> None:
    mix.between(mix.pick(mix.b, mix.version(mix.b, _shortened(mix.b))))


def other_edit(mix: Mix) -> None:
    """Only the radio edit is in the pool. It counts as the right name for the full track."""
    mix.instead(mix.b, _shortened(mix.b))
    mix.between(mix.b)
    mix.decks[1] = (mix.pool[-1], *mix.decks[1][1:])


def extended_mix(mix: Mix) -> None:
    """It has a long intro of looped bars, which is played from its middle or not at all."""
    audio, first = read(mix.b), round(max(mix.b.beat_s, 0) * RATE)
    bars = filtered(audio[first:][: round(480 / mix.b.bpm * RATE)], "highpass=400")
    extended = mix.version(
        mix.b, np.concatenate([*[bars] * 8, audio[first:]]), later_s=-mix.b.beat_s
    )
    mix.between(mix.pick(mix.b, extended))


def into_another_version(mix: Mix) -> None:
    mix.blend(second=mix.version(mix.a, _with_voice(read(mix.a), 0)), from_s=mix.pick(2, 56, 30))


def instrumental(mix: Mix) -> None:
    """The other version has a voice, which comes in after the first blend."""
    mix.between(mix.pick(mix.b, mix.version(mix.b, _with_voice(read(mix.b), 30))))
    mix.encoding = mix.pick("", "", STREAM, STREAM)


KINDS: list[Callable[[Mix], None]] = [
    *(fade_curves, filter_sweeps, echo_out, clipped, other_formats, stream, short_plays),
    *(short_unknown, brake, long_silence, quiet_head, played_again, three_at_once, into_itself),
    *(copies, remaster, radio_edit, other_edit, extended_mix, instrumental, into_another_version),
]


def make(kind: Callable[[Mix], None], draw: int, songs: list[Song], folder: Path) -> Truth:
    stem = folder / f"{kind.__name__}-{draw}"
    if not (kept := stem.with_suffix(".truth")).exists():
        random = np.random.default_rng(zlib.crc32(kind.__name__.encode()))
        first = songs[random.permutation(len(songs))[draw % len(songs)]]
        near = sorted(songs, key=lambda song: (song is not first, abs(song.bpm - first.bpm)))
        kind(mix := Mix(stem, near[:3], draw))
        kept.write_bytes(msgspec.json.encode(mix.write(), enc_hook=float))
    return msgspec.json.decode(kept.read_bytes(), type=Truth)


def judge(truth: Truth, result: dict) -> dict[str, bool]:
    """A play is named if its file is the entry's `path`, or one of its `other_paths`."""
    entries = result["tracklist"]
    pairs = list(zip(truth.plays, entries, strict=False))
    listed = len(entries) == len(truth.plays) and all(
        play.path in (entry["path"], *entry["other_paths"]) for play, entry in pairs
    )
    pauses_s = [
        (b.start_s[1] - a.end_s[0], b.start_s[0] - a.end_s[1]) for a, b in pairwise(truth.plays)
    ]
    fewest, most = np.sum(np.array(pauses_s) < PAUSE_S, axis=0)
    listed = listed and bool(fewest <= len(result["transitions"]) <= most)
    edges = listed and all(
        earliest - EDGE_S <= entry[edge] <= latest + EDGE_S
        for play, entry in pairs
        for edge, (earliest, latest) in (("start_s", play.start_s), ("end_s", play.end_s))
    )
    return {
        "Plays and transitions right": listed,
        "Every edge right too": edges,
        "No tempo change": not (result["metrics"]["tempo_change"]["value"] or {}).get("count"),
        "One file named for each play": not any(entry["other_paths"] for entry in entries),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--music", type=Path, required=True)
    parser.add_argument("--draws", type=int, default=8, help="mixes of each kind")
    parser.add_argument("--only", nargs="+", choices=[kind.__name__ for kind in KINDS])
    options = parser.parse_args()
    (folder := options.folder.resolve()).mkdir(parents=True, exist_ok=True)
    songs = [song for song in read_songs(options.music.resolve()) if song.length_s >= SHORTEST_S]
    for kind in (kind for kind in KINDS if not options.only or kind.__name__ in options.only):
        right: Counter[str] = Counter()
        for draw in range(options.draws):
            truth = make(kind, draw, songs, folder)
            result = msgspec.to_builtins(setwatch.score(truth.master, tracks=truth.pool))
            verdicts = judge(truth, result)
            right.update({name: int(passed) for name, passed in verdicts.items()})
            if not verdicts["Every edge right too"]:
                print("missed:", truth, result["tracklist"], file=sys.stderr)
        print(f"{kind.__name__}, of {options.draws}:", dict(right), flush=True)


if __name__ == "__main__":
    main()
