"""A run or a night in a few sentences, the most harmful first."""

import math
from collections.abc import Sequence
from enum import auto
from typing import NamedTuple

from msgspec.structs import replace

from monitor.model.alerts import ALERTS, DEAD_AIR, AlertKind, Severity
from monitor.model.config import Limiter
from monitor.model.events import Owner
from monitor.model.schema import Choice
from monitor.model.taps import Tap
from monitor.model.words import duration, times
from monitor.report.coverage import (
    PORTS_OPEN_S,
    AlertTimes,
    faults,
    interval_of,
    missed,
    unheard_s,
    unwatched_ports_s,
    was_closed,
    why_unwatched,
)
from monitor.report.intervals import total_s, union
from monitor.report.result import Incident, Lack, Result, local_time, when
from monitor.store.format import INTERRUPTED
from monitor.store.run import RunStatus

NAMED_INCIDENTS = 4
BRIEF_S = 1.0
OWNERS = {Owner.AI: "the AI", Owner.HUMAN: "a human", Owner.NONE: "nobody known"}
HEADLINES = {
    AlertKind.SILENCE: "The music stopped",
    AlertKind.STUCK: "The sound was stuck",
    AlertKind.NOISE: "Noise took the music's place",
    AlertKind.DROPOUTS: "The sound kept cutting out",
    AlertKind.CLIPPING: "It clipped",
    AlertKind.DEAD_CHANNEL: "A channel was dead",
    AlertKind.OUT_OF_PHASE: "The channels were out of phase",
    AlertKind.DOUBLE_PLAY: "Two tracks played at once",
    AlertKind.AUDIO_LOST: "The audio was lost",
    AlertKind.AI_LOST: "The AI was lost",
}
MINOR_HEADLINES = {
    AlertKind.SILENCE: "The music was very faint",
    AlertKind.CLIPPING: "It clipped slightly",
    AlertKind.DEAD_CHANNEL: "One side played alone",
}


class Tone(Choice):
    BAD = auto()
    WARN = auto()
    GOOD = auto()


class Statement(NamedTuple):
    tone: Tone
    headline: str
    detail: str = ""
    harm_s: float = 0.0


def period(result: Result) -> str:
    run = result.run
    start, end = (local_time(run.clock, t) for t in (0, run.duration_s))
    if start is None or end is None:
        return f"{duration(run.duration_s)} of recording; times count from its start"
    until = f"{end:%H:%M}" if end.date() == start.date() else f"{end:%a %d %b, %H:%M}"
    return f"{start:%a %d %b %Y, %H:%M} to {until} ({end:%Z}), {duration(run.duration_s)}"


def findings(result: Result, context: Sequence[Statement] = ()) -> list[Statement]:
    """`context` is what the runs around it add."""
    result = replace(result, alerts=faults(result))
    found = [
        _ending(result),
        *context,
        *(_alerts(result, kind, severity) for kind in AlertKind for severity in Severity),
    ]
    if was_closed(result, (0, result.run.duration_s)):
        found.append(Statement(Tone.WARN, "The venue was closed for all of this time."))
    else:
        found += _no_stop(result), _no_clipping(result), _control(result), _coverage(result)
    return sorted(filter(None, found), key=lambda each: (list(Tone).index(each.tone), -each.harm_s))


def how_it_ended(cut_short: str) -> str:
    known = {RunStatus.KILLED.value: "was killed, or lost power", INTERRUPTED: "was interrupted"}
    return known.get(cut_short, f"failed ({cut_short})")


def _ending(result: Result) -> Statement | None:
    run = result.run
    last = when(run.clock, run.duration_s)
    if run.cut_short:
        subject = "The run that this replays" if run.status is RunStatus.FINISHED else "The monitor"
        silent = f" The master had then been silent for {duration(run.ended_silent_s)}."
        detail = f"Nothing after {last} is known." + silent * bool(run.ended_silent_s)
        return Statement(Tone.BAD, f"{subject} {how_it_ended(run.cut_short)}.", detail, math.inf)
    if run.status is RunStatus.RUNNING:
        return Statement(Tone.WARN, "The run is still going.", f"This covers it up to {last}.")
    return None


