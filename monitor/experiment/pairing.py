"""Pairs two systems' runs by scenario and seed, and accounts for every run that is left out."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from enum import auto
from pathlib import Path
from typing import Any, NamedTuple

from monitor.config.runs import Labels
from monitor.errors import InputError
from monitor.experiment.attempts import Attempt, describe, pairable, read_attempts, successors
from monitor.schema import Choice, Record
from monitor.words import printable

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
    for _, rivals in sorted(slots.items()):
        _check_conditions(rivals)
        finished = {each.labels.system: each for each in rivals if each.finished}
        if len(finished) == 2:
            pairs.append(Pair(*(finished[system] for system in systems)))
            continue
        for attempt in rivals:
            run = attempt.result.run
            if attempt.finished:
                lack = "did not finish" if len(rivals) == 2 else "has no run of"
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


def _check_conditions(rivals: list[Attempt]) -> None:
    for key, name in CONDITIONS.items():
        if clash := _clash(rivals, key):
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
