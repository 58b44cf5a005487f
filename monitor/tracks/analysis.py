"""A whole track's beatgrid, bar lines, key and phrases, from its audio."""

import numpy as np
from msgspec.structs import replace

from monitor.decks.estimated.history import POWER_RATE, History
from monitor.decks.estimated.key import KEY_MODEL, KeyEstimate, estimate_key
from monitor.decks.estimated.tempo import QUIET_POWER
from monitor.decks.keys import Key
from monitor.model.events import Phrase, Track
from monitor.model.taps import READINGS_PER_S, Block
from monitor.tracks.bars import find_downbeat
from monitor.tracks.beatgrid import Beatgrid, find_beatgrid
from monitor.tracks.merge import BLANK
from monitor.tracks.phrases import find_phrases
from monitor.tracks.sounds import beat_sounds

# When the same audio gives other values, raise these and `VERSION` in cache.py.
GRID_MODEL = "setwatch-grid/1"
DOWNBEAT_MODEL = "setwatch-bars/2"
PHRASE_MODEL = "setwatch-phrases/4"

_LEAST_KEY_CONFIDENCE = 0.1  # under it lie noise, hum and drums


class TrackHistory(History):
    """The history of a whole track, which takes its audio in blocks of any size."""

    def __init__(self, rate: int, channels: int, most_s: int) -> None:
        # Room that is never written takes no memory.
        super().__init__(rate, (0, min(1, channels - 1)), most_s + 1)
        self.length_s = 0.0
        self.seconds = 1
        self._readings = 0
        self._rest = np.zeros((0, channels), np.float32)

    def extend(self, audio: Block) -> None:
        taken = self._readings * self._rate // READINGS_PER_S
        audio = np.concatenate([self._rest, audio])
        frames = taken + len(audio)
        readings = frames * READINGS_PER_S // self._rate
        self.add(audio, self._readings, readings - self._readings)
        self._rest = audio[readings * self._rate // READINGS_PER_S - taken :].copy()
        self._readings = readings
        self.length_s, self.seconds = frames / self._rate, frames // self._rate + 1


def history_of(audio: Block, rate: int) -> TrackHistory:
    history = TrackHistory(rate, audio.shape[1], len(audio) // rate)
    history.extend(audio)
    return history


def analyse_audio(audio: Block, rate: int) -> Track:
    return analyse_track(history_of(audio, rate))


def analyse_track(history: TrackHistory) -> Track:
    """What cannot be told is left out. Beat 0 is the first beat in the audio."""
    grid = find_beatgrid(history, history.length_s)
    track = _with_beats(history, grid) if grid else BLANK
    key = _key(history, int(history.length_s))
    if key is None or key.confidence < _LEAST_KEY_CONFIDENCE:
        return track
    return replace(
        track,
        key=str(Key(key.tonic, key.minor)),
        key_confidence=round(key.confidence, 2),
        key_model=KEY_MODEL,
    )


def _key(history: History, seconds: int) -> KeyEstimate | None:
    """The full passages decide, so that an intro or a fade hardly counts."""
    if not seconds:
        return None
    power = history.power(0, seconds * POWER_RATE)[:-1].reshape(-1, seconds, POWER_RATE)
    levels = power.mean(axis=(0, 2)).astype(np.float64)
    fullness = np.minimum(1, levels / (np.quantile(levels, 0.75) + QUIET_POWER))
    return estimate_key(history, 0, seconds, fullness**2)


def _with_beats(history: History, grid: Beatgrid) -> Track:
    beats_s = (grid.beats_ms / 1000).round(4).tolist()
    sounds = beat_sounds(history, grid)
    first_downbeat, chance = find_downbeat(grid.cues, sounds)
    # Bars are no surer than the beats that they count.
    downbeat_confidence = min(chance, grid.confidence)
    phrases = tuple(
        Phrase(float(beat), round(min(chance, downbeat_confidence), 2))
        for beat, chance in find_phrases(sounds, first_downbeat)
    )
    return replace(
        BLANK,
        bpm=grid.bpm and round(grid.bpm, 4),
        first_beat_s=beats_s[0] if grid.bpm else None,
        beats_s=None if grid.bpm else tuple(beats_s),
        grid_confidence=round(grid.confidence, 2),
        grid_model=GRID_MODEL,
        first_downbeat=first_downbeat,
        downbeat_confidence=round(downbeat_confidence, 2),
        downbeat_model=DOWNBEAT_MODEL,
        phrases=phrases,
        phrase_model=PHRASE_MODEL if phrases else None,
    )
