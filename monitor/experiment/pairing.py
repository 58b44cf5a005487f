"""Pairs two systems' runs, accounts for those left out, and checks that they were scored alike."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import auto
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from monitor.model.config import Labels
from monitor.model.errors import InputError
from monitor.model.metric import Evidence, Metric
from monitor.model.schema import Choice, Record
from monitor.model.words import printable
from monitor.report.measures import MEASURES
from monitor.report.result import Result, load_result
from monitor.store.folders import list_runs
from monitor.store.format import INTERRUPTED
from monitor.store.run import Run, RunStatus
from monitor.store.source_files import EVENTS

# The runs of a folder as attempts at an experiment: a later attempt replaces an earlier one.


@dataclass(frozen=True)
class Attempt:
    folder: Path
    result: Result

    @property
    def labels(self) -> Labels:
        return self.result.run.labels

    @property
    def finished(self) -> bool:
        return self.result.run.status is RunStatus.FINISHED

    @property
    def given_up(self) -> bool:
        """A scoring that did not finish through no fault of the system."""
        run = self.result.run
        return not self.finished and (run.failure == INTERRUPTED or bool(run.origin.source_run))

    @property
    def audio_paths(self) -> frozenset[str]:
        return frozenset(f.path for f in self.result.run.origin.files if f.role != EVENTS)

    @property
    def audio_id(self) -> str:
        """The same for every run that scored the same audio."""
        run = self.result.run
        hashes = [file.blake3 for file in run.origin.files if file.role != EVENTS]
        if hashes and all(hashes):
            return "+".join(hashes)
        return run.origin.source_run or self.result.run_id

    def number(self, name: str) -> float | None:
        """What stands for a metric. A count over nothing that was watched is unknown, not zero."""
        metric = self.result.metrics[name]
        return MEASURES[name].headline(metric) if any(metric.eligible.values()) else None


def pairable(labels: Labels) -> bool:
    return labels.system is not None and (labels.scenario, labels.seed) != (None, None)


def read_attempts(runs: Path) -> tuple[list[Attempt], dict[str, str]]:
    """The runs, oldest first, and the cause for each that cannot be read."""
    attempts, unreadable = [], {}
    for folder in list_runs(runs):
        try:
            attempts.append(Attempt(folder, load_result(folder)))
        except InputError as error:
            unreadable[folder.name] = str(error)
    return attempts, unreadable


def successors(attempts: Iterable[Attempt]) -> dict[Path, Attempt]:
    """For each folder whose run was replaced, the run that replaced it.

    That is a later run with the same labels, or one of the same system, scenario, seed and audio,
    whose other labels were corrected. A scoring that was given up yields to any other.
    """
    latest: dict[Hashable, Attempt] = {}
    replaced = {}
    newest_first = list(attempts)[::-1]
    for attempt in sorted(newest_first, key=lambda each: each.given_up):
        labels = attempt.labels
        if not pairable(labels):
            continue
        slot = (labels.system, labels.scenario, labels.seed)
        by_content, by_path = (slot, attempt.audio_id), (slot, attempt.audio_paths)
        later = latest.get(labels) or (latest.get(by_content) if attempt.finished else None)
        # A run that failed may have had no audio to hash, so its path has to do.
        same_path = latest.get(by_path) if attempt.audio_paths else None
        if same_path and not (attempt.finished and same_path.finished):
            later = later or same_path
        if later:
            replaced[attempt.folder] = later
        for mark in (labels, by_content, by_path):
            latest.setdefault(mark, later or attempt)
    return replaced


def describe(labels: Labels) -> str:
    """A run's place in an experiment, such as `new, blends, seed 3`."""
    seed = None if labels.seed is None else f"seed {labels.seed}"
    return ", ".join(filter(None, (labels.system, labels.scenario, seed)))


# Pairs, and the runs that are left out.

NO_LABEL = "not labelled"
CONDITIONS = {"track_pool": "track pools", "starting_conditions": "starting conditions"}


class Reason(Choice):
    FAILED = auto()
    KILLED = auto()
    RUNNING = auto()
    UNREADABLE = auto()
    UNPAIRED = auto()
    REPEATED = auto()
    SUPERSEDED = auto()
    UNLABELLED = auto()


class LeftOut(Record, frozen=True):
    run_id: str
    reason: Reason
    detail: str
    labels: Labels = Labels()


class Pair(NamedTuple):
    a: Attempt
    b: Attempt

    @property
    def name(self) -> str:
        return describe(Labels(scenario=self.a.labels.scenario, seed=self.a.labels.seed))


@dataclass(frozen=True)
class Pairing:
    systems: tuple[str, str]
    filters: Mapping[str, Any]
    pairs: list[Pair]
    left_out: list[LeftOut]
    runs: dict[str, int]
    """Per system: its runs that pass the filters and were not superseded."""
    filtered_out: int


