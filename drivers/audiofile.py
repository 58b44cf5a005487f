"""Streams audio files as float blocks, in flat memory."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import soundfile
from numpy.typing import NDArray

MAX_LENGTH_DIFFERENCE_S = 1.0  # lossy encoders pad their files


class AudioFileError(Exception):
    """The message names the file and the cause."""


class _Stream(soundfile.SoundFile):  # type: ignore[misc]
    def seekable(self) -> bool:
        # soundfile seeks after every read of a seekable file, which makes an MP3 decoder stumble.
        return False


class AudioFiles:
    """One or more files that play side by side, their channels numbered on from file to file."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._files = [_open(path) for path in paths]
        first = self._files[0]
        self.rate: int = first.samplerate
        self.frames: int = min(file.frames for file in self._files)
        self.widths: list[int] = [file.channels for file in self._files]
        for file in self._files[1:]:
            if file.samplerate != self.rate:
                raise AudioFileError(
                    f"{file.name} is at {file.samplerate} Hz but {first.name} is at "
                    f"{self.rate} Hz; export all taps at one rate"
                )
            if abs(file.frames - first.frames) > MAX_LENGTH_DIFFERENCE_S * self.rate:
                raise AudioFileError(
                    f"{file.name} lasts {file.frames / self.rate:.1f} s but {first.name} lasts "
                    f"{first.frames / self.rate:.1f} s; export all taps over the same time"
                )

    def read(self, frames: int) -> NDArray[np.float32]:
        """The next frames, in a new array. Fewer come back only at the end."""
        parts = [_read(file, frames) for file in self._files]
        if len(parts) == 1:
            return parts[0]
        shortest = min(map(len, parts))
        return np.concatenate([part[:shortest] for part in parts], axis=1)

    def close(self) -> None:
        for file in self._files:
            file.close()


def _open(path: Path) -> _Stream:
    if not path.is_file():
        raise AudioFileError(f"{path}: no such file")
    try:
        file = _Stream(path)
    except (soundfile.LibsndfileError, TypeError) as error:  # TypeError: a headerless .raw
        cause = getattr(error, "error_string", "It has no header.")
        raise AudioFileError(
            f"{path}: cannot be read as audio. {cause} Use WAV, RF64, FLAC, AIFF, Ogg or MP3."
        ) from error
    if not file.frames:
        raise AudioFileError(f"{path}: holds no audio")
    return file


def _read(file: _Stream, frames: int) -> NDArray[np.float32]:
    try:
        if file.subtype == "PCM_16":  # numpy converts these three times as fast as libsndfile
            samples = file.read(frames, "int16", always_2d=True)
            return np.asarray(np.multiply(samples, np.float32(2**-15), dtype=np.float32))
        block: NDArray[np.float32] = file.read(frames, "float32", always_2d=True)
    except soundfile.LibsndfileError as error:
        raise AudioFileError(
            f"{file.name}: the audio is damaged ({error.error_string}); export it again"
        ) from error
    return block
