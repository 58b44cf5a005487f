"""Writes one run: its journal, its recording and its clips."""

import os
import platform
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import cache, partial
from importlib.metadata import version

import structlog

from monitor.model.config import Config
from monitor.model.config_file import runs_folder
from monitor.model.facts import ANALYSIS, Fact
from monitor.model.inputs import Input, Reload
from monitor.model.taps import READING, Block, Readings
from monitor.store.audio_writer import AudioWriter
from monitor.store.clips import ClipBuffer
from monitor.store.folders import new_run_id
from monitor.store.format import Ending, Header, Origin
from monitor.store.journal import Backlog, Journal, MemoryJournal, StorageError
from monitor.store.run import Run
from monitor.store.source_files import Copy
from monitor.store.transition_clips import TransitionBuffer

log = structlog.get_logger()

PINNED_PACKAGES = ("setwatch", "numpy", "numba", "soundfile")
COMMIT_EVERY_S = 600  # of the run's time, which a replay passes in under a second
COMMIT_EVERY_ROWS = 2000

RETRY_EVERY_S = 0.5
STALL_S = 2.0
AUDIO_PATIENCE_S = 60
MAX_UNSTORED_RUNS = 3


class RunWriter:
    """Adding never touches the disk. `keep_up` and `end` do, on the caller's thread."""

    def __init__(
        self,
        config: Config,
        rate: int,
        origin: Origin,
        *,
        record: bool = False,
        copies: Sequence[Copy] = (),
        store: bool = True,
        analysis: dict[str, int] = ANALYSIS,
    ) -> None:
        """Without `store`, the journal stays in memory, and no audio is kept."""
        self.id = new_run_id()
        self.config, self.rate = config, rate
        self.folder = runs_folder(config) / self.id
        self.backlog = Backlog()
        self.file_hashes: dict[str, str] = {}
        self.pool_hash = ""
        header = Header(
            run_id=self.id,
            created_at=datetime.now().astimezone().isoformat(timespec="seconds"),
            sample_rate=rate,
            origin=origin,
            config=config.public(),
            analysis=analysis,
            software=_software(),
            machine=_machine(),
            reading_fields=[(name, READING[name].str) for name in READING.names or ()],
        )
        self.journal = (Journal if store else MemoryJournal)(self.folder, header, self.backlog)
        record, copies = (record, copies) if store else (False, ())
        self.audio = AudioWriter(self.folder, config.storage, rate, record, self.backlog, copies)
        self._clips = ClipBuffer(config, config.taps.layout(rate))
        self._wants_clips = store and config.storage.max_clips_gb > 0
        self._commit_at_s = 0.0

    @property
    def trouble(self) -> str | None:
        """What is not being kept, and why, in words for the operator."""
        return self.audio.trouble

    def add_block(self, frame: int, block: Block) -> None:
        self.audio.add_block(block)
        if self._wants_clips:
            self._clips.hear(frame, block)

    def add_input(self, frame: int, event: Input) -> None:
        self.backlog.add_input(frame, event)
        if isinstance(event, Reload):
            self._clips.configure(event.config)

    def add_results(
        self, frame: int, t: float, readings: Sequence[Readings], facts: Sequence[Fact]
    ) -> None:
        """What the engine made on its way to this frame and time."""
        # Before the facts, so that no commit holds a fact from beyond the run's known end.
        self.backlog.frames, self.backlog.duration_s = frame, t
        for each in readings:
            self.backlog.add_readings(each)
        if facts:
            self.backlog.add_facts(facts)

    def cut_clips(self, facts: Sequence[Fact], *, last: bool = False) -> None:
        """Note the incidents among these facts, and cut the clips that are now complete."""
        if facts:
            self._clips.mark(facts)
        for cut in self._clips.cuts(self.backlog.frames, last=last):
            self.audio.add_cut(cut)

    def keep_up(self, *, last: bool = False) -> None:
        """Write what has built up, in steps large enough to be cheap."""
        backlog, audio = self.backlog, self.audio
        if last or backlog.duration_s >= self._commit_at_s or backlog.waiting >= COMMIT_EVERY_ROWS:
            self._commit_at_s = backlog.duration_s + COMMIT_EVERY_S
            self.journal.commit()
        if last or audio.waiting_frames >= self.rate or audio.has_files or audio.trouble:
            audio.write()

    def end(self, failure: str | None = None) -> None:
        self._close(failure)

    def read(self) -> Run:
        journal = self.journal
        return Run(self.folder, journal.database if isinstance(journal, MemoryJournal) else None)

    def _close(self, failure: str | None) -> None:
        """Raises StorageError, after which it can be called again."""
        self.journal.commit()
        hashes = {"inputs": self.backlog.input_hash.hexdigest()}
        if self.audio.hash:
            hashes["recording"] = self.audio.hash
        if self.pool_hash:
            hashes["pool"] = self.pool_hash
        self.journal.commit(Ending(hashes, failure, self.file_hashes))
        self.journal.close()


