"""What the listeners preferred, and which metrics went with them.

Votes on one trial are not independent, and nor are the trials of one set. So the votes decide
their trial, the trials decide their pair of runs, and the exact test counts pairs of runs.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping
from pathlib import Path

from monitor.experiment.comparison import ALPHA, least_signs, sign_test
from monitor.experiment.listen.trials import Take, Trial, match_trials
from monitor.experiment.listen.votes import FORMAT, Vote, latest_votes, read_votes
from monitor.experiment.pairing import LeftOut, Pairing, metric_differences, run_differences
from monitor.experiment.views import left_out_text, paragraph, quantity
from monitor.model.schema import Record
from monitor.model.words import UNKNOWN, columns, counted
from monitor.report.measures import MEASURES

# An agreement is a preference for the lower number, except here.
HIGHER_IS_EXPECTED = ("harmonic_compatibility", "transition_duration")


class VoteCounts(Record, frozen=True):
    a: int
    b: int
    neither: int


class Agreement(Record, frozen=True):
    expects: str
    """`lower` or `higher`: the value that listeners would prefer, if they agreed."""
    agreed: int
    """Trials in which both the metric and the listeners told the two apart."""
    disagreed: int
    share: float | None
    pairs_agreed: int
    pairs_disagreed: int
    p: float | None
    """Multiplied by the number of metrics tested."""
    not_comparable: str | None


class Preference(Record, frozen=True):
    format: int
    a: str
    b: str
    listeners: int
    votes: VoteCounts
    trials: VoteCounts
    pairs: VoteCounts
    p: float | None
    preferred: str | None
    agreement: dict[str, Agreement]
    trials_without_votes: int
    other_votes: int
    """On these two systems, but on audio that was replaced or filtered out."""
    damaged_lines: list[int]
    left_out: list[LeftOut]


def summarise(pairing: Pairing, votes_file: Path) -> Preference:
    a, b = pairing.systems
    trials, _ = match_trials(pairing.pairs)
    votes, damaged = read_votes(votes_file)
    cast, unmatched = latest_votes(votes, trials)

    def lean(vote: Vote) -> int:
        return (vote.preferred == b) - (vote.preferred == a)

    leans = {trial: _sign(sum(map(lean, own.values()))) for trial, own in cast.items()}
    pairs = _tally(_by_pair(leans))
    p = sign_test(pairs.a, pairs.b)
    return Preference(
        format=FORMAT,
        a=a,
        b=b,
        listeners=len({listener for own in cast.values() for listener in own}),
        votes=_tally([lean(vote) for own in cast.values() for vote in own.values()]),
        trials=_tally(list(leans.values())),
        pairs=pairs,
        p=p,
        preferred=(a if pairs.a > pairs.b else b) if p is not None and p <= ALPHA else None,
        agreement=_agreements(pairing, leans),
        trials_without_votes=len(trials) - len(cast),
        other_votes=sum({vote.first.system, vote.second.system} == {a, b} for vote in unmatched),
        damaged_lines=damaged,
        left_out=pairing.left_out,
    )


def _sign(value: float) -> int:
    return (value > 0) - (value < 0)


def _tally(signs: list[int]) -> VoteCounts:
    counts = Counter(signs)
    return VoteCounts(counts[-1], counts[1], counts[0])


def _by_pair(signs: Mapping[Trial, int]) -> list[int]:
    sums: dict[Path, int] = defaultdict(int)
    for trial, sign in signs.items():
        sums[trial.pair.a.folder] += sign
    return [_sign(total) for total in sums.values()]


def _agreements(pairing: Pairing, leans: Mapping[Trial, int]) -> dict[str, Agreement]:
    overall = run_differences(pairing.pairs)
    unfair = {name: overall + metric_differences(name, pairing.pairs) for name in MEASURES}
    signs = {
        name: {} if unfair[name] else {t: lean * _expected(name, t) for t, lean in leans.items()}
        for name in MEASURES
    }
    tested = sum(any(own.values()) for own in signs.values())
    agreements = {}
    for name, own in signs.items():
        trials, pairs = Counter(own.values()), Counter(_by_pair(own))
        decided, p = trials[1] + trials[-1], sign_test(pairs[1], pairs[-1])
        agreements[name] = Agreement(
            expects="higher" if name in HIGHER_IS_EXPECTED else "lower",
            agreed=trials[1],
            disagreed=trials[-1],
            share=trials[1] / decided if decided else None,
            pairs_agreed=pairs[1],
            pairs_disagreed=pairs[-1],
            p=None if p is None else min(1, p * tested),
            not_comparable=next(iter(unfair[name]), None),
        )
    return agreements


def _expected(name: str, trial: Trial) -> int:
    """1 where the metric points to B, -1 to A, and 0 where it cannot tell."""
    a, b = (_value(name, take) for take in trial.takes)
    if a is None or b is None:
        return 0
    return _sign(b - a if name in HIGHER_IS_EXPECTED else a - b)


def _value(name: str, take: Take) -> float | None:
    """The transition's own, or the run's for a metric that has none per transition."""
    measure = MEASURES[name]
    if measure.per_transition is None:
        return take.run.number(name)
    value = getattr(take.transition, measure.per_transition)
    return None if value is None else abs(float(value))


def summary_text(summary: Preference) -> str:
    tallies = {"Votes": summary.votes, "Trials": summary.trials, "Pairs of runs": summary.pairs}
    counts = [["Preferred", summary.a, summary.b, "neither"]]
    counts += [[name, str(t.a), str(t.b), str(t.neither)] for name, t in tallies.items()]
    rows = [["Did they prefer", "Trials", "Pairs of runs", "p", ""]]
    rows += [_agreement_row(name, each) for name, each in summary.agreement.items()]
    remarks = [f"{counted(summary.listeners, 'listener')}."]
    if summary.trials_without_votes:
        remarks.append(f"No votes yet on {counted(summary.trials_without_votes, 'trial')}.")
    if summary.other_votes:
        remarks.append(f"Not counted: {counted(summary.other_votes, 'vote')} on other audio.")
    if summary.damaged_lines:
        remarks.append(f"Damaged lines in the votes file: {summary.damaged_lines}.")
    blocks = [paragraph(" ".join([_conclusion(summary), *remarks])), columns(counts), columns(rows)]
    return "\n\n".join(blocks + ([left_out_text(summary.left_out)] if summary.left_out else []))


def _conclusion(summary: Preference) -> str:
    test = f"(p = {_p(summary.p)}, exact sign test over pairs of runs)"
    if summary.preferred:
        return f"The listeners preferred {summary.preferred} {test}."
    if summary.pairs.a + summary.pairs.b < least_signs():
        return f"Too few to tell: the test needs a preference in {least_signs()} pairs of runs."
    return f"No preference was found {test}."


def _agreement_row(name: str, each: Agreement) -> list[str]:
    title = f"{each.expects} {quantity(name).lower()}"
    if each.share is None:
        return [title, UNKNOWN, UNKNOWN, UNKNOWN, each.not_comparable or ""]
    shown = each.p is not None and each.p <= ALPHA
    answer = "yes" if each.pairs_agreed > each.pairs_disagreed else "no, the opposite"
    return [
        title,
        f"{each.agreed} of {each.agreed + each.disagreed} ({each.share:.0%})",
        f"{each.pairs_agreed} of {each.pairs_agreed + each.pairs_disagreed}",
        _p(each.p),
        answer if shown else "not shown",
    ]


def _p(p: float | None) -> str:
    return UNKNOWN if p is None else f"{p:.2g}"
