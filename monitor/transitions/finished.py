"""What a metric is given of one finished transition, and what it hands back."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from monitor.decks.evidence import Answer
from monitor.decks.resolver import JUST_BEFORE_S, Resolver
from monitor.model.metric import Evidence
from monitor.model.mix import MissingReason
from monitor.transitions.windows import HEARD_EDGE_ERROR_S, Window

AFTER_CUT_S = 0.5
"""The events of a deck that is cut in may follow its sound."""


class FinishedTransition:
    def __init__(self, decks: Resolver, window: Window, heard_until_s: float) -> None:
        assert window.end_s is not None
        self.decks, self.rules = decks, decks.rules
        self.start_s, self.end_s = span_s = start_s, end_s = window.start_s, window.end_s
        self.is_cut = end_s == start_s
        pause_s = window.heard.pause_s if window.heard and not window.opened else 0.0
        self.left_s = start_s - pause_s
        """The start; or, where a pause comes before a cut, when the outgoing deck fell silent."""

        levels = [decks.levels(deck, start_s, start_s) for deck in window.decks]
        answers = [answer for answer in levels if isinstance(answer, Answer)]
        self.has_levels = len(answers) == len(levels)
        weakest = max(answers, key=lambda answer: answer.error, default=None)
        self.level_evidence = weakest.evidence if weakest else Evidence.MEASURED
        self.start_evidence = Evidence.DECLARED if window.opened else self.level_evidence
        self.end_evidence = Evidence.DECLARED if window.closed else self.level_evidence
        self.start_error_s = window.heard.error_s if window.heard else 0.0
        if window.opened:
            self.start_error_s = window.opened.on_arrival * self.rules.arrival_jitter_s

        outgoing, incoming = window.decks
        began = (since for since, _ in decks.audible_spans(outgoing) or () if since <= self.left_s)
        # A cut deck may be stopped, and loaded again, a moment before the cut is seen.
        last_s = max(0.0, self.left_s - HEARD_EDGE_ERROR_S * self.is_cut)
        first_s = end_s + AFTER_CUT_S if self.is_cut else end_s - JUST_BEFORE_S
        self.passages = self.outgoing, self.incoming = (
            decks.passage(outgoing, last_s, span_s, (max(began, default=start_s), end_s - pause_s)),
            decks.passage(incoming, first_s, span_s, (start_s, heard_until_s)),
        )


@dataclass(frozen=True)
class Measurement:
    """Fields of the `Transition`, and either their evidence or why the main one is missing."""

    outcome: Evidence | MissingReason
    fields: dict[str, Any] = field(default_factory=dict)
    uncertainty: float | None = None
    course: Sequence[tuple[float, float]] = ()
    """How the value went: times, and the value at each."""