class BackgroundWriter(RunWriter):
    """Writes on threads of its own and tries again, so that a live loop never waits for the disk.

    It answers for the runs before it too, until they are stored.
    """

    def __init__(
        self, config: Config, rate: int, origin: Origin, previous: "BackgroundWriter | None" = None
    ) -> None:
        super().__init__(config, rate, origin, record=config.records)
        self._transitions = TransitionBuffer(config.taps.layout(rate))
        self.stored = False
        self.unstored: list[BackgroundWriter] = []
        self._totals: Counter[str] = (
            previous._totals if previous else Counter(errors=0, lost_entries=0, dropped_clips=0)
        )
        if previous:
            self._follow(previous)
        self._error: str | None = None
        self._busy_since: float | None = None
        self._failure: str | None = None
        self._abandoned = False
        self._audio_due = 0.0
        self._wanted = threading.Event()
        self._audio_wanted = threading.Event()
        self._ending = threading.Event()
        self._committed = threading.Condition()
        self._audio_thread = threading.Thread(target=self._keep_audio, name="audio", daemon=True)
        self._journal_thread = threading.Thread(
            target=self._keep_journal, name="journal", daemon=True
        )
        self._audio_thread.start()
        self._journal_thread.start()
        log.info("run started", run_id=self.id, folder=str(self.folder))

    @property
    def trouble(self) -> str | None:
        journals = [writer._journal_trouble() for writer in (*self.unstored, self)]
        return "; ".join(filter(None, [*journals, self.audio.trouble])) or None

    @property
    def totals(self) -> Counter[str]:
        """`errors`, `lost_entries` and `dropped_clips`, over this run and those before it."""
        own = Counter(
            lost_entries=self.backlog.lost.total(), dropped_clips=self.audio.dropped_clips
        )
        return self._totals + own

    def add_block(self, frame: int, block: Block) -> None:
        super().add_block(frame, block)
        if self._wants_clips:
            self._transitions.hear(frame, block)

    def cut_clips(self, facts: Sequence[Fact], *, last: bool = False) -> None:
        """And those of transitions, which a replay can play from its source."""
        super().cut_clips(facts, last=last)
        if facts:
            self.audio.transitions.extend(self._transitions.cuts(facts))

    def keep_up(self, *, last: bool = False) -> None:
        """Its threads do."""
        self._wanted.set()
        audio = self.audio
        if audio.waiting_frames or audio.has_files or audio.transitions or audio.trouble:
            self._audio_wanted.set()

    def hurry(self) -> Callable[[float], bool]:
        """Commit now. The function returned waits for the facts so far, at most so many seconds."""
        self._wanted.set()
        return partial(self._await_commit, self.backlog.facts)

    def end(self, failure: str | None = None) -> None:
        self._failure = failure
        self._audio_due = time.monotonic() + AUDIO_PATIENCE_S
        self._ending.set()
        self._audio_wanted.set()
        self._wanted.set()

    def _abandon(self) -> None:
        """Stop trying, and so let go of what waits for the disk."""
        self._abandoned = True
        log.error("the disk has been away too long to store this run", run_id=self.id)

    def join(self, deadline: float) -> None:
        """For the daemon's exit, which waits for the journal but not for room for audio."""
        for writer in (*self.unstored, self):
            writer._audio_due = 0.0
            writer._journal_thread.join(deadline - time.monotonic())

    def _follow(self, previous: "BackgroundWriter") -> None:
        self._totals["lost_entries"] += previous.backlog.lost.total()
        self._totals["dropped_clips"] += previous.audio.dropped_clips
        self.unstored = [each for each in (*previous.unstored, previous) if not each.stored]
        previous.unstored = []
        if len(self.unstored) >= MAX_UNSTORED_RUNS:
            self.unstored.pop(0)._abandon()

    def _journal_trouble(self) -> str | None:
        busy_since = self._busy_since
        if not self._journal_thread.is_alive() and not self.stored:
            return "the journal's writer has stopped; restart setwatch"
        if self._error is None and busy_since and time.monotonic() - busy_since > STALL_S:
            return f"the disk under {self.folder} has stalled"
        if not self._audio_thread.is_alive() and not self._ending.is_set():
            return "the audio's writer has stopped; restart setwatch"
        return self._error

    def _await_commit(self, facts: int, timeout_s: float) -> bool:
        with self._committed:
            on_disk = self._committed.wait_for(
                lambda: self.journal.durable_facts >= facts, timeout_s
            )
        return on_disk and not self.backlog.lost["facts"]

    def _keep_audio(self) -> None:
        while not self._ending.is_set():
            self._audio_wanted.wait()
            self._audio_wanted.clear()
            if self.journal.created:
                self.audio.write()

    def _keep_journal(self) -> None:
        # The first facts come at once, and a run is not worth a folder without them.
        while not self._ending.is_set():
            self._wanted.wait()
            self._wanted.clear()
            self._persist(self.journal.commit)
        self._persist(self.journal.commit)
        self._audio_thread.join()
        if self._abandoned:
            self.journal.close()
            return
        self._keep_last_audio()
        # The result is left to its first reader: a day's would take seconds from the loop.
        self._persist(partial(self._close, self._failure))
        if not self._abandoned:
            self.stored = True
            log.info("run stored", run_id=self.id, folder=str(self.folder))

    def _keep_last_audio(self) -> None:
        audio = self.audio
        audio.write()
        while (audio.waiting_frames or audio.has_files) and time.monotonic() < self._audio_due:
            time.sleep(RETRY_EVERY_S)
            audio.write()
        if audio.trouble or audio.dropped_clips:
            lost = {"cause": audio.trouble, "dropped_clips": audio.dropped_clips}
            log.warning("some of the run's audio is not kept", **lost)

    def _persist(self, write: Callable[[], object]) -> None:
        while not self._abandoned:
            self._busy_since = time.monotonic()
            try:
                write()
                break
            except StorageError as error:
                self._error = str(error)
                self._totals["errors"] += 1
                time.sleep(RETRY_EVERY_S)
        self._error = self._busy_since = None
        with self._committed:
            self._committed.notify_all()


@cache
def _software() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in PINNED_PACKAGES}


def _machine() -> dict[str, str | int | None]:
    """No host name: results are meant to be passed around."""
    return {
        "system": platform.system(),
        "release": platform.release(),
        "architecture": platform.machine(),
        "cores": os.cpu_count(),
    }
