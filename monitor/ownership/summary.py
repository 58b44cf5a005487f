"""The ownership part of a result: the spans, each takeover, and the takeover metric."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
from msgspec import field as renamed
from msgspec.structs import replace

from monitor.model.alerts import Alert
from monitor.model.config import Config
from monitor.model.events import Owner
from monitor.model.metric import Evidence, Metric
from monitor.model.ownership import Cause, Contest, NoEffect, Note, OwnerChange, Touch, Watch
from monitor.model.schema import Record
from monitor.model.taps import Tap
from monitor.ownership.detectors import JITTER_STEPS
from monitor.ownership.gestures import WAIT_S

CONTEXT_S = 30.0
DIGITS = 6


class Span(Record, frozen=True, kw_only=True):
    owner: Owner
    cause: Cause
    start_s: float
    end_s: float


class TransitionBefore(Record, frozen=True):
    outgoing: str = renamed(name="from")
    incoming: str = renamed(name="to")
    start_s: float
    end_s: float | None


class Takeover(Record, frozen=True, kw_only=True):
    number: int
    start_s: float
    end_s: float | None
    """None if the human still had the set when the journal ended."""
    held_s: float
    contested_s: float
    contested_actions: int
    declared: bool
    rescue: bool
    """The AI had been lost just before."""
    reason: str | None
    port: str | None
    controls: tuple[str, ...]
    """In the order in which they were first touched."""
    no_effect: tuple[str, ...] = ()
    """Those of them that were moved without Mixxx following, as under soft takeover."""
    decks: tuple[Tap, ...]
    unknown_controls: bool
    """No mapping says that anything it touched affects the mix."""
    watched: bool
    planned: bool
    alerts: tuple[Alert, ...]
    transition: TransitionBefore | None
    notes: tuple[Note, ...]


@dataclass
class SpanFacts:
    """One owner's time with the set, however short."""

    change: OwnerChange
    start_s: float
    end_s: float
    rescue: bool
    ended: bool = False
    touches: list[Touch] = field(default_factory=list)
    contests: list[Contest] = field(default_factory=list)
    no_effect: list[NoEffect] = field(default_factory=list)


def ownership_spans(facts: Iterable[object], duration_s: float) -> list[Span]:
    return [
        Span(
            owner=span.change.owner,
            cause=span.change.cause,
            start_s=round(span.start_s, DIGITS),
            end_s=round(span.end_s, DIGITS),
        )
        for span in _facts_by_span(facts, duration_s)
        if round(span.end_s, DIGITS) > round(span.start_s, DIGITS)
        or span.change.cause is Cause.TAKEOVER
    ]


def takeovers(
    facts: Iterable[object],
    duration_s: float,
    alerts: Sequence[Alert] = (),
    transitions: Sequence[tuple[str, str, float, float | None]] = (),
    notes: Sequence[Note] = (),
) -> list[Takeover]:
    """`alerts` may hold both statements of an alert; the later one is used."""
    latest = list({(alert.subject, alert.start_s): alert for alert in alerts}.values())
    blends = sorted((TransitionBefore(*row) for row in transitions), key=lambda row: row.start_s)
    taken = (one for one in _facts_by_span(facts, duration_s) if one.change.cause is Cause.TAKEOVER)
    return [_takeover(number, span, latest, blends, notes) for number, span in enumerate(taken, 1)]


def _facts_by_span(facts: Iterable[object], duration_s: float) -> list[SpanFacts]:
    spans: list[SpanFacts] = []
    for fact in facts:
        if isinstance(fact, OwnerChange) and fact.cause is Cause.WITHDRAWN and len(spans) > 1:
            spans.pop()
            spans[-1].end_s, spans[-1].ended = duration_s, False
        elif isinstance(fact, OwnerChange):
            start_s = min(fact.t, duration_s)
            rescue = bool(spans) and spans[-1].change.owner is Owner.NONE
            if spans:
                spans[-1].end_s, spans[-1].ended = start_s, True
            spans.append(SpanFacts(fact, start_s, duration_s, rescue))
        elif isinstance(fact, Touch) and spans:
            spans[-1].touches.append(fact)
        elif isinstance(fact, NoEffect) and spans:
            # It is known a moment late, when the AI may have the set again.
            latest = (one for one in reversed(spans) if one.change.owner is Owner.HUMAN)
            next(latest, spans[-1]).no_effect.append(fact)
        elif isinstance(fact, Contest) and spans:
            spans[-1].contests.append(fact)
    return spans


