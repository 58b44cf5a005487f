"""A run's audio: its recording and clips, kept within their budgets, and read back."""

import shutil
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import soundfile
from blake3 import blake3

from monitor.model.config import StorageConfig
from monitor.model.taps import Block, Tap, with_master
from monitor.store.clips import PendingClip, held_bytes
from monitor.store.format import RECORDING
from monitor.store.journal import Backlog, StorageError
from monitor.store.run import Run

# The lossless recording: every frame that was heard, as 32-bit floats in one RF64 file.
# Gaps take no space in it. The journal says where they were.


class Recording:
    def __init__(self, folder: Path, rate: int) -> None:
        self.frames = self.size = 0
        self.hash = blake3()
        self._path = folder / RECORDING
        self._rate = rate

    def append(self, audio: Block) -> None:
        """After a failure, the same audio can be given again: it overwrites what got through."""
        if not self.frames:
            self._path.touch(0o640)
            soundfile.SoundFile(
                self._path, "w", self._rate, audio.shape[1], "FLOAT", format="RF64"
            ).close()
        # Opened and closed each time, so that the header is right whenever the process dies.
        with soundfile.SoundFile(self._path, "r+") as file:
            file.seek(self.frames)
            file.write(audio)
        self.hash.update(audio.tobytes())
        self.frames += len(audio)
        self.size += audio.nbytes


# Keeps a run's audio within its budgets. Trouble here stops the audio and nothing else.

GB = 1e9
MAX_WAITING_S = 60
MAX_WAITING_BYTES = 128 << 20
MAX_WAITING_CLIPS = 16
MAX_WAITING_CLIP_BYTES = 256 << 20
PIECE_BYTES = 1 << 20  # what is written is copied first, so a backlog goes in pieces


class AudioWriter:
    """One thread adds audio without waiting. The same or another calls `write`.

    Audio waits for a disk that is away, up to a bound. Past that the recording stops for good, as
    one with a hole would not replay, and new clips are dropped.
    """

    def __init__(
        self, folder: Path, storage: StorageConfig, rate: int, record: bool, backlog: Backlog
    ) -> None:
        self.recording = Recording(folder, rate) if record else None
        self.dropped_clips = 0
        self._stopped: str | None = None
        self._refusal: str | None = None
        self._clips_stopped: str | None = None
        self._folder = folder
        self._storage = storage
        self._backlog = backlog
        self._rate = rate
        self._blocks: deque[Block] = deque()
        self._cuts: deque[PendingClip] = deque()
        self._added_frames = self._clip_bytes = 0

    @property
    def waiting_frames(self) -> int:
        return self._added_frames - self.recording.frames if self.recording else 0

    @property
    def has_cuts(self) -> bool:
        return bool(self._cuts)

    @property
    def trouble(self) -> str | None:
        return "; ".join(filter(None, [self._stopped, self._clips_stopped, self._refusal])) or None

    def add_block(self, block: Block) -> None:
        if not self.recording or self._stopped:
            return
        frame_bytes, budget_gb = block.shape[1] * block.itemsize, self._storage.max_recording_gb
        frames = self._added_frames + len(block)
        if budget_gb is not None and frames * frame_bytes > budget_gb * GB:
            self._stop_recording(f"storage.max_recording_gb ({budget_gb:g}) is reached")
        elif self.waiting_frames > min(MAX_WAITING_S * self._rate, MAX_WAITING_BYTES / frame_bytes):
            self._stop_recording(f"the disk fell {self.waiting_frames // self._rate} s behind")
        else:
            self._added_frames = frames
            self._blocks.append(block)

    def add_cut(self, cut: PendingClip) -> None:
        waiting = [*self._cuts, cut]
        overflows = len(waiting) > MAX_WAITING_CLIPS or held_bytes(waiting) > MAX_WAITING_CLIP_BYTES
        if self._clips_stopped or (self._cuts and overflows):
            self.dropped_clips += 1
        else:
            self._cuts.append(cut)

    def write(self) -> None:
        """What the disk refuses stays waiting for the next call."""
        refusal = None
        for write in (self._write_clips, self._write_recording):
            try:
                write()
            except StorageError as error:
                refusal = f"audio is not being kept: {error}"
        self._refusal = refusal

    def _stop_recording(self, cause: str) -> None:
        self._stopped = f"the recording stopped: {cause}"

    def _write_recording(self) -> None:
        end = self._added_frames
        while self.recording and self.recording.frames < end and self._blocks:
            piece = [self._blocks.popleft()]
            size = piece[0].nbytes
            while self._blocks and size < PIECE_BYTES:
                piece.append(self._blocks.popleft())
                size += piece[-1].nbytes
            try:
                with self._room_for(size):
                    self.recording.append(np.concatenate(piece))
            except StorageError:
                self._blocks.extendleft(reversed(piece))
                raise

    def _write_clips(self) -> None:
        budget_gb = self._storage.max_clips_gb
        while self._cuts:
            cut = self._cuts[0]
            if self._clip_bytes + cut.size > budget_gb * GB:
                self._clips_stopped = (
                    f"clips are not being kept: storage.max_clips_gb ({budget_gb:g}) is reached"
                )
                self.dropped_clips += 1
            else:
                self._write_clip(cut)
            self._cuts.popleft()

    def _write_clip(self, cut: PendingClip) -> None:
        path = self._folder / cut.clip.file
        try:
            with self._room_for(cut.size):
                path.parent.mkdir(exist_ok=True)
                path.touch(0o640)
                soundfile.write(path, cut.audio(), cut.layout.rate, "FLOAT")
        except StorageError:
            with suppress(OSError):  # half a clip would take the journal's room
                path.unlink()
            raise
        self._clip_bytes += cut.size
        self._backlog.add_clip(cut.clip)

    @contextmanager
    def _room_for(self, size: int) -> Iterator[None]:
        reserve_gb = self._storage.min_free_gb
        try:
            if shutil.disk_usage(self._folder).free - size < reserve_gb * GB:
                raise StorageError(f"the disk is down to storage.min_free_gb ({reserve_gb:g})")
            yield
        # soundfile reports a short write by a failed assertion.
        except (OSError, soundfile.SoundFileError, AssertionError) as error:
            raise StorageError(f"the disk refused a write: {str(error) or 'it is full'}") from error


# Finds a stretch of a stored run's audio, for people to listen to.


def recorded_master(run: Run, start_s: float, end_s: float) -> Block | None:
    """None if the recording lacks any of it: there is none, it stopped, or there was a gap."""
    path = run.folder / RECORDING
    rate = run.layout.rate
    first, end = max(0, round(start_s * rate)), min(run.progress.frames, round(end_s * rate))
    if not path.exists() or any(at < end and at + frames > first for at, frames in run.gaps):
        return None
    skipped = sum(frames for at, frames in run.gaps if at < first)
    audio, _ = soundfile.read(
        path, start=first - skipped, stop=end - skipped, dtype="float32", always_2d=True
    )
    if len(audio) < end - first:
        return None
    return with_master(audio, run.layout)[:, list(run.layout.columns[Tap.MASTER])]
