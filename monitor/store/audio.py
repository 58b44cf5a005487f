"""Reads a stored run's audio: its recording, the files that it was made from, or a clip."""

import io
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path
from weakref import WeakKeyDictionary, finalize

import numpy as np
import soundfile

from drivers.audiofile import AudioFiles, read_whole
from drivers.decoded import Damage, DecodeError
from drivers.wavpack import WavPackFile
from monitor.model.errors import RunError
from monitor.model.taps import Block, Tap, with_master
from monitor.store.format import FLOAT_RECORDING, RECORDING, Clip
from monitor.store.run import Run
from monitor.store.source_files import EVENTS, copy_name, find_audio, recordings_of

StoredAudio = AudioFiles | WavPackFile


def open_recording(run: Run) -> StoredAudio | None:
    """Its columns are those of the run's taps. It leaves out the gaps."""
    with suppress(OSError, DecodeError):
        if (path := run.folder / RECORDING).is_file():
            return WavPackFile(path, run.layout.rate, len(run.config.taps.channels))
        return AudioFiles([[run.folder / FLOAT_RECORDING]])
    return None


def read_clip(folder: Path, clip: Clip) -> tuple[Block, int] | None:
    """The audio and its rate, or None if the file is gone or damaged."""
    path = folder / clip.file
    if not path.resolve().is_relative_to(folder.resolve()):  # the run may be someone else's
        return None
    try:
        return read_whole(path)
    except DecodeError:
        return None


def playable_clip(path: Path) -> bytes:
    """As 16-bit WAV, since no browser plays WavPack."""
    try:
        audio, rate = read_whole(path)
    except DecodeError as error:
        raise RunError(str(error)) from error
    file = io.BytesIO()
    soundfile.write(file, np.nan_to_num(audio).clip(-1, 1), rate, "PCM_16", format="WAV")
    return file.getvalue()


def heard_frames_kept(run: Run) -> int:
    """How many of the frames that the run heard are in its own folder."""
    if recording := open_recording(run):
        with closing(recording):
            return recording.frames
    files = [file for file in run.header.origin.files if file.role != EVENTS]
    kept = files and all((run.folder / copy_name(file)).is_file() for file in files)
    return run.heard_frames if kept else 0


def recorded_master(run: Run, start_s: float, end_s: float) -> Block | None:
    """None if any of it is not kept, or was a gap. It is quickest to ask in the order of time."""
    rate = run.layout.rate
    first, end = max(0, round(start_s * rate)), min(run.progress.frames, round(end_s * rate))
    if end <= first or any(at < end and at + frames > first for at, frames in run.gaps):
        return None
    if run not in _cursors:
        _cursors[run] = _Cursor(run)
    cursor = _cursors[run]
    if not cursor.files:
        first, end = (each - sum(n for at, n in run.gaps if at < first) for each in (first, end))
    try:
        audio = cursor.read(run, first, end)
    except DecodeError:
        return None
    if audio is None:
        return None
    columns = [n - 1 for n in run.config.taps.channels]
    if cursor.files and columns != list(range(audio.shape[1])):
        audio = audio.take(columns, axis=1)
    master = run.layout.columns[Tap.MASTER]
    return with_master(audio, run.layout)[:, master[0] : master[-1] + 1]


class _Cursor:
    """Keeps its place and its last stretch, as most formats can only be decoded from the start."""

    def __init__(self, run: Run) -> None:
        recorded = any((run.folder / name).is_file() for name in (RECORDING, FLOAT_RECORDING))
        self.files = {} if recorded else find_audio(run.folder, run.header.origin.files, run.stamps)
        self._audio: StoredAudio | None = None
        self._held: Sequence[Block] = ()
        self._first = 0
        self._close: Callable[[], object] | None = None

    def read(self, run: Run, first: int, end: int) -> Block | None:
        if self._audio is None or first < self._first:
            self._open(run)
        if self._audio is None:
            return None
        blocks = [rest for block in self._held if len(rest := block[first - self._first :])]
        self._audio.skip(max(0, first - self._first - sum(map(len, self._held))))
        audio, self._audio = self._audio, None  # until this has gone well
        wanted = end - first - sum(map(len, blocks))
        while wanted > 0:
            piece = audio.read(wanted)
            if isinstance(piece, Damage) or not len(piece):
                return None
            blocks.append(piece)
            wanted -= len(piece)
        self._audio, self._first = audio, first
        self._held = blocks if len(blocks) == 1 else [np.concatenate(blocks)]
        return self._held[0][: end - first]

    def _open(self, run: Run) -> None:
        if self._close:
            self._close()
        self._audio = AudioFiles(recordings_of(self.files)) if self.files else open_recording(run)
        self._close = finalize(self, self._audio.close) if self._audio else None
        self._first, self._held = 0, ()


_cursors = WeakKeyDictionary[Run, _Cursor]()