def _takeover(
    number: int,
    span: SpanFacts,
    alerts: list[Alert],
    transitions: list[TransitionBefore],
    notes: Sequence[Note],
) -> Takeover:
    def just_before(event: Alert | TransitionBefore) -> bool:
        recent = event.end_s is None or event.end_s >= span.start_s - CONTEXT_S
        return recent and event.start_s <= span.start_s

    change, touches = span.change, span.touches
    declared = change.port is None
    contested_s = sum(max(0.0, min(one.end_s, span.end_s) - one.t) for one in span.contests)
    start_s = round(span.start_s, DIGITS)
    notes = [note for note in notes if note.is_on(number, start_s)]
    verdicts = [note.planned for note in notes if note.planned is not None]
    return Takeover(
        number=number,
        start_s=start_s,
        end_s=round(span.end_s, DIGITS) if span.ended else None,
        held_s=round(span.end_s - span.start_s, DIGITS),
        contested_s=round(float(contested_s), DIGITS),
        contested_actions=sum(one.actions for one in span.contests),
        declared=declared,
        rescue=span.rescue,
        reason=change.reason,
        port=change.port,
        controls=tuple(dict.fromkeys(touch.control for touch in touches)),
        no_effect=tuple(dict.fromkeys(move.control for move in span.no_effect)),
        decks=tuple(sorted({touch.deck for touch in touches if touch.deck})),
        unknown_controls=not declared and not any(touch.known for touch in touches),
        watched=change.watched,
        planned=bool(verdicts) and verdicts[-1],
        alerts=tuple(filter(just_before, alerts)),
        transition=next(filter(just_before, reversed(transitions)), None),
        notes=tuple(notes),
    )


DEFINITION = (
    "Times that a human took the set from the AI unplanned, per minute of AI control during which "
    "a takeover could have been seen, with an exact Poisson 95% interval."
)


def takeover_metric(
    facts: Iterable[object], duration_s: float, config: Config, notes: Sequence[Note] = ()
) -> Metric:
    facts = list(facts)
    spans = _facts_by_span(facts, duration_s)
    watches = [fact for fact in facts if isinstance(fact, Watch)]
    entries = takeovers(facts, duration_s, notes=notes)
    unplanned = [entry for entry in entries if not entry.planned]
    counted = [entry for entry in unplanned if entry.watched]
    under_ai = [(one.start_s, one.end_s) for one in spans if one.change.owner is Owner.AI]
    ai_s, unwatched_ai_s = _split_by_watch(under_ai, watches)
    watched_s, unwatched_s = _split_by_watch([(0.0, duration_s)], watches)
    by_mixxx = [replace(watch, watched=watch.by_mixxx) for watch in watches]
    mixxx_ai_s, mouse_unwatched_ai_s = _split_by_watch(under_ai, by_mixxx)
    evidence = _evidence(watches, counted, config)
    available = evidence is not Evidence.UNAVAILABLE
    settings = config.ownership
    return Metric(
        evidence=evidence,
        value=takeover_value(counted, ai_s / 60) if available else None,
        units={
            "count": "takeovers",
            "ai_minutes": "min",
            "per_ai_minute": "takeovers/min",
            "interval_95": "takeovers/min",
            "on_unknown_controls": "takeovers",
            "held_s": "s",
            "contested_s": "s",
        },
        thresholds={
            "release_s": settings.release_s,
            "heartbeat_s": settings.heartbeat_s,
            "silence_s": settings.silence_s,
            "rescue_s": settings.rescue_s,
            "self_reported": settings.self_reported,
            "jitter_steps": JITTER_STEPS,
            "decision_wait_s": WAIT_S,
        },
        eligible={
            "ai_minutes": round(ai_s / 60, DIGITS),
            "watched_s": watched_s,
            "mouse_watched_ai_s": mixxx_ai_s,
        },
        exclusions={
            "handovers": sum(one.change.cause is Cause.HANDOVER for one in spans),
            "withdrawn": sum(
                (taken.cause, undone.cause) == (Cause.TAKEOVER, Cause.WITHDRAWN)
                for taken, undone in pairwise(f for f in facts if isinstance(f, OwnerChange))
            ),
            "marked_planned": len(entries) - len(unplanned),
            "unwatched_takeovers": len(unplanned) - len(counted),
        },
        missing={
            "unwatched_s": unwatched_s,
            "unwatched_ai_s": unwatched_ai_s,
            "mouse_unwatched_ai_s": mouse_unwatched_ai_s,
        },
        definition=DEFINITION,
        reason=None if available else _reason(config),
    )


