"""Streams audio files to their ends as float blocks, in flat memory."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import numpy as np

from drivers.decoded import Block, Damage, DecodeError, Piece
from drivers.hashed_file import HashedFile
from drivers.readers import NO_AUDIO, ToFloats, open_reader, to_floats

MAX_LENGTH_DIFFERENCE_S = 1.0  # lossy encoders pad their files
MAX_TRACK_S = 3600
TRACK_BLOCK_FRAMES = 1 << 18


class AudioFile:
    """Every failure is a DecodeError that names the file."""

    def __init__(self, path: Path, *, hashed: bool = False, convert: ToFloats = to_floats) -> None:
        self.path = path
        with self._named(), ExitStack() as opened:
            if not path.is_file():
                raise DecodeError("no such file")
            self._bytes = opened.enter_context(closing(HashedFile(path, hashed=hashed)))
            self._reader = reader = opened.enter_context(closing(open_reader(self._bytes, convert)))
            if reader.exact and not reader.frames:
                raise DecodeError(NO_AUDIO)
            self.close = opened.pop_all().close
        self.rate, self.channels = reader.rate, reader.channels
        self.frames, self.exact = reader.frames, reader.exact

    def read(self, frames: int) -> Piece:
        """Up to so many new frames, or damage of any length. Empty only at the end."""
        with self._named():
            return self._reader.read(frames)

    def skip(self, frames: int) -> int:
        """Returns how many of them lay beyond the end."""
        with self._named():
            return self._reader.skip(frames)

    def hash(self) -> str:
        """Of the whole file, or empty unless it is `hashed`. Nothing can be read afterwards."""
        with self._named():
            return self._bytes.finish()

    @contextmanager
    def _named(self) -> Iterator[None]:
        try:
            yield
        except DecodeError as error:
            raise DecodeError(f"{self.path}: {error}") from error
        except OSError as error:
            raise DecodeError(f"{self.path}: cannot be read: {error.strerror}") from error


def read_whole(path: Path, max_s: float = MAX_TRACK_S) -> tuple[Block, int]:
    """A track's frames by channels, and its rate."""
    with closing(AudioFile(path)) as file:
        return np.concatenate([*track_blocks(file, max_s)]), file.rate


def track_blocks(file: AudioFile, max_s: float) -> Iterator[Block]:
    """All of a track's audio. Damage reads as zeros, to keep the time."""
    most, frames = int(max_s * file.rate), 0
    too_long = DecodeError(f"{file.path}: lasts over {max_s / 60:g} minutes")
    if file.frames > most:  # a header can be wrong, and skipping is quick
        with closing(AudioFile(file.path)) as again:
            if not again.skip(most + 1):
                raise too_long
    while len(piece := file.read(TRACK_BLOCK_FRAMES)):
        if (frames := frames + len(piece)) > most:
            raise too_long
        if isinstance(piece, Damage):
            for left in range(len(piece), 0, -TRACK_BLOCK_FRAMES):
                yield np.zeros((min(left, TRACK_BLOCK_FRAMES), file.channels), np.float32)
        else:
            yield piece
    if not frames:
        raise DecodeError(f"{file.path}: {NO_AUDIO}")


