"""Writes a run's audio within its budgets. Trouble here stops the audio and nothing else."""

import shutil
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from blake3 import blake3
from msgspec.structs import replace

from drivers import wavpack
from monitor.model.config import GB, StorageConfig
from monitor.model.taps import Block
from monitor.store.clips import Harm, PendingClip, held_bytes
from monitor.store.format import RECORDING
from monitor.store.journal import Backlog, StorageError
from monitor.store.source_files import Copy
from monitor.store.transition_clips import TransitionClip

FILE_MODE = 0o640
MAX_WAITING_S = 60
MAX_WAITING_BYTES = 128 << 20
MAX_WAITING_CLIPS = 16
MAX_WAITING_CLIP_BYTES = 256 << 20
MAX_WAITING_TRANSITIONS = 4
SPARE_BYTES = 2 * GB  # of the disk, which transitions leave for incidents
PIECE_BYTES = 1 << 20  # what is written is copied first, so a backlog goes in pieces


class Recording:
    """Every frame that was heard. Gaps take no space: the journal says where they were."""

    def __init__(self, folder: Path, rate: int) -> None:
        self.frames = self.size = 0
        self._path = folder / RECORDING
        self._rate = rate

    def append(self, audio: Block) -> None:
        """After a failure, the same audio can be given again: it overwrites what got through."""
        data = wavpack.encode(audio, self._rate, self.frames)
        if not self.size:
            self._path.touch(FILE_MODE)
        with self._path.open("r+b") as file:
            file.truncate(self.size)
            file.seek(self.size)
            file.write(data)
        self.frames += len(audio)
        self.size += len(data)


