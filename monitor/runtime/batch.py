"""Scores the recordings of a manifest, skipping those that are done."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import auto
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec
from blake3 import blake3
from msgspec.structs import replace

from monitor.experiment.manifest import ManifestEntry, read_manifest
from monitor.experiment.pairing import Attempt, describe, pairable, read_attempts, successors
from monitor.model.config import MIN_RATE, Config, Labels, LibraryConfig
from monitor.model.config_file import load_config, runs_folder, with_labels, with_tracks
from monitor.model.errors import InputError, RunError
from monitor.model.event_json import read_events
from monitor.model.events import Track
from monitor.model.facts import ANALYSIS
from monitor.model.progress import OnProgress
from monitor.model.schema import Choice, Record
from monitor.report.result import load_result
from monitor.runtime.lookups import open_catalogue
from monitor.store.folders import check_runs_folder, list_runs
from monitor.store.format import Mode, Origin, PinnedFile, Stamp
from monitor.store.source_files import hash_of, stamp_of
from monitor.store.writer import RunWriter
from monitor.tracks.catalogue import Catalogue
from monitor.tracks.pool import pool_builder
from monitor.workers import Crash, Workers

# What a batch's run was made from, so that the next batch can tell whether it still stands.

RECEIPT = "batch.json"


class Receipt(Record, frozen=True):
    recipe: str
    """A hash of the settings, the labels and the versions."""
    hashes: dict[str, str]
    stamps: dict[str, Stamp]
    """A file with the same stamp need not be hashed again."""
    tracks: tuple[Track, ...] = ()
    answers: str = ""
    """A hash of what the look-ups of `tracks` gave, whichever files and folders they read."""
    format: int = 1


def answers_to(tracks: Sequence[Track], catalogue: Catalogue, base: Path) -> str:
    answers = [catalogue.look_up(track, base) for track in tracks]
    # A miss's reason may name a folder, and moving the files changes no result.
    found = [answer if isinstance(answer, Track) else None for answer in answers]
    return blake3(msgspec.json.encode(found)).hexdigest()


def stamps_of(files: Mapping[str, Path]) -> dict[str, Stamp]:
    return {role: stamp_of(path) for role, path in files.items()}


def read_receipt(folder: Path) -> Receipt | None:
    try:
        return msgspec.json.decode((folder / RECEIPT).read_bytes(), type=Receipt)
    except (OSError, msgspec.DecodeError):
        return None


def write_receipt(folder: Path, receipt: Receipt) -> None:
    with contextlib.suppress(OSError):  # without it, the work is only done again
        (folder / RECEIPT).write_bytes(msgspec.json.encode(receipt))


def still_stands(folder: Path, receipt: Receipt, files: Mapping[str, Path]) -> bool:
    """Whether the files hold what they held. Those that were only touched are stamped anew."""
    try:
        stamps = stamps_of(files)
        same = stamps.keys() == receipt.stamps.keys() and all(
            stamp == receipt.stamps[role] or hash_of(files[role]) == receipt.hashes[role]
            for role, stamp in stamps.items()
        )
    except OSError:
        return False
    if same and stamps != receipt.stamps:
        write_receipt(folder, replace(receipt, stamps=stamps))
    return same


# One recording of a batch, and the work that a worker does on it.


class JobStatus(Choice):
    SCORED = auto()
    SKIPPED = auto()
    FAILED = auto()
    INTERRUPTED = auto()


class Outcome(Record, frozen=True):
    number: int
    """The entry's place in the manifest, from 1."""
    audio: str
    labels: Labels
    status: JobStatus
    run_id: str | None = None
    failure: str | None = None
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Job:
    number: int
    entry: ManifestEntry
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

    def outcome(self, status: JobStatus, **fields: Any) -> Outcome:
        audio = str(next(iter(self.entry.audio.values())))
        return Outcome(self.number, audio, self.config.labels, status, **fields)


def score(job: Job) -> Outcome:
    from monitor.outputs.log import diverted_warnings

    warnings: list[str] = []
    try:
        # A worker's log line would not say which recording it is about.
        with diverted_warnings(warnings.append):
            run_id = _replay(job)
    except Exception as error:  # whatever this recording does, the others go on
        return job.outcome(JobStatus.FAILED, failure=_cause(error), warnings=tuple(warnings))
    return job.outcome(JobStatus.SCORED, run_id=run_id, warnings=tuple(warnings))


def _replay(job: Job) -> str:
    entry, files = job.entry, job.files
    stamps = stamps_of(files)  # first, so that a file which changes meanwhile is not trusted
    hashes = {role: hash_of(files[role]) for role in files.keys() - entry.files.keys()}
    events = read_events(entry.events, ()) if entry.events else ()
    tracks = tuple(event for event in events if isinstance(event, Track))
    answers = answers_to(tracks, open_catalogue(job.config), job.base)
    from monitor.runtime.replay import replay_files  # numba: only the workers pay for it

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


# The batch.


