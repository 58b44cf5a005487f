"""The night in a few sentences: what an operator asks first."""

from collections import Counter
from collections.abc import Sequence
from enum import auto
from typing import NamedTuple

from monitor.model.alerts import ALERTS, AlertKind
from monitor.model.events import Owner
from monitor.model.schema import Choice
from monitor.model.taps import Tap
from monitor.model.words import duration, times
from monitor.report.result import Incident, Result, local_time, when
from monitor.store.run import RunStatus

NAMED_INCIDENTS = 4
UNHEARD_S = 1.0  # less than this, over a whole run, is no blind spot
OWNERS = {Owner.AI: "the AI", Owner.HUMAN: "a human", Owner.NONE: "nobody known"}


class Tone(Choice):
    GOOD = auto()
    WARN = auto()
    BAD = auto()


class Statement(NamedTuple):
    tone: Tone
    headline: str
    detail: str = ""


def period(result: Result) -> str:
    run = result.run
    start, end = (local_time(run.clock, t) for t in (0, run.duration_s))
    if start is None or end is None:
        return f"{duration(run.duration_s)} of recording; times count from its start"
    until = f"{end:%H:%M}" if end.date() == start.date() else f"{end:%a %H:%M}"
    return f"{start:%a %d %b %Y, %H:%M} to {until} ({end:%Z}), {duration(run.duration_s)}"


def findings(result: Result) -> list[Statement]:
    found = [
        _ending(result),
        _silence(result),
        _clipping(result),
        _control(result),
        _coverage(result),
        _other_alerts(result),
    ]
    return [finding for finding in found if finding]


def lasted_s(result: Result, alert: Incident) -> float:
    return (result.run.duration_s if alert.end_s is None else alert.end_s) - alert.start_s


def _ending(result: Result) -> Statement | None:
    run = result.run
    last = when(run.clock, run.duration_s)
    if run.status is RunStatus.RUNNING:
        return Statement(Tone.WARN, "The run is still going.", f"This is the story up to {last}.")
    if run.status is RunStatus.FINISHED:
        return None
    cause = f" Cause: {run.failure}" if run.failure else ""
    headline = "The monitor failed." if run.failure else "The monitor was killed, or lost power."
    return Statement(Tone.BAD, headline, f"Nothing after {last} is known.{cause}")


def _silence(result: Result) -> Statement:
    metric = result.metrics["silence"]
    if metric.value is None:
        return Statement(Tone.BAD, "Whether the music stopped is unknown.", metric.reason or "")
    planned_s = metric.exclusions.get("planned_s")
    planned = f" Planned silence, not counted: {duration(planned_s)}." if planned_s else ""
    if stops := _of_kind(result, AlertKind.SILENCE):
        headline = f"The music stopped {times(len(stops))}."
        return Statement(Tone.BAD, headline, _listed(result, stops) + planned)
    pauses_s = metric.value["seconds"]
    pauses = f"Pauses too short for an alert came to {duration(pauses_s)}." if pauses_s else ""
    return _all_clear(result, "The music did not stop", (pauses + planned).strip())


def _clipping(result: Result) -> Statement:
    metric = result.metrics["clipping"]
    if metric.value is None:
        return Statement(Tone.BAD, "Whether it clipped is unknown.", metric.reason or "")
    if overloads := _of_kind(result, AlertKind.CLIPPING):
        return Statement(
            Tone.BAD, f"It clipped {times(len(overloads))}.", _listed(result, overloads)
        )
    return _all_clear(result, "It did not clip", f"Peak: {metric.value['peak_dbfs']:z.1f} dBFS.")


def _all_clear(result: Result, headline: str, detail: str) -> Statement:
    if _unheard_s(result) < UNHEARD_S:
        return Statement(Tone.GOOD, f"{headline}.", detail)
    return Statement(Tone.WARN, f"{headline} while it could be heard.", detail)