def _alerts(result: Result, kind: AlertKind, severity: Severity) -> Statement | None:
    """A fault that several taps show at once is counted once."""
    alerts = [each for each in result.alerts if (each.kind, each.severity) == (kind, severity)]
    if not alerts:
        return None
    count = times(len(union(interval_of(result, alert) for alert in alerts)))
    opening = HEADLINES.get(kind, f"{ALERTS[kind].title},")
    alert_times = AlertTimes(result)
    severe, detail = severity is Severity.SEVERE, _listed(result, alerts, alert_times)
    opening = opening if severe else MINOR_HEADLINES.get(kind, opening)
    if kind is AlertKind.CLIPPING:
        detail += f" {_peaks(result)}"
    tone = Tone.BAD if severe else Tone.WARN
    return Statement(tone, f"{opening} {count}.", detail, alert_times.harm_s(alerts))


def _no_stop(result: Result) -> Statement | None:
    metric = result.metrics["silence"]
    if metric.value is None:
        return Statement(Tone.BAD, "Whether the music stopped is unknown.", metric.reason or "")
    if any(alert.kind in DEAD_AIR for alert in result.alerts):
        return None
    pauses_s, planned_s = metric.value["seconds"], metric.exclusions.get("planned_s", 0)
    detail = f"Pauses too short for an alert came to {duration(pauses_s)}. " * bool(pauses_s)
    detail += f"Planned silence, not counted: {duration(planned_s)}." * bool(planned_s)
    if not metric.eligible["seconds"]:
        return Statement(Tone.WARN, "No music was expected in all that was heard.", detail.strip())
    if result.run.cut_short and result.run.ended_silent_s:
        return Statement(Tone.WARN, "The music may have stopped at the end.", detail.strip())
    return _all_clear(result, AlertKind.STUCK, "The music did not stop", detail.strip())


def _no_clipping(result: Result) -> Statement | None:
    metric = result.metrics["clipping"]
    if metric.value is None:
        return Statement(Tone.BAD, "Whether it clipped is unknown.", metric.reason or "")
    if any(alert.kind in (AlertKind.CLIPPING, AlertKind.FLAT_TOPS) for alert in result.alerts):
        return None
    if any(tap.clipped_samples for tap in result.taps.values()) or (result.sum_peak_dbfs or 0) > 0:
        headline = "It reached full scale, too briefly for an alert."
        return Statement(Tone.WARN, headline, _peaks(result))
    if metric.value["limiter"] == Limiter.POST:
        headline = "An overload could not be seen, as the master is tapped behind a limiter."
        return Statement(Tone.WARN, headline, _peaks(result))
    return _all_clear(result, AlertKind.CLIPPING, "It did not clip", _peaks(result))


def _peaks(result: Result) -> str:
    master = result.taps[Tap.MASTER]
    if master.peak_dbfs is None:
        return ""
    text = f"The master peaked at {master.peak_dbfs:+z.1f} dBFS"
    if master.clipped_samples:
        text += f", with {master.clipped_samples:,} samples at the ceiling"
    if (result.sum_peak_dbfs or 0) > 0:
        text += f". The decks' sum reached {result.sum_peak_dbfs:+.1f} dBFS"
    return f"{text}."


def _all_clear(result: Result, subject: str, headline: str, detail: str) -> Statement:
    if unseen := why_unwatched(result, subject):
        return Statement(Tone.WARN, f"{headline} while it was watched.", f"But {unseen}. {detail}")
    return Statement(Tone.GOOD, f"{headline}.", detail)


