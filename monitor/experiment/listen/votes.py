"""Listeners' votes: one line of JSON each, in one file beside the runs."""

from codecs import BOM_UTF8
from collections import defaultdict
from collections.abc import Iterable, Sequence
from enum import auto
from pathlib import Path

import msgspec

from monitor.experiment.listen.trials import Take, Trial
from monitor.model.documents import reading
from monitor.model.errors import InputError
from monitor.model.schema import Choice, Record

VOTES = "votes.jsonl"
FORMAT = 1
SAME_START_S = 2.0  # scoring a run again under other thresholds can move a transition's start


class VoteAnswer(Choice):
    FIRST = auto()
    SECOND = auto()
    NEITHER = auto()


class VotedExcerpt(Record, frozen=True):
    system: str
    run_id: str
    audio: str
    start_s: float

    @classmethod
    def of(cls, take: Take) -> "VotedExcerpt":
        return cls(take.system, take.run.result.run_id, take.run.audio_id, take.transition.start_s)


class Vote(Record, frozen=True):
    format: int
    at: str
    listener: str
    order_seed: int
    first: VotedExcerpt
    second: VotedExcerpt
    answer: VoteAnswer

    @property
    def preferred(self) -> str | None:
        heard = {VoteAnswer.FIRST: self.first, VoteAnswer.SECOND: self.second}.get(self.answer)
        return heard.system if heard else None


class _Versioned(Record, frozen=True):
    format: int


def read_votes(path: Path) -> tuple[list[Vote], list[int]]:
    """The votes in the order cast, and the numbers of the lines that are damaged."""
    votes, damaged = [], []
    with reading(path):  # as bytes: a crash can cut a line in the middle of a letter
        lines = path.read_bytes().removeprefix(BOM_UTF8).splitlines() if path.exists() else []
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            if msgspec.json.decode(line, type=_Versioned).format > FORMAT:
                raise InputError(f"{path}, line {number}: is in a later format; upgrade setwatch")
            votes.append(msgspec.json.decode(line, type=Vote))
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            damaged.append(number)
    return votes, damaged


def latest_votes(
    votes: Iterable[Vote], trials: Sequence[Trial]
) -> tuple[dict[Trial, dict[str, Vote]], list[Vote]]:
    """Each trial's latest vote by each listener, and the votes that fit none of the trials.

    A vote belongs to the audio that was heard, so it outlives the run that first scored it.
    """
    by_audio = defaultdict(list)
    for trial in trials:
        by_audio[frozenset((take.system, take.run.audio_id) for take in trial.takes)].append(trial)
    cast: dict[Trial, dict[str, Vote]] = defaultdict(dict)
    unmatched = []
    for vote in votes:
        same_audio = by_audio[frozenset((h.system, h.audio) for h in (vote.first, vote.second))]
        drifts = {trial: _drift_s(vote, trial) for trial in same_audio}
        if drifts and drifts[nearest := min(drifts, key=drifts.__getitem__)] <= SAME_START_S:
            cast[nearest][vote.listener] = vote
        else:
            unmatched.append(vote)
    return dict(cast), unmatched


def _drift_s(vote: Vote, trial: Trial) -> float:
    starts = {heard.system: heard.start_s for heard in (vote.first, vote.second)}
    return max(abs(take.transition.start_s - starts[take.system]) for take in trial.takes)
