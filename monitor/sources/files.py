"""Audio files and pipes, checked against a config's taps and read in the engine's column order."""

import fcntl
import secrets
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from drivers.audiofile import AudioFile, AudioFiles
from drivers.decoded import Damage, DecodeError, Piece
from monitor.model.config import GB, MAX_CHANNELS, MAX_RATE, MIN_RATE, Config, Taps
from monitor.model.config_file import runs_folder
from monitor.model.errors import InputError, RunError
from monitor.model.taps import Block
from monitor.sources import pcm
from monitor.store.audio import StoredAudio
from monitor.store.audio_writer import FILE_MODE
from monitor.store.folders import PIPE_PREFIX, check_runs_folder, sweep_drafts
from monitor.store.format import PinnedFile
from monitor.store.source_files import Copy, copy_name, part_role, pin_unread, recordings_of

STDIN = "-"
PIPE_BYTES = 1 << 22


class ArrayAudio:
    """A caller's array, read as a file is."""

    def __init__(self, audio: ArrayLike, rate: int | None) -> None:
        samples = np.asarray(audio)
        self._samples = samples[:, None] if samples.ndim == 1 else samples
        if not isinstance(rate, int | float | np.number) or not float(rate).is_integer():
            raise InputError("give the array's `sample_rate`, as a whole number of Hz")
        if samples.dtype.kind != "f" and samples.dtype not in (np.int16, np.int32):
            raise InputError(f"the array holds {samples.dtype}; give floats, int16 or int32")
        shape = self._samples.shape
        if len(shape) != 2 or not 0 < shape[1] <= min(shape[0], MAX_CHANNELS):
            raise InputError(
                f"the array's shape is {samples.shape}; give frames by channels, such as (48000, 2)"
            )
        self.rate, self.frames, self.widths = int(rate), shape[0], [shape[1]]
        self._full_scale = 1 if samples.dtype.kind == "f" else -np.iinfo(samples.dtype).min
        self._at = 0

    def read(self, frames: int) -> Block:
        block = self._samples[self._at : self._at + frames]
        self._at += len(block)
        with np.errstate(over="ignore"):  # the meter counts such samples
            scaled: Block = np.divide(block, self._full_scale, dtype=np.float32, order="C")
        return scaled

    def hashes(self) -> list[str]:
        return []

    def close(self) -> None:
        pass


class FileSource:
    def __init__(
        self,
        audio: StoredAudio | ArrayAudio,
        name: str,
        roles: Sequence[str] = (),
        aliases: Mapping[str, str] = {},
    ) -> None:
        """`roles` are those of the files that are hashed. `aliases` rename files in messages."""
        self._audio, self._roles, self._aliases = audio, roles, aliases
        self.name = name
        self.rate, self.frames, self.widths = audio.rate, audio.frames, audio.widths
        self.frames_read = 0
        self._columns: list[int] | None = None
        if not MIN_RATE <= self.rate <= MAX_RATE:
            audio.close()
            raise InputError(
                f"{self.name} is at {self.rate} Hz; resample it to {MIN_RATE} to {MAX_RATE} Hz"
            )

    @classmethod
    def open(
        cls, files: Mapping[str, Path], *, hashed: bool = False, aliases: Mapping[str, str] = {}
    ) -> Self:
        """`files` are by role."""
        with _as_input_error(aliases):
            open_file = partial(AudioFile, hashed=hashed, convert=pcm.to_floats)
            audio = AudioFiles(recordings_of(files), open_file)
        name = str(next(iter(files.values())))
        return cls(audio, aliases.get(name, name), list(files) if hashed else (), aliases)

    def select(self, taps: Taps, channels: Sequence[int] | None = None) -> None:
        """`channels` are the numbers of the file's own channels, where those are not 1, 2, 3..."""
        held = list(channels or range(1, sum(self.widths) + 1))
        for tap, wiring in taps.wired.items():
            if lacking := [channel for channel in wiring.channels if channel not in held]:
                raise InputError(
                    f"taps.{tap}.channels names channel {lacking[0]}, but {self.name} has only "
                    f"channel{'s' * (len(held) > 1)} {', '.join(map(str, held))}; change the config"
                )
        self._columns = None if taps.channels == held else [held.index(c) for c in taps.channels]

    def read(self, frames: int) -> Piece:
        with _as_input_error(self._aliases):
            piece = self._audio.read(frames)
        self.frames_read += len(piece)
        if self._columns is None or isinstance(piece, Damage) or not len(piece):
            return piece
        return np.take(piece, self._columns, axis=1)

    def hashes(self) -> dict[str, str]:
        """By role. This ends the reading."""
        with _as_input_error(self._aliases):
            return dict(zip(self._roles, self._audio.hashes(), strict=True)) if self._roles else {}

    def close(self) -> None:
        self._audio.close()