class AudioWriter:
    """One thread adds audio without waiting. The same or another calls `write`.

    Audio waits for a disk that is away, up to a bound. Past that the recording stops for good, as
    one with a hole would not replay, and new clips are dropped.
    """

    def __init__(
        self,
        folder: Path,
        storage: StorageConfig,
        rate: int,
        record: bool,
        backlog: Backlog,
        copies: Sequence[Copy] = (),
    ) -> None:
        """With `copies`, the files that the audio comes from take the place of a recording."""
        self.recording = Recording(folder, rate) if record and not copies else None
        self._hash = blake3() if record else None
        self._hashed = False
        self.dropped_clips = 0
        self.transitions: deque[TransitionClip] = deque(maxlen=MAX_WAITING_TRANSITIONS)
        """They get only the room that nothing else needs, and to lose one is no trouble."""
        self._transition_files: deque[tuple[int, Path]] = deque()
        self._stopped: str | None = None
        self._refusal: str | None = None
        self._clips_full: str | None = None
        self._folder = folder
        self._storage = storage
        self._backlog = backlog
        self._rate = rate
        self._blocks: deque[Block] = deque()
        self._cuts: deque[PendingClip] = deque()
        self._copies = deque(copies)
        self._clips: list[tuple[Harm, int, Path]] = []
        self._added_frames = 0
        if self._over_budget(sum(copy.size for copy in copies)):
            self._copies.clear()

    @property
    def waiting_frames(self) -> int:
        return self._added_frames - self.recording.frames if self.recording else 0

    @property
    def has_files(self) -> bool:
        """Whether clips or copies are waiting."""
        return bool(self._cuts or self._copies)

    @property
    def hash(self) -> str | None:
        """Of the samples that are kept."""
        return self._hash.hexdigest() if self._hash and self._hashed and not self._copies else None

    @property
    def trouble(self) -> str | None:
        return "; ".join(filter(None, [self._stopped, self._clips_full, self._refusal])) or None

    def add_block(self, block: Block) -> None:
        if not self._hash or self._stopped:
            return
        if not self.recording:
            self._add_to_hash(block)
            return
        frame_bytes = block.shape[1] * block.itemsize
        if self._over_budget(
            self.recording.size + (self.waiting_frames + len(block)) * frame_bytes
        ):
            return
        if self.waiting_frames > min(MAX_WAITING_S * self._rate, MAX_WAITING_BYTES / frame_bytes):
            self._stop_recording(f"the disk fell {self.waiting_frames // self._rate} s behind")
        else:
            self._added_frames += len(block)
            self._blocks.append(block)

    def add_cut(self, cut: PendingClip) -> None:
        waiting = [*self._cuts, cut]
        overflows = len(waiting) > MAX_WAITING_CLIPS or held_bytes(waiting) > MAX_WAITING_CLIP_BYTES
        if self._cuts and overflows:
            self.dropped_clips += 1
        else:
            self._cuts.append(cut)

    def write(self) -> None:
        """What the disk refuses stays waiting for the next call."""
        refusal = None
        for write in (self._write_clips, self._write_recording, self._write_copies):
            try:
                write()
            except StorageError as error:
                refusal = f"audio is not being kept: {error}"
        self._refusal = refusal
        with suppress(StorageError, OSError):
            self._write_transitions()

    def _add_to_hash(self, audio: Block) -> None:
        assert self._hash
        self._hash.update(np.ascontiguousarray(audio).view(np.uint8).reshape(-1).data)
        self._hashed = True

    def _over_budget(self, size: int) -> bool:
        budget_gb = self._storage.max_recording_gb
        if budget_gb is None or size <= budget_gb * GB:
            return False
        self._stop_recording(f"storage.max_recording_gb ({budget_gb:g}) is reached")
        return True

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
                    self.recording.append(audio := np.concatenate(piece))
                self._add_to_hash(audio)
            except StorageError:
                self._blocks.extendleft(reversed(piece))
                raise

    def _write_copies(self) -> None:
        while self._copies:
            copy = self._copies[0]
            with self._new_file(copy.name, 0 if copy.is_ours else copy.size) as path:
                copy.write(path)
            self._copies.popleft()

    def _write_clips(self) -> None:
        while self._cuts:
            cut = self._cuts[0]
            data, ending = cut.encode()
            if self._make_room(len(data), cut.harm):
                clip = replace(cut.clip, file=cut.clip.file + ending)
                with self._new_file(clip.file, len(data)) as path:
                    path.write_bytes(data)
                self._clips.append((cut.harm, len(data), self._folder / clip.file))
                self._backlog.add_clip(clip)
            else:
                self.dropped_clips += 1
            self._cuts.popleft()

    def _write_transitions(self) -> None:
        while self.transitions:
            cut = self.transitions.popleft()
            data, kept = cut.encode(), sum(size for _, size, _ in self._clips)
            room = self._storage.max_clips_gb * GB - kept
            if len(data) <= room and not self.trouble:
                self._trim_transitions(room - len(data))
                with self._new_file(cut.clip.file, len(data) + int(min(room, SPARE_BYTES))) as path:
                    path.write_bytes(data)
                self._transition_files.append((len(data), self._folder / cut.clip.file))
                self._backlog.add_clip(cut.clip)

    def _trim_transitions(self, room: float) -> None:
        """The oldest go first."""
        files = self._transition_files
        while files and sum(size for size, _ in files) > room:
            with suppress(OSError):
                files.popleft()[1].unlink()

    def _make_room(self, size: int, harm: Harm) -> bool:
        """Past the budget, a clip takes the place of any of milder incidents."""
        budget_gb = self._storage.max_clips_gb
        excess = size + sum(size for _, size, _ in self._clips) - budget_gb * GB
        self._trim_transitions(-excess)
        if excess <= 0:
            return True
        self._clips_full = (
            f"only the worst clips are being kept: storage.max_clips_gb ({budget_gb:g}) is reached"
        )
        # Of equals, the earliest stay.
        self._clips.sort(key=lambda clip: clip[0].rank, reverse=True)
        if sum(size for other, size, _ in self._clips if other.rank < harm.rank) < excess:
            return False
        while excess > 0:
            _, freed, path = self._clips.pop()
            excess -= freed
            self.dropped_clips += 1
            with suppress(OSError):
                path.unlink()
        return True

    @contextmanager
    def _new_file(self, name: str, size: int) -> Iterator[Path]:
        """It gets its name only once it is whole."""
        path = self._folder / name
        draft = path.with_name(f".{path.name}")
        try:
            with self._room_for(size):
                path.parent.mkdir(exist_ok=True)
                draft.touch(FILE_MODE)
                yield draft
                draft.replace(path)
        finally:
            with suppress(OSError):  # half a file would take the journal's room
                draft.unlink()

    @contextmanager
    def _room_for(self, size: int) -> Iterator[None]:
        reserve_gb = self._storage.min_free_gb
        try:
            if shutil.disk_usage(self._folder).free - size < reserve_gb * GB:
                raise StorageError(f"the disk is down to storage.min_free_gb ({reserve_gb:g})")
            yield
        except OSError as error:
            raise StorageError(f"the disk refused a write: {error.strerror}") from error