class Batch:
    def __init__(
        self, path: Path, runs: Path | None = None, on_analysis: OnProgress | None = None
    ) -> None:
        manifest = read_manifest(path)
        if not manifest.entries:
            raise InputError(f"{path}: lists nothing; add a [[recording]] with its `audio`")
        configs = {file: _config(file) for file in {entry.config for entry in manifest.entries}}
        self.runs = (runs or manifest.runs or _agreed_folder(path, configs)).resolve()
        self._version = version("setwatch")
        self._on_analysis = on_analysis
        self._pools: dict[LibraryConfig, str | InputError] = {}
        self.jobs = [
            self._job(number, entry, configs[entry.config])
            for number, entry in enumerate(manifest.entries, 1)
        ]
        self._catalogues: dict[LibraryConfig, Catalogue] = {}
        _refuse_equal_labels(path, self.jobs)
        check_runs_folder(self.runs)
        self._attempts, _ = read_attempts(self.runs)

    def run(self, pool: Workers, *, force: bool = False) -> Iterator[Outcome]:
        """The outcomes, as they come."""
        standing = {} if force else self._standing()
        waiting = []
        for job in self.jobs:
            candidates = standing.get(job.recipe, [])
            if job.fault:
                yield self._kept(job, job.outcome(JobStatus.FAILED, failure=job.fault))
            elif done := self._done(job, candidates):
                yield job.outcome(JobStatus.SKIPPED, run_id=done.name)
            else:
                waiting.append(job)
        # The longest first, so that no core is left alone with a long one at the end.
        waiting.sort(key=lambda job: -job.size)
        for job, outcome in pool.map(score, waiting):
            if isinstance(outcome, Crash):
                outcome = job.outcome(JobStatus.FAILED, failure=outcome.cause)
            yield self._kept(job, outcome) if outcome.failure else outcome

    def _job(self, number: int, entry: ManifestEntry, loaded: Config | InputError) -> Job:
        fault = str(loaded) if isinstance(loaded, InputError) else None
        config = with_labels(loaded if isinstance(loaded, Config) else Config(), entry.labels)
        config = with_tracks(config, entry.tracks)
        config = replace(config, storage=replace(config.storage, dir=None))
        if isinstance(pool := self._pool_hash(config), InputError):
            fault, pool = str(pool), ""
        # With no labels to tell entries apart, their paths do.
        paths = [] if pairable(config.labels) else sorted(map(str, entry.files.values()))
        recipe = msgspec.json.encode([config.public(), entry.fader, paths, pool, self._version])
        config = replace(config, storage=replace(config.storage, dir=str(self.runs)))
        return Job(number, entry, config, blake3(recipe).hexdigest(), fault)

    def _pool_hash(self, config: Config) -> str | InputError:
        """Analyses new tracks once, where each worker would otherwise analyse them all."""
        library = config.library
        if library.tracks and library not in self._pools:
            try:
                self._pools[library] = pool_builder(config).finish(self._on_analysis).hash
            except InputError as error:
                self._pools[library] = error
        return self._pools.get(library, "")

    def _standing(self) -> dict[str, list[tuple[Path, Receipt]]]:
        """The runs that a comparison would use, by their recipe, newest first."""
        replaced = successors(self._attempts)
        standing = defaultdict(list)
        for attempt in reversed(self._attempts):
            current = attempt.folder not in replaced and attempt.result.run.analysis == ANALYSIS
            if current and attempt.finished and (receipt := read_receipt(attempt.folder)):
                standing[receipt.recipe].append((attempt.folder, receipt))
        return standing

    def _done(self, job: Job, candidates: list[tuple[Path, Receipt]]) -> Path | None:
        for run, receipt in candidates:
            with contextlib.suppress(InputError):  # a library has gone, as scoring will say
                if still_stands(run, receipt, job.files) and receipt.answers == answers_to(
                    receipt.tracks, self._catalogue(job.config), job.base
                ):
                    return run
        return None

    def _catalogue(self, config: Config) -> Catalogue:
        if config.library not in self._catalogues:
            self._catalogues[config.library] = open_catalogue(config)
        return self._catalogues[config.library]

    def _kept(self, job: Job, outcome: Outcome) -> Outcome:
        """Every failure is a stored run, so that a comparison counts it against its system."""
        paths = frozenset(map(str, job.entry.audio.values()))
        labels = job.config.labels
        own = [
            attempt.result
            for attempt in self._refreshed()
            if attempt.labels == labels and (pairable(labels) or attempt.audio_paths == paths)
        ]
        if own and own[-1].run.failure == outcome.failure:
            return replace(outcome, run_id=own[-1].run_id)
        files = tuple(PinnedFile(role, str(path), "") for role, path in job.entry.files.items())
        run = RunWriter(
            job.config, job.config.audio.sample_rate or MIN_RATE, Origin(Mode.REPLAY, files)
        )
        try:
            run.end(outcome.failure)
        except RunError as error:
            return replace(outcome, warnings=(*outcome.warnings, str(error)))
        return replace(outcome, run_id=run.id)

    def _refreshed(self) -> list[Attempt]:
        """The runs that have ended, with those that the workers have added."""
        known = {
            each.folder: each for each in self._attempts if each.finished or each.result.run.failure
        }
        self._attempts = []
        for folder in list_runs(self.runs):
            with contextlib.suppress(InputError):
                self._attempts.append(known.get(folder) or Attempt(folder, load_result(folder)))
        return self._attempts


def _config(path: Path | None) -> Config | InputError:
    try:
        return load_config(path)
    except InputError as error:
        return error


def _agreed_folder(manifest: Path, configs: dict[Path | None, Config | InputError]) -> Path:
    named = {c.storage.dir for c in configs.values() if isinstance(c, Config) and c.storage.dir}
    if len(named) > 1:
        raise InputError(
            f"{manifest}: its configs keep their runs in {len(named)} folders; "
            'name one at the top of the manifest, as in runs = "runs"'
        )
    faults = [fault for fault in configs.values() if isinstance(fault, InputError)]
    if len(faults) == len(configs):
        raise faults[0]
    return Path(named.pop()) if named else runs_folder(Config())


def _refuse_equal_labels(manifest: Path, jobs: list[Job]) -> None:
    seen = set()
    for labels in filter(pairable, (job.config.labels for job in jobs)):
        if labels in seen:
            raise InputError(
                f"{manifest}: two recordings are labelled {describe(labels)!r}, so one would "
                "replace the other; give each its own scenario or seed"
            )
        seen.add(labels)