def pair_runs(runs: Path, systems: tuple[str, str], filters: Mapping[str, Any]) -> Pairing:
    """Raises InputError where the labels say that the runs are not one experiment."""
    attempts, unreadable = read_attempts(runs)
    _check_systems(runs, systems, attempts)
    replaced = successors(attempts)
    ours = [each for each in attempts if each.labels.system in (*systems, None)]
    chosen = [each for each in ours if _passes(each, filters)]
    for system in systems:
        if not any(each.labels.system == system for each in chosen):
            raise InputError(printable(f"no run of `{system}` passes the filters"))

    left_out = [LeftOut(name, Reason.UNREADABLE, cause) for name, cause in unreadable.items()]
    current = []
    for attempt in chosen:
        if not pairable(attempt.labels):
            lacks = "scenario or seed" if attempt.labels.system else "system"
            status = attempt.result.run.status
            left_out.append(_left(attempt, Reason.UNLABELLED, f"{status}, but names no {lacks}"))
        elif later := replaced.get(attempt.folder):
            detail = f"{attempt.result.run.status}; replaced by {later.result.run_id}"
            left_out.append(_left(attempt, Reason.SUPERSEDED, detail))
        else:
            current.append(attempt)
    _check_split(current)
    pairs = _without_repeats(_pairs(current, systems, left_out), left_out)
    return Pairing(
        systems,
        filters,
        pairs,
        sorted(left_out, key=lambda each: list(Reason).index(each.reason)),
        {system: sum(each.labels.system == system for each in current) for system in systems},
        sum(each.labels.system is not None for each in ours if not _passes(each, filters)),
    )


def _passes(attempt: Attempt, filters: Mapping[str, Any]) -> bool:
    labels = attempt.labels
    return all(
        getattr(labels, k) == value or not _knows(attempt, k) for k, value in filters.items()
    )


def _knows(attempt: Attempt, key: str) -> bool:
    """A run that failed on its config never got the labels in it."""
    return attempt.finished or getattr(attempt.labels, key) is not None


def _pairs(current: list[Attempt], systems: tuple[str, str], left_out: list[LeftOut]) -> list[Pair]:
    slots: dict[tuple[str, bool, int], list[Attempt]] = defaultdict(list)
    for attempt in current:
        labels = attempt.labels
        slots[labels.scenario or "", labels.seed is None, labels.seed or 0].append(attempt)
    pairs = []
    for _, attempts in sorted(slots.items()):
        _check_conditions(attempts)
        finished = {each.labels.system: each for each in attempts if each.finished}
        if len(finished) == 2:
            pairs.append(Pair(*(finished[system] for system in systems)))
            continue
        for attempt in attempts:
            run = attempt.result.run
            if attempt.finished:
                lack = "did not finish" if len(attempts) == 2 else "has no run of"
                detail = f"the other system {lack} this scenario and seed"
                left_out.append(_left(attempt, Reason.UNPAIRED, detail))
            else:
                detail = run.failure or f"{run.duration_s:.1f} s were scored"
                left_out.append(_left(attempt, Reason(run.status.value), detail))
    return pairs


def _without_repeats(pairs: list[Pair], left_out: list[LeftOut]) -> list[Pair]:
    """Systems that ignore their seed play one set many times, which is one piece of evidence."""
    firsts: dict[tuple[object, ...], Pair] = {}
    for pair in pairs:
        inputs = tuple((each.audio_id, each.result.run.hashes.get("inputs")) for each in pair)
        first = firsts.setdefault(inputs, pair)
        if first is not pair:
            detail = f"both systems have the same audio and events as in {first.name}"
            left_out += [_left(each, Reason.REPEATED, detail) for each in pair]
    return list(firsts.values())


def _left(attempt: Attempt, reason: Reason, detail: str) -> LeftOut:
    return LeftOut(attempt.result.run_id, reason, detail, attempt.labels)


def _check_systems(runs: Path, systems: tuple[str, str], attempts: list[Attempt]) -> None:
    if systems[0] == systems[1]:
        raise InputError("give two different systems")
    known = sorted({each.labels.system for each in attempts if each.labels.system})
    for system in systems:
        if system not in known:
            advice = "give the folder with --runs, or the config with -c"
            advice = f"the systems there are {', '.join(known)}" if known else advice
            raise InputError(printable(f"no run in {runs} is of the system `{system}`; {advice}"))


def _check_split(current: list[Attempt]) -> None:
    if clash := _clash(current, "split"):
        raise InputError(
            f"tuning and held-out runs may not be mixed, and the splits differ: {clash}. "
            "Choose one with --split"
        )


