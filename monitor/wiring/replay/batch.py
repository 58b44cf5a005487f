"""Scores the recordings of a manifest, skipping those that are done."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path

import msgspec
from blake3 import blake3
from msgspec.structs import replace

from monitor.config import Config
from monitor.config.audio import MIN_RATE
from monitor.config.load import load_config, runs_folder, with_labels
from monitor.errors import InputError, RunError
from monitor.evaluate.cache import load_result
from monitor.experiment.attempts import Attempt, describe, pairable, read_attempts, successors
from monitor.experiment.manifest import Entry, read_manifest
from monitor.experiment.pool import Crash, Pool
from monitor.facts import ANALYSIS
from monitor.library.catalogue import Catalogue
from monitor.store.folders import check_runs_folder, list_runs
from monitor.store.format import Mode, Origin, PinnedFile
from monitor.wiring.new_run import NewRun
from monitor.wiring.references import open_catalogue
from monitor.wiring.replay.batch_job import Job, Outcome, State, score
from monitor.wiring.replay.receipts import Receipt, answers_to, read_receipt, still_stands


class Batch:
    def __init__(self, path: Path, runs: Path | None = None) -> None:
        manifest = read_manifest(path)
        if not manifest.entries:
            raise InputError(f"{path}: lists nothing; add a [[recording]] with its `audio`")
        configs = {file: _config(file) for file in {entry.config for entry in manifest.entries}}
        self.runs = (runs or manifest.runs or _agreed_folder(path, configs)).resolve()
        self._version = version("setwatch")
        self.jobs = [
            self._job(number, entry, configs[entry.config])
            for number, entry in enumerate(manifest.entries, 1)
        ]
        self._catalogues: dict[tuple[str, ...], Catalogue] = {}
        _refuse_twins(path, self.jobs)
        check_runs_folder(self.runs)
        self._attempts, _ = read_attempts(self.runs)

    def run(self, pool: Pool, *, force: bool = False) -> Iterator[Outcome]:
        """The outcomes, as they come."""
        standing = {} if force else self._standing()
        waiting = []
        for job in self.jobs:
            candidates = standing.get(job.recipe, [])
            if job.fault:
                yield self._kept(job, job.outcome(State.FAILED, failure=job.fault))
            elif done := self._done(job, candidates):
                yield job.outcome(State.SKIPPED, run_id=done.name)
            else:
                waiting.append(job)
        # The longest first, so that no core is left alone with a long one at the end.
        waiting.sort(key=lambda job: -job.size)
        for job, outcome in pool.map(score, waiting):
            if isinstance(outcome, Crash):
                outcome = job.outcome(State.FAILED, failure=outcome.cause)
            yield self._kept(job, outcome) if outcome.failure else outcome

    def _job(self, number: int, entry: Entry, loaded: Config | InputError) -> Job:
        fault = str(loaded) if isinstance(loaded, InputError) else None
        config = with_labels(loaded if isinstance(loaded, Config) else Config(), entry.labels)
        config = replace(config, storage=replace(config.storage, dir=None))
        # With no labels to tell entries apart, their paths do.
        paths = [] if pairable(config.labels) else sorted(map(str, entry.files.values()))
        recipe = msgspec.json.encode([config.public(), entry.fader, paths, self._version])
        config = replace(config, storage=replace(config.storage, dir=str(self.runs)))
        return Job(number, entry, config, blake3(recipe).hexdigest(), fault)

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
        paths = tuple(config.library.paths)
        if paths not in self._catalogues:
            self._catalogues[paths] = open_catalogue(config)
        return self._catalogues[paths]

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
        run = NewRun(
            job.config, job.config.audio.sample_rate or MIN_RATE, Origin(Mode.REPLAY, files)
        )
        try:
            run.end(None, outcome.failure)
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


def _refuse_twins(manifest: Path, jobs: list[Job]) -> None:
    seen = set()
    for labels in filter(pairable, (job.config.labels for job in jobs)):
        if labels in seen:
            raise InputError(
                f"{manifest}: two recordings are labelled {describe(labels)!r}, so one would "
                "replace the other; give each its own scenario or seed"
            )
        seen.add(labels)