def _control(result: Result) -> Statement:
    held: dict[Owner, float] = dict.fromkeys(OWNERS, 0.0)
    for span in result.ownership:
        held[span.owner] += span.end_s - span.start_s
    shares = ", ".join(f"{OWNERS[o]} for {duration(s)}" for o, s in held.items() if s >= 0.05)
    detail = f"In control: {shares or OWNERS[Owner.NONE]}."
    unplanned = [takeover for takeover in result.takeovers if not takeover.planned]
    if unplanned:
        named = ", ".join(when(result.run.clock, t.start_s) for t in unplanned[:NAMED_INCIDENTS])
        more = ", and later" * (len(unplanned) > NAMED_INCIDENTS)
        headline = f"A human took over {times(len(unplanned))}."
        return Statement(Tone.WARN, headline, f"At {named}{more}. {detail}")
    if result.metrics["human_takeover"].value is None:
        return Statement(Tone.WARN, "Takeovers were not watched.", detail)
    if not held[Owner.AI]:
        advice = "Name the AI's port in the config, or have it send `owner` events."
        return Statement(Tone.WARN, "The AI was never seen to have the set.", f"{detail} {advice}")
    if _unwatched_s(result) >= UNHEARD_S:
        return Statement(Tone.WARN, "Nobody took over while that could be seen.", detail)
    return Statement(Tone.GOOD, "Nobody took over.", detail)


def _coverage(result: Result) -> Statement:
    total_s, unheard_s = result.run.duration_s, _unheard_s(result)
    watching = result.metrics["human_takeover"].value is not None
    blind = [
        f"{what} for {duration(seconds)}, {seconds / total_s:.1%} of the run."
        for what, seconds in [
            ("There was no audio", unheard_s),
            ("A takeover could not have been seen", _unwatched_s(result) * watching),
        ]
        if seconds >= UNHEARD_S
    ]
    if result.run.lost_entries:
        blind.append(f"The disk was away so long that {result.run.lost_entries} entries are lost.")
    if not blind:
        what = "The whole run was watched." if watching else "All of the audio was watched."
        return Statement(Tone.GOOD, what)
    if lost := _of_kind(result, AlertKind.AUDIO_LOST):
        blind.append(f"The audio was lost {times(len(lost))}. {_listed(result, lost)}")
    tone = Tone.BAD if unheard_s >= UNHEARD_S else Tone.WARN
    return Statement(tone, "Part of the run was not watched.", " ".join(blind))


def _other_alerts(result: Result) -> Statement | None:
    told = (AlertKind.SILENCE, AlertKind.CLIPPING, AlertKind.AUDIO_LOST)
    counts = Counter(alert.kind for alert in result.alerts if alert.kind not in told)
    if not counts:
        return None
    detail = "; ".join(f"{ALERTS[kind].title}, {times(count)}" for kind, count in counts.items())
    return Statement(Tone.WARN, "There were other alerts.", f"{detail}.")


def _of_kind(result: Result, kind: AlertKind) -> list[Incident]:
    return [alert for alert in result.alerts if alert.kind is kind]


def _listed(result: Result, alerts: Sequence[Incident]) -> str:
    longest = sorted(alerts, key=lambda alert: -lasted_s(result, alert))[:NAMED_INCIDENTS]
    named = "; ".join(
        f"at {when(result.run.clock, alert.start_s)} for {duration(lasted_s(result, alert))}"
        + f" on {alert.tap}" * (alert.tap not in (Tap.MASTER, None))
        + ", and it had not ended" * (alert.end_s is None)
        for alert in alerts
        if alert in longest
    )
    if len(alerts) == len(longest):
        return f"A{named[1:]}."
    total_s = sum(lasted_s(result, alert) for alert in alerts)
    return f"{duration(total_s)} in all. The longest were {named}."


def _unheard_s(result: Result) -> float:
    return result.run.duration_s - result.taps[Tap.MASTER].heard_s


def _unwatched_s(result: Result) -> float:
    return result.metrics["human_takeover"].missing["unwatched_s"]