def poisson_interval(count: int) -> tuple[float, float]:
    """The exact (Garwood) 95% interval."""
    return _poisson_mean(count - 1, 0.975) if count else 0.0, _poisson_mean(count, 0.025)


def _poisson_mean(most: int, chance: float) -> float:
    """The mean that gives `most` or fewer with this chance. To import scipy's would take a tenth
    of a short replay."""
    counts = np.arange(most + 1)
    log_factorials = np.log(np.maximum(counts, 1)).cumsum()
    low, high = 0.0, 2.0 * most + 10
    while low < (mean := (low + high) / 2) < high:
        fewer = np.exp(counts * np.log(mean) - mean - log_factorials).sum()
        low, high = (mean, high) if fewer > chance else (low, mean)
    return mean


def _split_by_watch(spans: list[tuple[float, float]], watches: list[Watch]) -> tuple[float, float]:
    """How many seconds of the spans were watched, and how many were not."""
    times = [watch.t for watch in watches]
    seconds = {True: 0.0, False: 0.0}
    for start, end in spans:
        first = bisect_right(times, start)
        watched = first > 0 and watches[first - 1].watched
        for watch in watches[first : bisect_right(times, end)]:
            seconds[watched] += watch.t - start
            start, watched = watch.t, watch.watched
        seconds[watched] += end - start
    return round(seconds[True], DIGITS), round(seconds[False], DIGITS)


def _evidence(watches: list[Watch], counted: list[Takeover], config: Config) -> Evidence:
    if not any(watch.watched for watch in watches):
        return Evidence.UNAVAILABLE
    if not any(watch.by_ports for watch in watches):
        return Evidence.DECLARED
    told = config.ownership.self_reported or any(entry.declared for entry in counted)
    return Evidence.MIXED if told else Evidence.MEASURED


def takeover_value(counted: list[Takeover], ai_minutes: float) -> dict[str, object]:
    """`on_unknown_controls` counts the takeovers that touched no control that has a name."""
    count = len(counted)
    interval = poisson_interval(count)
    return {
        "count": count,
        "ai_minutes": round(ai_minutes, DIGITS),
        "per_ai_minute": round(count / ai_minutes, DIGITS) if ai_minutes else None,
        "interval_95": [round(end / ai_minutes, DIGITS) for end in interval]
        if ai_minutes
        else None,
        "on_unknown_controls": sum(entry.unknown_controls for entry in counted),
        "held_s": round(float(sum(entry.held_s for entry in counted)), DIGITS),
        "contested_s": round(float(sum(entry.contested_s for entry in counted)), DIGITS),
    }


def _reason(config: Config) -> str:
    humans = [port.port for port in config.ports if port.role == "human" or port.exceptions.human]
    if humans:
        return f"The human ports were never all connected; connect {', '.join(humans)}."
    return (
        'Nothing watched for a human. Add a [[midi]] port with role = "human", load the telemetry '
        "mapping in Mixxx, or set ownership.self_reported = true if every takeover is announced."
    )