def _control(result: Result) -> Statement:
    held: dict[Owner, float] = dict.fromkeys(OWNERS, 0.0)
    for span in result.ownership:
        held[span.owner] += span.end_s - span.start_s
    shares = ", ".join(f"{OWNERS[o]} for {duration(s)}" for o, s in held.items() if s >= 0.05)
    detail = f"In control: {shares or OWNERS[Owner.NONE]}."
    if unplanned := [takeover for takeover in result.takeovers if not takeover.planned]:
        named = ", ".join(when(result.run.clock, t.start_s) for t in unplanned[:NAMED_INCIDENTS])
        more = ", and later" * (len(unplanned) > NAMED_INCIDENTS)
        headline = f"A human took over {times(len(unplanned))}."
        return Statement(Tone.WARN, headline, f"At {named}{more}. {detail}", held[Owner.HUMAN])
    if result.metrics["human_takeover"].value is None:
        return Statement(Tone.WARN, "Takeovers were not watched.", detail)
    if not held[Owner.AI]:
        advice = "Name the AI's port in the config, or have it send `owner` events."
        return Statement(Tone.WARN, "The AI was never seen to have the set.", f"{detail} {advice}")
    if any(alert.kind is AlertKind.AI_LOST for alert in result.alerts):
        return Statement(Tone.WARN, "No takeover was counted, though the AI was lost.", detail)
    headline = "No takeover was unplanned" if held[Owner.HUMAN] else "Nobody took over"
    if not _sees_the_mouse(result):
        headline += " at a controller"
        detail += " The mouse and the keyboard were not watched."
    return _all_clear(result, "human_takeover", headline, detail)


def _sees_the_mouse(result: Result) -> bool:
    metric = result.metrics["human_takeover"]
    unseen_s = metric.missing.get("mouse_unwatched_ai_s", 0)
    watched = bool(metric.eligible.get("mouse_watched_ai_s")) and unseen_s < PORTS_OPEN_S
    return watched or bool(metric.thresholds["self_reported"])


def _coverage(result: Result) -> Statement | None:
    watching = result.metrics["human_takeover"].value is not None
    down = missed(result, Lack.MONITOR)
    no_audio_s = total_s(down) + unheard_s(result)
    causes = [
        f"{what} for {duration(seconds)}, {seconds / result.run.duration_s:.1%} of the time."
        for what, seconds in [
            (f"The monitor was down {times(len(down))},", total_s(down)),
            ("There was no audio", unheard_s(result)),
            ("A takeover could not have been seen", unwatched_ports_s(result) * watching),
        ]
        if seconds
    ]
    if result.run.lost_entries:
        causes.append(
            f"The disk failed for so long that {result.run.lost_entries} journal entries are lost."
        )
    if causes:
        tone = Tone.BAD if no_audio_s >= BRIEF_S else Tone.WARN
        return Statement(tone, "Part of the time was not watched.", " ".join(causes), no_audio_s)
    if why_unwatched(result, None):
        return None  # another statement gives the cause
    what = "All of the audio was watched"
    if watching and _sees_the_mouse(result):
        what = "The whole run was watched"
    what += " while the venue was open" * bool(result.closed)
    return Statement(Tone.GOOD, what + " so far" * (result.run.status is RunStatus.RUNNING) + ".")


def _listed(result: Result, alerts: Sequence[Incident], alert_times: AlertTimes) -> str:
    def length_s(alert: Incident) -> float:
        start, end = interval_of(result, alert)
        return end - start

    lasted_s = alert_times.lasted_s
    longest = sorted(alerts, key=length_s, reverse=True)[:NAMED_INCIDENTS]
    named = "; ".join(
        f"at {when(result.run.clock, alert.start_s)} for {duration(lasted_s([alert]))}"
        + f" on {alert.tap}" * (alert.tap not in (Tap.MASTER, None))
        + ", and it had not ended" * (alert.end_s is None)
        for alert in sorted(longest, key=lambda alert: alert.start_s)
    )
    if len(alerts) == len(longest):
        return f"A{named[1:]}."
    return f"The alerts cover {duration(lasted_s(alerts))}. The longest were {named}."
