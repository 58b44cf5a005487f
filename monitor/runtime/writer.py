"""The threads that take a live run to the disk, so that the loop never waits for it."""

import threading
import time
from collections.abc import Callable
from functools import partial

import structlog

from monitor.runtime.session import Session
from monitor.store.journal import StorageError

log = structlog.get_logger()

WRITE_EVERY_S = 1.0
RETRY_EVERY_S = 0.5
STALL_S = 2.0
AUDIO_PATIENCE_S = 60


class JournalWriter:
    def __init__(self, session: Session) -> None:
        self.errors = 0
        self.stored = False
        self._run = session.run
        self._audio_writer = session.audio_writer
        self._error: str | None = None
        self._busy_since: float | None = None
        self._failure: str | None = None
        self._abandoned = False
        self._audio_due = 0.0
        self._wanted = threading.Event()
        self._ending = threading.Event()
        self._committed = threading.Condition()
        self._audio = threading.Thread(target=self._keep_audio, name="audio", daemon=True)
        self._journal = threading.Thread(target=self._keep_journal, name="journal", daemon=True)
        self._audio.start()
        self._journal.start()

    @property
    def trouble(self) -> str | None:
        busy_since = self._busy_since
        if not self._journal.is_alive() and not self.stored:
            return "the journal's writer has stopped; restart setwatch"
        if self._error is None and busy_since and time.monotonic() - busy_since > STALL_S:
            return f"the disk under {self._run.folder} has stalled"
        if not self._audio.is_alive() and not self._ending.is_set():
            return "the audio's writer has stopped; restart setwatch"
        return self._error

    def hurry(self) -> Callable[[float], bool]:
        """Commit now. The function returned waits for the facts so far, at most so many seconds."""
        self._wanted.set()
        return partial(self._await_commit, self._run.backlog.facts)

    def end(self, failure: str | None = None) -> None:
        self._failure = failure
        self._audio_due = time.monotonic() + AUDIO_PATIENCE_S
        self._ending.set()
        self._wanted.set()

    def abandon(self) -> None:
        """Stop trying, and so let go of what waits for the disk."""
        self._abandoned = True
        log.error("the disk has been away too long to store this run", run_id=self._run.id)

    def join(self, deadline: float) -> None:
        """For the daemon's exit, which waits for the journal but not for room for audio."""
        self._audio_due = 0.0
        self._journal.join(deadline - time.monotonic())

    def _await_commit(self, facts: int, timeout_s: float) -> bool:
        with self._committed:
            on_disk = self._committed.wait_for(
                lambda: self._run.journal.durable_facts >= facts, timeout_s
            )
        return on_disk and not self._run.backlog.lost["facts"]

    def _keep_audio(self) -> None:
        while not self._ending.wait(WRITE_EVERY_S):
            if self._run.journal.created:
                self._audio_writer.write()

    def _keep_journal(self) -> None:
        # The first facts come at once, and a run is not worth a folder without them.
        while not self._ending.is_set():
            self._wanted.wait(WRITE_EVERY_S)
            self._wanted.clear()
            self._persist(self._run.journal.commit)
        self._persist(self._run.journal.commit)
        self._audio.join()
        if self._abandoned:
            self._run.journal.close()
            return
        self._keep_last_audio()
        # The result is left to its first reader: a day's would take seconds from the loop.
        self._persist(partial(self._run.close, self._audio_writer.recording, self._failure))
        if not self._abandoned:
            self.stored = True
            log.info("run stored", run_id=self._run.id, folder=str(self._run.folder))

    def _keep_last_audio(self) -> None:
        audio_writer = self._audio_writer
        audio_writer.write()
        while (
            audio_writer.waiting_frames or audio_writer.has_cuts
        ) and time.monotonic() < self._audio_due:
            time.sleep(RETRY_EVERY_S)
            audio_writer.write()
        if audio_writer.trouble or audio_writer.dropped_clips:
            lost = {"cause": audio_writer.trouble, "dropped_clips": audio_writer.dropped_clips}
            log.warning("some of the run's audio is not kept", **lost)

    def _persist(self, write: Callable[[], object]) -> None:
        while not self._abandoned:
            self._busy_since = time.monotonic()
            try:
                write()
                break
            except StorageError as error:
                self._error = str(error)
                self.errors += 1
                time.sleep(RETRY_EVERY_S)
        self._error = self._busy_since = None
        with self._committed:
            self._committed.notify_all()