class GivenFiles(ExitStack):
    """The recordings that a user named, each as its parts, ready to play and to keep."""

    def __init__(self, recordings: Mapping[str, Sequence[Path]], config: Config) -> None:
        super().__init__()
        self.pins: list[PinnedFile] = []
        self.copies: list[Copy] = []
        self._config = config
        self._files: dict[str, Path] = {}
        self._aliases: dict[str, str] = {}
        if [str(path) for parts in recordings.values() for path in parts].count(STDIN) > 1:
            raise InputError("standard input can be read only once; give `-` once")
        try:
            for role, parts in recordings.items():
                for number, path in enumerate(parts, 1):
                    self._add(part_role(role, number), path)
            self.reader = FileSource.open(self._files, hashed=True, aliases=self._aliases)
            self.callback(self.reader.close)
        except BaseException:
            self.close()
            raise

    def _add(self, role: str, path: Path) -> None:
        if piped := str(path) == STDIN or path.is_fifo():
            path, pin = self._drain(path), PinnedFile(role, STDIN, "")
        elif path.is_file():
            pin = pin_unread(role, path)
        else:
            raise InputError(
                f"{path} is a folder or a device; give an audio file"
                if path.exists()
                else f"{path}: no such file"
            )
        self._files[role] = path
        self.pins.append(pin)
        # Without a pipe's bytes, its run could never be scored again.
        if self._config.records or (piped and self._config.storage.record is None):
            self.copies.append(Copy(copy_name(pin), path, path.stat().st_size, piped))

    def _drain(self, pipe: Path) -> Path:
        """Into a file, so that a pipe gives just what its file would, in any format."""
        is_stdin = str(pipe) == STDIN
        if is_stdin and (sys.stdin is None or sys.stdin.isatty()):
            raise InputError("`-` reads a recording from standard input; pipe one in")
        runs, reserve_gb = runs_folder(self._config), self._config.storage.min_free_gb
        check_runs_folder(runs)
        sweep_drafts(runs)
        path = runs / f"{PIPE_PREFIX}{secrets.token_hex(8)}"
        self._aliases[str(path)] = name = "standard input" if is_stdin else str(pipe)
        source = sys.stdin.buffer if is_stdin else self.enter_context(pipe.open("rb"))
        self.callback(path.unlink, missing_ok=True)
        path.touch(FILE_MODE, exist_ok=False)
        fcntl.flock(self.enter_context(path.open("rb")), fcntl.LOCK_EX)
        with path.open("wb") as file:
            while data := source.read(PIPE_BYTES):
                if shutil.disk_usage(runs).free - len(data) < reserve_gb * GB:
                    raise RunError(
                        f"{name} does not fit in {runs}, which is down to storage.min_free_gb "
                        f"({reserve_gb:g}); for a stream with no end, use `setwatch run --url`"
                    )
                file.write(data)
        return path


@contextmanager
def _as_input_error(aliases: Mapping[str, str]) -> Iterator[None]:
    try:
        yield
    except DecodeError as error:
        message = str(error)
        for path, name in aliases.items():
            message = message.replace(path, name)
        raise InputError(message) from error
