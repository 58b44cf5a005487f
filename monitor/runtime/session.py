"""One run: feeds the engine, and keeps what goes in and what comes out."""

import platform
from datetime import datetime
from functools import cache
from importlib.metadata import version

from drivers.host import describe_machine
from monitor.engine import Engine
from monitor.model.config import Config
from monitor.model.config_file import runs_folder
from monitor.model.facts import ANALYSIS, Fact
from monitor.model.inputs import Input, Reload, Start
from monitor.model.taps import READING, Block
from monitor.report.result import Result, store_result
from monitor.store.audio import AudioWriter, Recording
from monitor.store.clips import ClipBuffer
from monitor.store.folders import new_run_id
from monitor.store.format import Ending, Header, Origin
from monitor.store.journal import Backlog, Journal

# A run's folder and journal, from its header to its stored result.

PINNED_PACKAGES = ("setwatch", "numpy", "numba", "soundfile")


class NewRun:
    def __init__(
        self, config: Config, rate: int, origin: Origin, analysis: dict[str, int] = ANALYSIS
    ) -> None:
        self.id = new_run_id()
        self.config = config
        self.folder = runs_folder(config) / self.id
        self.backlog = Backlog()
        self.file_hashes: dict[str, str] = {}
        header = Header(
            run_id=self.id,
            created_at=datetime.now().astimezone().isoformat(timespec="seconds"),
            sample_rate=rate,
            origin=origin,
            config=config.public(),
            analysis=analysis,
            software=_software(),
            machine=describe_machine(),
            reading_fields=[(name, READING[name].str) for name in READING.names or ()],
        )
        self.journal = Journal(self.folder, header, self.backlog)

    def end(self, recording: Recording | None, failure: str | None = None) -> Result:
        self.close(recording, failure)
        return store_result(self.folder)

    def close(self, recording: Recording | None, failure: str | None = None) -> None:
        """Raises StorageError, after which it can be called again."""
        self.journal.commit()
        hashes = {"inputs": self.backlog.input_hash.hexdigest()}
        if recording and recording.size:
            hashes["recording"] = recording.hash.hexdigest()
        self.journal.commit(Ending(hashes, failure, self.file_hashes))
        self.journal.close()


@cache
def _software() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in PINNED_PACKAGES}


# One run: feeds the engine, and keeps what goes in and what comes out.


class Session:
    """Never touches the disk: its owner calls `run.journal.commit` and `keeper.write`."""

    def __init__(self, config: Config, rate: int, origin: Origin, *, record: bool) -> None:
        self.run = NewRun(config, rate, origin)
        self.engine = Engine(config, rate)
        self.audio_writer = AudioWriter(
            self.run.folder, config.storage, rate, record, self.run.backlog
        )
        self._clip_buffer = ClipBuffer(config, self.engine.layout)
        self._wants_clips = config.storage.max_clips_gb > 0

    def feed(self, block: Block) -> list[Fact]:
        self.audio_writer.add_block(block)
        if self._wants_clips:
            self._clip_buffer.hear(self.engine.frame, block)
        return self._keep(self.engine.feed(block))

    def apply(self, event: Input) -> list[Fact]:
        if isinstance(event, Reload):
            self._clip_buffer.configure(event.config)
        self.run.backlog.add_input(self.engine.frame, event)
        # What a run starts with was an incident of the run before, and has its clip there.
        return self._keep(self.engine.apply(event), news=not isinstance(event, Start))

    def finish(self) -> list[Fact]:
        return self._keep(self.engine.finish(), last=True)

    def _keep(self, facts: list[Fact], *, news: bool = True, last: bool = False) -> list[Fact]:
        backlog = self.run.backlog
        # Before the facts, so that no commit holds a fact from beyond the run's known end.
        backlog.frames, backlog.duration_s = self.engine.frame, self.engine.now
        for readings in self.engine.take_readings():
            backlog.add_readings(readings)
        if facts:
            backlog.add_facts(facts)
            self._clip_buffer.mark(facts if news else ())
        for cut in self._clip_buffer.cuts(self.engine.frame, last=last):
            self.audio_writer.add_cut(cut)
        return facts