class Parts:
    """Files that play one after another, as one recording. One is open at a time."""

    def __init__(self, paths: Sequence[Path], open_file: Callable[[Path], AudioFile]) -> None:
        self._waiting, self._open = list(paths[1:]), open_file
        self._hashes: list[str] = []
        self._file = first = self._open(paths[0])
        self.path, self.rate, self.channels = first.path, first.rate, first.channels
        self.frames, self.exact = first.frames, first.exact
        with ExitStack() as on_failure:
            on_failure.callback(self.close)
            for path in self._waiting:
                self._check(path)
            on_failure.pop_all()

    def read(self, frames: int) -> Piece:
        while not len(piece := self._file.read(frames)) and self._waiting:
            self._open_next()
        return piece

    def skip(self, frames: int) -> None:
        while (frames := self._file.skip(frames)) and self._waiting:
            self._open_next()

    def hashes(self) -> list[str]:
        while self._waiting:
            self._open_next()
        return [*self._hashes, self._file.hash()]

    def close(self) -> None:
        self._file.close()

    def _check(self, path: Path) -> None:
        with closing(AudioFile(path)) as part:
            if (part.rate, part.channels) != (self.rate, self.channels):
                raise DecodeError(
                    f"{path} has {part.channels} channels at {part.rate} Hz but {self.path} has "
                    f"{self.channels} at {self.rate} Hz, so they are not parts of one recording"
                )
            self.frames += part.frames
            self.exact &= part.exact

    def _open_next(self) -> None:
        self._hashes.append(self._file.hash())
        self._file.close()
        self._file = self._open(self._waiting.pop(0))


class AudioFiles:
    """Recordings that play side by side, their channels numbered on from one to the next."""

    def __init__(
        self,
        recordings: Sequence[Sequence[Path]],
        open_file: Callable[[Path], AudioFile] = AudioFile,
    ) -> None:
        """Each recording is given as its parts."""
        with ExitStack() as opened:
            self._files = [
                opened.enter_context(closing(Parts(paths, open_file))) for paths in recordings
            ]
            first = self._files[0]
            self.rate = first.rate
            for file in self._files[1:]:
                if file.rate != self.rate:
                    raise DecodeError(
                        f"{file.path} is at {file.rate} Hz but {first.path} is at {self.rate} Hz; "
                        "export all taps at one rate"
                    )
            if all(file.exact for file in self._files):
                self._check_lengths([file.frames for file in self._files])
            self.close = opened.pop_all().close
        self.frames = min(file.frames for file in self._files)
        """What to expect. Some formats do not say, or say wrongly."""
        self.widths = [file.channels for file in self._files]
        self._rests: list[Piece] = [Damage(0)] * len(self._files)
        self._given = 0

    def read(self, frames: int) -> Piece:
        """As `AudioFile.read`. Damage to one recording is damage to them all."""
        if len(self._files) == 1:
            return self._files[0].read(frames)
        pieces = [
            rest if len(rest) else file.read(frames)
            for file, rest in zip(self._files, self._rests, strict=True)
        ]
        if not (length := min(map(len, pieces))):
            self._check_lengths(list(map(self._length, self._files, pieces)))
        self._rests = [piece[length:] if length else Damage(0) for piece in pieces]
        self._given += length
        blocks = [piece for piece in pieces if not isinstance(piece, Damage)]
        if length and len(blocks) < len(pieces):
            return Damage(length)
        block = np.empty((length, sum(self.widths)), np.float32)
        # A column at a time: numpy is slow to copy rows of one or two samples.
        for column, samples in enumerate(channel for part in blocks for channel in part.T):
            block[:, column] = samples[:length]
        return block

    def skip(self, frames: int) -> None:
        for file, rest in zip(self._files, self._rests, strict=True):
            file.skip(max(0, frames - len(rest)))
        self._rests = [rest[frames:] for rest in self._rests]
        self._given += frames

    def hashes(self) -> list[str]:
        """`AudioFile.hash` of each file, in order."""
        return [digest for file in self._files for digest in file.hashes()]

    def _length(self, file: Parts, piece: Piece) -> int:
        frames = self._given
        while len(piece):
            frames += len(piece)
            piece = file.read(TRACK_BLOCK_FRAMES)
        return frames

    def _check_lengths(self, lengths: list[int]) -> None:
        for file, frames in zip(self._files, lengths, strict=True):
            if abs(frames - lengths[0]) > MAX_LENGTH_DIFFERENCE_S * self.rate:
                raise DecodeError(
                    f"{file.path} lasts {frames / self.rate:.1f} s but {self._files[0].path} lasts "
                    f"{lengths[0] / self.rate:.1f} s; export all taps over the same time"
                )