def _check_conditions(attempts: list[Attempt]) -> None:
    for key, name in CONDITIONS.items():
        if clash := _clash(attempts, key):
            option = key.replace("_", "-")
            raise InputError(
                f"the {name} differ: {key} is {clash}. Correct the labels, or use --{option}"
            )


def _clash(attempts: list[Attempt], key: str) -> str | None:
    known = (each for each in attempts if _knows(each, key))
    examples = {getattr(each.labels, key) or NO_LABEL: each for each in known}
    if len(examples) < 2:
        return None
    return printable(" but ".join(f"{value} in {cite(each)}" for value, each in examples.items()))


def cite(attempt: Attempt) -> str:
    return f"{attempt.result.run_id} ({describe(attempt.labels)})"


# Whether paired runs were scored in the same way, and if not, what differs.

ABSENT = "not set"

Settings = Mapping[str, Any]


def run_differences(pairs: Sequence[Pair]) -> list[str]:
    """What rules out comparing any metric."""
    runs = [attempt for pair in pairs for attempt in pair]
    configs = {}
    for attempt in runs:
        with Run(attempt.folder) as run:
            configs[attempt.folder] = run.config
    # Two metrics list these gates, but an estimated tempo also enters others, such as bass overlap.
    estimates = [msgspec.structs.asdict(configs[each.folder].estimate) for each in runs]
    found = [
        *_differing("analysis versions", "", runs, [each.result.run.analysis for each in runs]),
        *_differing("thresholds", "estimate.", runs, estimates),
    ]
    for pair in pairs:
        owners = [{"initial": configs[each.folder].ownership.initial} for each in pair]
        pools = [{"pool": each.result.run.hashes.get("pool", "")[:12] or ABSENT} for each in pair]
        if differing := [
            *_differing("starting conditions", "ownership.", pair, owners),
            *_differing("tracks or their given grids", "the hash of the ", pair, pools),
        ]:
            return found + differing
    return found


def metric_differences(name: str, pairs: Sequence[Pair]) -> list[str]:
    """Rules must hold over all the runs. Evidence may vary by scenario, but not within a pair."""
    runs = [attempt for pair in pairs for attempt in pair]
    metrics = [attempt.result.metrics[name] for attempt in runs]
    definitions = [{"version": each.version, "units": each.units} for each in metrics]
    rules = [{**each.thresholds, "estimate": None} for each in metrics]  # left to run_differences
    found = [
        *_differing("definitions", f"{name}'s ", runs, definitions),
        *_differing("thresholds", f"{name}'s ", runs, rules),
    ]
    for pair in pairs:
        if differing := list(
            _differing("kinds of evidence", f"{name}'s ", pair, _basis(name, pair))
        ):
            return found + differing
    return found


def _basis(name: str, pair: Pair) -> list[Settings]:
    """What each run's number rests on. A run with no number rests on nothing, and is missing."""
    metrics = [attempt.result.metrics[name] for attempt in pair]
    if any(attempt.number(name) is None for attempt in pair):
        return []
    bases: list[dict[str, Any]] = [{}, {}]
    incidental = any(_mixed_by_chance(name, metric) for metric in metrics)
    models = [set((metric.value or {}).get("key_models", ())) for metric in metrics]
    for basis, metric, own_models in zip(bases, metrics, models, strict=True):
        value = metric.value or {}
        # Clipping ahead of a limiter and behind it are different things.
        basis |= {key: value[key] for key in ("limiter", "sum_of_decks") if key in value}
        if not incidental:
            basis["evidence"] = metric.evidence.value
        if not set.intersection(*models) and metrics[0].evidence is metrics[1].evidence:
            basis["key_models"] = sorted(own_models)
    return list(bases)


def _mixed_by_chance(name: str, metric: Metric) -> bool:
    """Whether `mixed` tells what happened in the set, and not how it was watched."""
    if metric.evidence is not Evidence.MIXED:
        return False
    if name == "human_takeover":  # watched by its ports, and a takeover was also announced
        return not metric.thresholds.get("self_reported")
    # With no change to go by, every way in which a deck was ever watched is counted.
    return name == "tempo_change" and not MEASURES[name].headline(metric)


def _differing(
    what: str, prefix: str, runs: Sequence[Attempt], settings: Sequence[Settings]
) -> Iterator[str]:
    for key in dict.fromkeys(key for each in settings for key in each):
        values = [each.get(key, ABSENT) for each in settings]
        other = next((n for n, value in enumerate(values) if value != values[0]), None)
        if other is not None:
            yield (
                f"the {what} differ: {prefix}{key} is {values[0]} in {cite(runs[0])} "
                f"but {values[other]} in {cite(runs[other])}"
            )
