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
PHRASE_MODEL = "setwatch-phrases/1"

_LEAST_KEY_CONFIDENCE = 0.1  # under it lie noise, hum and drums


def analyse_audio(audio: Block, rate: int) -> Track:
    """What cannot be told is left out. Beat 0 is the first beat in the audio."""
    history = history_of(audio, rate)
    grid = find_beatgrid(history, len(audio) / rate)
    track = _with_beats(history, grid) if grid else BLANK
    key = _key(history, len(audio) // rate)
    if key is None or key.confidence < _LEAST_KEY_CONFIDENCE:
        return track
    return replace(
        track,
        key=str(Key(key.tonic, key.minor)),
        key_confidence=round(key.confidence, 2),
        key_model=KEY_MODEL,
    )


def history_of(audio: Block, rate: int) -> History:
    history = History(rate, (0, min(1, audio.shape[1] - 1)), len(audio) // rate + 1)
    history.add(audio, 0, len(audio) * READINGS_PER_S // rate)
    return history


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
        phrases=phrases,
        phrase_model=PHRASE_MODEL if phrases else None,
    )
