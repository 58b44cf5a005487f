"""The morning-after page: one HTML file that needs nothing else."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec
import numpy as np
from msgspec.structs import replace

from monitor.model.alerts import ALERTS, AlertKind, Severity
from monitor.model.mix import BlendTrace, Transition
from monitor.report import charts, text
from monitor.report.coverage import AlertTimes
from monitor.report.excerpts import Excerpt, Excerpts, PendingExcerpt
from monitor.report.measures import MEASURES
from monitor.report.nights import Nights, run_id_at, spans_of
from monitor.report.pages import render
from monitor.report.ranking import RankedTransition, track_names, worst_first
from monitor.report.result import Result, when
from monitor.report.verdict import Statement, period
from monitor.store.clips import SAME_CLIP_S
from monitor.store.format import Clip
from monitor.store.run import Run

HOUR_S = 3600
MAX_CLOSER_LOOKS = 48
MAX_CLIPS = 50
MAX_EXCERPTS = 100
THREADS = 2
AUDIO_TAG = b'<audio controls preload="metadata" src="data:audio/flac;base64,'

Started = TypeVar("Started")
_START = attrgetter("start_s")


class ClipCard(NamedTuple):
    clip: Clip
    title: str
    starts_s: list[float]
    """Of the incidents that it holds."""
    lasted_s: float
    rank: tuple[bool, float]
    excerpt: PendingExcerpt | None = None


class TransitionCard(NamedTuple):
    ranked: RankedTransition
    chart: charts.BlendChart | None
    excerpt: PendingExcerpt | None


def report_page(result: Result, folder: Path, statements: Sequence[Statement]) -> list[bytes]:
    """In pieces. `folder` is the run's, or holds the runs of several nights."""
    played: list[Excerpt] = []
    with ThreadPoolExecutor(THREADS) as threads:  # libsndfile leaves the interpreter free
        page = _page(result, folder, statements, Excerpts(folder, threads), played)
    # The templates leave the audio out, as each of their levels would copy tens of megabytes.
    first, *rest = page.encode().split(AUDIO_TAG)
    pieces = [first]
    for excerpt, after in zip(played, rest, strict=True):
        pieces += AUDIO_TAG, excerpt.flac_base64, after
    return pieces


def _page(
    result: Result,
    folder: Path,
    statements: Sequence[Statement],
    excerpts: Excerpts,
    played: list[Excerpt],
) -> str:
    """Adds to `played` the excerpt of each of the page's players, in order."""
    powers, traces, by_start = {}, {}, {}
    clips, ranked = _clip_cards(result), worst_first(result)
    clips[:MAX_CLIPS] = [
        card._replace(excerpt=excerpts.of_clip(card.clip, card.lasted_s))
        for card in clips[:MAX_CLIPS]
    ]
    playable = sorted((each.transition for each in ranked[:MAX_EXCERPTS]), key=_START)
    for span in spans_of(result):
        with Run(folder / span.run_id if isinstance(result, Nights) else folder) as run:
            readings, facts = run.readings(), run.facts(BlendTrace)
            powers[span.start_s] = np.concatenate(list(map(charts.master_powers, readings)))
            for trace in (fact for fact in facts if isinstance(fact, BlendTrace)):
                start_s = span.start_s + trace.start_s
                traces[span.run_id, trace.id] = replace(trace, start_s=start_s)
            for blend in playable:
                if run_id_at(result, blend.start_s) == span.run_id:
                    start_s, length_s = blend.start_s - span.start_s, blend.duration_s or 0
                    excerpt = excerpts.of_recording(run, start_s, length_s)
                    by_start[blend.start_s] = excerpt or _clipped_excerpt(result, blend, excerpts)

    blends = []
    for each in ranked:
        blend = each.transition
        own = traces.get((run_id_at(result, blend.start_s), blend.id))
        chart = charts.blend_chart(blend, own) if own else None
        blends.append(TransitionCard(each, chart, by_start.get(blend.start_s)))

    links = {
        (card.clip.incident, start_s): f"clip-{number}"
        for number, card in enumerate(clips, 1)
        for start_s in card.starts_s
    }
    links |= {("transition", r.transition.start_s): f"blend-{n}" for n, r in enumerate(ranked, 1)}
    timeline = partial(charts.timeline, result, powers, links)
    return render(
        "report/report.html",
        result=result,
        period=period(result),
        findings=statements,
        when=partial(when, result.run.clock),
        overview=timeline(0, result.run.duration_s),
        closer=[timeline(*span) for span in _closer_looks(result)],
        loudness_range_lu=charts.LOUDNESS_RANGE_LU,
        clips=clips,
        blends=blends,
        links=links,
        played=played,
        track_names=track_names,
        text=text,
        measures=MEASURES,
        histograms=_histograms(result),
        labels={k: v for k, v in msgspec.to_builtins(result.run.labels).items() if v is not None},
    )


def _closer_looks(result: Result) -> list[tuple[float, float]]:
    end_s = result.run.duration_s
    count = min(math.ceil(end_s / HOUR_S), MAX_CLOSER_LOOKS) if end_s > 1.5 * HOUR_S else 0
    return list(pairwise(np.linspace(0, end_s, count + 1).tolist()))


def _clip_cards(result: Result) -> list[ClipCard]:
    """The most harmful first."""
    cards, times = [], AlertTimes(result)
    all_takeovers, all_alerts = (
        sorted(result.takeovers, key=_START),
        sorted(result.alerts, key=_START),
    )
    for clip in result.clips:
        if clip.incident == "takeover":
            own = _held(clip, all_takeovers)
            held_s = max((each.held_s for each in own), default=0.0)
            starts_s = [each.start_s for each in own]
            cards.append(ClipCard(clip, "Takeover", starts_s, held_s, (True, 0)))
        elif clip.incident in ALERTS:
            alerts = [
                alert
                for alert in _held(clip, all_alerts)
                if alert.kind == clip.incident and alert.tap in (clip.tap, None)
            ]
            title, length_s = ALERTS[AlertKind(clip.incident)].title, times.lasted_s(alerts)
            severe = any(alert.severity is Severity.SEVERE for alert in alerts)
            rank = severe, times.harm_s(alerts)
            cards.append(ClipCard(clip, title, [a.start_s for a in alerts], length_s, rank))
    return sorted(cards, key=lambda card: card.rank, reverse=True)


def _held(clip: Clip, in_order: Sequence[Started]) -> Sequence[Started]:
    first = bisect_right(in_order, clip.at_s - SAME_CLIP_S, key=_START)
    return in_order[first : bisect_left(in_order, clip.at_s + SAME_CLIP_S, key=_START)]


def _clipped_excerpt(
    result: Result, blend: Transition, excerpts: Excerpts
) -> PendingExcerpt | None:
    """A live run with no recording keeps a clip of each transition."""
    own = (c for c in result.clips if c.incident == "transition" and _held(c, [blend]))
    return next((excerpts.of_clip(clip, blend.duration_s or 0) for clip in own), None)


def _histograms(result: Result) -> dict[str, charts.Histogram]:
    found = {}
    for name, measure in MEASURES.items():
        values = [getattr(t, measure.per_transition or "", None) for t in result.transitions]
        if known := [value for value in values if isinstance(value, float)]:
            found[name] = charts.histogram(known)
    return found
