"""What is kept of a track, so that it can be recognised.

When the same audio gives other arrays, raise `VERSION` in tracks/cache.py.
"""

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from monitor.decks.recognised.bands import BANDS, COLUMNS_PER_S, Floats, band_power, mono, reach
from monitor.decks.recognised.hashes import track_hashes
from monitor.model.events import Track

STEP_DB, FLOOR_DB = 0.5, -124.0
POWER = (10 ** ((np.arange(256) * STEP_DB + FLOOR_DB) / 10)).astype(np.float32)
"""Of each value in `bands`."""

_PIECE = 30 * COLUMNS_PER_S  # hashing takes twenty times the room of what is kept
_MARGIN = 4 * COLUMNS_PER_S  # a hash depends on nothing further away


class ReferenceTrack(Protocol):
    """A track of the pool."""

    @property
    def id(self) -> str: ...

    @property
    def track(self) -> Track: ...

    def features(self, name: str) -> NDArray[Any]:
        """One of the arrays of `reference_features`."""


class ReferenceMaker:
    """Takes a track's audio in blocks of any size."""

    def __init__(self, rate: int) -> None:
        self._rate, self._reach = rate, reach(rate)
        self._rest = np.zeros((self._reach, 1), np.float32)
        self._bands: list[NDArray[np.uint8]] = []
        self._hashes: list[NDArray[np.void]] = []
        self._power = np.zeros((0, BANDS), np.float32)  # from a margin before the next piece

    def add(self, audio: Floats) -> None:
        rest = np.broadcast_to(self._rest, (len(self._rest), audio.shape[1]))
        self._rest = np.concatenate([rest, audio])
        # In whole seconds, so that the next column is centred on a whole frame at any rate.
        while len(self._rest) >= (needed := self._rate + 2 * self._reach):
            self._keep(band_power(mono(self._rest[:needed]), self._rate, COLUMNS_PER_S))
            self._rest = self._rest[self._rate :]
            if len(self._power) >= _PIECE + 2 * _MARGIN:
                self._hash_piece()

    def finish(self) -> dict[str, NDArray[Any]]:
        """`bands` is the spectrogram, read only while the track may be playing. `hashes` is small,
        and goes into the pool's index."""
        columns = (len(self._rest) - self._reach) * COLUMNS_PER_S // self._rate + 1
        padded = np.pad(mono(self._rest), (0, self._reach + 1))
        self._keep(band_power(padded, self._rate, columns))
        bands = np.concatenate(self._bands)
        while len(self._hashes) * _PIECE < len(bands):
            self._hash_piece()
        return {"bands": bands, "hashes": np.concatenate(self._hashes)}

    def _keep(self, power: Floats) -> None:
        self._bands.append(_steps(power))
        self._power = np.concatenate([self._power, power])

    def _hash_piece(self) -> None:
        first = len(self._hashes) * _PIECE
        lead = min(first, _MARGIN)
        hashes = track_hashes(self._power[: lead + _PIECE + _MARGIN])
        hashes["column"] += first - lead
        self._hashes.append(hashes[hashes["column"] // _PIECE == len(self._hashes)])
        self._power = self._power[lead + _PIECE - _MARGIN :]


def reference_features(audio: Floats, rate: int) -> dict[str, NDArray[Any]]:
    maker = ReferenceMaker(rate)
    maker.add(audio)
    return maker.finish()


def _steps(power: Floats) -> NDArray[np.uint8]:
    steps = (10 * np.log10(np.maximum(power, POWER[0])) - FLOOR_DB) / STEP_DB
    return np.asarray(np.rint(steps.clip(0, 255)), np.uint8)
