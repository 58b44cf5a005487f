"""One recording of a batch, and the work that a worker does on it."""

import contextlib
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from enum import auto
from pathlib import Path
from typing import Any, NoReturn

from monitor.config import Config
from monitor.config.load import runs_folder
from monitor.config.runs import Labels
from monitor.event_json import read_events
from monitor.events import Track
from monitor.experiment.manifest import Entry
from monitor.schema import Choice, Record
from monitor.wiring.references import open_catalogue
from monitor.wiring.replay.pins import hash_of
from monitor.wiring.replay.receipts import Receipt, answers_to, stamps_of, write_receipt

_warnings: ContextVar[list[str]] = ContextVar("warnings")


class State(Choice):
    SCORED = auto()
    SKIPPED = auto()
    FAILED = auto()
    INTERRUPTED = auto()


class Outcome(Record, frozen=True):
    number: int
    """The entry's place in the manifest, from 1."""
    audio: str
    labels: Labels
    status: State
    run_id: str | None = None
    failure: str | None = None
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Job:
    number: int
    entry: Entry
    config: Config
    recipe: str
    fault: str | None
    """Why the entry's config could not be read."""

    @property
    def files(self) -> dict[str, Path]:
        """The files that the entry and its config name."""
        named = [port.mapping for port in self.config.midi] + list(self.config.library.paths)
        paths = [Path(name) for name in named if name and not Path(name).is_dir()]
        return self.entry.files | {f"reference{n}": path for n, path in enumerate(paths, 1)}

    @property
    def base(self) -> Path:
        """What the events' relative paths follow."""
        return self.entry.events.parent if self.entry.events else Path()

    @property
    def size(self) -> int:
        with contextlib.suppress(OSError):
            return sum(path.stat().st_size for path in self.entry.audio.values())
        return 0

    def outcome(self, status: State, **fields: Any) -> Outcome:
        audio = str(next(iter(self.entry.audio.values())))
        return Outcome(self.number, audio, self.config.labels, status, **fields)


def score(job: Job) -> Outcome:
    import structlog

    warnings: list[str] = []
    _warnings.set(warnings)
    structlog.configure(processors=[_keep_warning])
    try:
        run_id = _replay(job)
    except Exception as error:  # whatever this recording does, the others go on
        return job.outcome(State.FAILED, failure=_cause(error), warnings=tuple(warnings))
    return job.outcome(State.SCORED, run_id=run_id, warnings=tuple(warnings))


def _replay(job: Job) -> str:
    entry, files = job.entry, job.files
    stamps = stamps_of(files)  # first, so that a file which changes meanwhile is not trusted
    hashes = {role: hash_of(files[role]) for role in files.keys() - entry.files.keys()}
    events = read_events(entry.events, ()) if entry.events else ()
    tracks = tuple(event for event in events if isinstance(event, Track))
    answers = answers_to(tracks, open_catalogue(job.config), job.base)
    from monitor.wiring.replay.files import replay_files  # numba: only the workers pay for it

    audio = entry.audio.get("audio", entry.audio)
    result = replay_files(audio, job.config, entry.events, fader=entry.fader)
    hashes |= {file.role: file.blake3 for file in result.run.origin.files}
    receipt = Receipt(job.recipe, hashes, stamps, tracks, answers)
    write_receipt(runs_folder(job.config) / result.run_id, receipt)
    return result.run_id


def _cause(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error) or type(error).__name__


def _keep_warning(_: object, level: str, line: Mapping[str, Any]) -> NoReturn:
    """A worker's log line would not say which recording it is about."""
    from structlog import DropEvent

    if level in ("warning", "error"):
        details = ", ".join(f"{key}: {value}" for key, value in line.items() if key != "event")
        _warnings.get([]).append(f"{line['event']} ({details})" if details else line["event"])
    raise DropEvent
