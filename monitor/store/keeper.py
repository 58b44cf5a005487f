"""Keeps a run's audio within its budgets. Trouble here stops the audio and nothing else."""

import shutil
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import soundfile

from monitor.config.runs import Storage
from monitor.store.backlog import Backlog
from monitor.store.clips import Cut
from monitor.store.journal import StorageError
from monitor.store.recording import Recording
from monitor.taps import Block

GB = 1e9
MAX_WAITING_S = 60
MAX_WAITING_CLIPS = 16


class AudioKeeper:
    """One thread adds audio without waiting. The same or another calls `write`.

    A recording that fails stays stopped, as one with a hole would not replay. Clips wait for the
    disk to come back.
    """

    def __init__(
        self, folder: Path, storage: Storage, rate: int, record: bool, backlog: Backlog
    ) -> None:
        self.recording = Recording(folder, rate) if record else None
        self.dropped_clips = 0
        self._recording_trouble: str | None = None
        self._clip_trouble: str | None = None
        self._recording_failed = self._clips_over_budget = False
        self._folder = folder
        self._storage = storage
        self._backlog = backlog
        self._max_frames = MAX_WAITING_S * rate
        self._blocks: deque[Block] = deque()
        self._cuts: deque[Cut] = deque()
        self._added_frames = self._taken_frames = self._clip_bytes = 0

    @property
    def waiting_frames(self) -> int:
        return self._added_frames - self._taken_frames

    @property
    def has_cuts(self) -> bool:
        return bool(self._cuts)

    @property
    def trouble(self) -> str | None:
        return "; ".join(filter(None, [self._recording_trouble, self._clip_trouble])) or None

    def add_block(self, block: Block) -> None:
        if not self.recording or self._recording_trouble:
            return
        if self.waiting_frames > self._max_frames:
            self._recording_trouble = f"the recording stopped: the disk is {MAX_WAITING_S} s behind"
            return
        self._added_frames += len(block)
        self._blocks.append(block)

    def add_cut(self, cut: Cut) -> None:
        if self._clips_over_budget or len(self._cuts) >= MAX_WAITING_CLIPS:
            self.dropped_clips += 1
        else:
            self._cuts.append(cut)

    def write(self) -> None:
        try:
            if self.recording and self._blocks:
                self._write_blocks(self.recording)
        except StorageError as error:
            self._recording_trouble = f"the recording stopped: {error}"
            self._recording_failed = True
        try:
            while self._cuts:
                self._write_clip(self._cuts[0])
                self._cuts.popleft()
        except StorageError as error:
            self._clip_trouble = f"clips are not being kept: {error}"

    def _write_blocks(self, recording: Recording) -> None:
        blocks = [self._blocks.popleft() for _ in range(len(self._blocks))]
        self._taken_frames += sum(map(len, blocks))
        if self._recording_failed:  # these slipped in as the recording failed
            return
        size = sum(block.nbytes for block in blocks)
        budget_gb = self._storage.max_recording_gb
        if budget_gb is not None and recording.size + size > budget_gb * GB:
            raise StorageError(f"storage.max_recording_gb ({budget_gb:g}) is reached")
        with self._room_for(size):
            recording.append(blocks)

    def _write_clip(self, cut: Cut) -> None:
        budget_gb = self._storage.max_clips_gb
        if self._clip_bytes + cut.size > budget_gb * GB:
            self._clips_over_budget = True
            self.dropped_clips += len(self._cuts)
            self._cuts.clear()
            raise StorageError(f"storage.max_clips_gb ({budget_gb:g}) is reached")
        path = self._folder / cut.clip.file
        with self._room_for(cut.size):
            path.parent.mkdir(exist_ok=True)
            soundfile.write(path, cut.audio(), cut.layout.rate, "FLOAT")
        self._clip_bytes += cut.size
        self._clip_trouble = None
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
