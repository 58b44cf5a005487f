"""A beat-matched set of any length from a folder of music, with evidence for all ten metrics."""

import json
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile
import soxr
import tomli_w

from benchmarks.meter import DECK_PEAK, music_files
from monitor.decks.estimated.estimator import Estimator
from monitor.model.config import Config
from monitor.model.taps import Layout, Tap

BPM = 128
SLOT_S, BLEND_S = 60, 15  # a transition every minute
TAKEOVER_EVERY_S = 600
PORTS = [{"port": "robot", "role": "ai"}, {"port": "hands", "role": "human"}]


class Night:
    def __init__(self, music: Path, rate: int = 48_000, decks: int = 2) -> None:
        self.rate, self.decks = rate, decks
        paths = music_files(music)
        self._tracks = [track for path in paths if (track := self._matched(path)) is not None]
        if len(self._tracks) < 2:
            raise SystemExit(f"{music} needs two or more tracks with a steady beat")

    @property
    def config(self) -> dict:
        decks = {
            f"deck{n}": {"channels": [2 * n + 1, 2 * n + 2], "fader": "post"}
            for n in range(1, self.decks + 1)
        }
        return {"taps": {"master": {"channels": [1, 2]}, **decks}, "midi": PORTS}

    def minutes(self, count: int) -> Iterator[np.ndarray]:
        for slot in range(count):
            audio = np.zeros((SLOT_S * self.rate, 2 + 2 * self.decks), np.float32)
            for number, part in ((slot - 1, slice(len(audio), None)), (slot, slice(len(audio)))):
                if number >= 0:
                    sound = self._tracks[number % len(self._tracks)][part]
                    column = 2 + 2 * (number % self.decks)
                    audio[: len(sound), column : column + 2] = sound
                    audio[: len(sound), :2] += sound
            yield audio

    def write(self, folder: Path, minutes: int, subtype: str = "PCM_16") -> list[object]:
        """Writes the set, and returns the arguments that replay it."""
        folder.mkdir(exist_ok=True)
        audio, events, config = folder / "set.wav", folder / "set.jsonl", folder / "booth.toml"
        channels = 2 + 2 * self.decks
        kind = "WAV" if minutes * 60 * self.rate * channels * 4 < 2**32 else "RF64"
        with soundfile.SoundFile(audio, "w", self.rate, channels, subtype, format=kind) as file:
            for minute in self.minutes(minutes):
                # numpy converts several times as fast as libsndfile.
                file.write((minute * 2**15).astype(np.int16) if subtype == "PCM_16" else minute)
        events.write_text("".join(json.dumps(event) + "\n" for event in self._events(minutes)))
        config.write_text(tomli_w.dumps(self.config | {"storage": {"dir": "runs"}}))
        return ["replay", audio, "-c", config, "--events", events, "--json"]

    def _events(self, minutes: int) -> Iterator[dict]:
        """Grids and phrases but no keys and no windows, so that every estimator has to work."""
        yield {"t": 0, "type": "port", "port": "hands", "connected": True}
        for slot in range(minutes):
            t, deck = slot * SLOT_S, f"deck{slot % self.decks + 1}"
            grid = {"bpm": BPM, "first_beat_s": 0, "phrases": [{"beat": 128}]}
            yield {"t": t, "type": "track", "deck": deck, **grid}
            for second in range(0, min(SLOT_S + BLEND_S, minutes * 60 - t), 5):
                playhead = {"playing": True, "position_s": second, "rate": 1}
                yield {"t": t + second, "type": "transport", "deck": deck, **playhead}
            yield from _fade("robot", t, BLEND_S)
            if t % TAKEOVER_EVERY_S == 0:
                yield from _fade("hands", t + 30, 1)

    def _matched(self, path: Path) -> np.ndarray | None:
        """The track's middle at the set's tempo, faded in and out. None if it has no tempo."""
        audio, rate = soundfile.read(path, dtype="float32", always_2d=True)
        audio = np.ascontiguousarray(audio[len(audio) // 8 : -len(audio) // 8, [0, -1]])
        estimator = Estimator(Layout(rate, {Tap.DECK1: (0, 1)}), Config())
        seconds = min(40, len(audio) // rate)
        estimator.feed(audio[: seconds * rate])
        if (bpm := estimator.tempo(Tap.DECK1, 0, seconds)) is None:
            return None
        speed = BPM / bpm / 2 ** round(math.log2(BPM / bpm))
        frames = (SLOT_S + BLEND_S) * self.rate
        track = np.resize(soxr.resample(audio, rate * speed, self.rate), (frames, 2))
        edge = np.minimum(np.arange(frames), np.arange(frames)[::-1]) / (BLEND_S * self.rate)
        fader = np.minimum(1, 2 * edge)[:, None] * DECK_PEAK / np.abs(track).max()
        return (track * fader).astype(np.float32)


def _fade(port: str, start_s: float, seconds: float) -> Iterator[dict]:
    for value in range(128):
        t = start_s + seconds * value / 128
        yield {"t": t, "type": "midi", "port": port, "bytes": [0xB0, 7, value]}
