"""One report over the live runs of a night, or of many. A night runs from rollover to rollover."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, datetime, time, timedelta
from itertools import pairwise, takewhile
from pathlib import Path

from msgspec.structs import asdict, replace

from monitor.model.alerts import DEAD_AIR, Severity
from monitor.model.config import HoursConfig
from monitor.model.errors import InputError
from monitor.model.schema import Record
from monitor.model.words import counted, duration, printable
from monitor.report.coverage import AlertTimes, faults, missed, unheard_s, unwatched
from monitor.report.intervals import Interval, overlap_s, total_s, union, without
from monitor.report.joined import RunSpan, join
from monitor.report.result import Closed, Lack, Result, load_result, local_time, when
from monitor.report.verdict import Statement, Tone, findings, how_it_ended
from monitor.store.booth import BoothIdentity, BoothRuns, RunOutline, outline_of
from monitor.store.folders import began_at, list_runs, night_of
from monitor.store.format import Mode
from monitor.store.run import RunStatus

AGO = re.compile(r"(\d{1,4})\s*([mhdw])")
UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
LONGEST_RUN = timedelta(hours=27)  # a day, a late rollover and the end of summer time
MAX_EMPTY_NIGHTS = 366
START_UP_S = 60  # a monitor that is switched on at opening time has missed no more


class Night(Record, frozen=True):
    """With no run, only its opening hours are known."""

    date: date
    """Of its evening."""
    runs: int = 0
    watched_s: float = 0.0
    unwatched_s: float | None = None
    """The opening hours with no audio or no monitor. If no hours are given, they last from the
    start of its first run to the end of its last or, if that was cut short, of the night."""
    missed_open_s: float = 0.0
    """Of the opening hours, before its first run began and after its last ended."""
    dead_air_s: float | None = None
    severe_alerts: int | None = None
    takeovers: int | None = None
    takeovers_per_ai_minute: float | None = None

    @property
    def needed_no_run(self) -> bool:
        """It has none, as the venue was closed."""
        return not self.runs and self.unwatched_s == 0


class Nights(Result, frozen=True, kw_only=True):
    runs: list[str]
    down_s: float
    run_spans: list[RunSpan]
    nights: list[Night]
    unreadable: dict[str, str]
    """Why, by the run's id."""
    no_run_since: date | None = None
    """If last night has no run, the evening of the latest open night that has none."""

    def left_out(self) -> str | None:
        if self.unreadable:
            return f"{counted(len(self.unreadable), 'run')} cannot be read"
        if any(span.cut_short for span in self.run_spans):
            return "a run was cut short"
        return f"no run covers {time}" if (time := self.time_with_no_run()) else None

    def time_with_no_run(self) -> str | None:
        missed_s = sum(night.missed_open_s for night in self.nights)
        hours = f"{duration(missed_s)} of the opening hours" if missed_s else None
        # Between two runs, the monitor counts as down.
        ends = _until_a_run(self.nights), _until_a_run(self.nights[::-1])
        skipped = [self.no_run_since] if self.no_run_since else []
        return ", or ".join(map(_named, filter(None, (*ends, skipped)))) or hours


def _until_a_run(nights: Sequence[Night]) -> list[date]:
    empty = takewhile(lambda night: not night.runs, nights)
    return [night.date for night in empty if not night.needed_no_run]


def _named(days: Sequence[date]) -> str:
    if len(days) > 1:
        return f"the nights of {min(days):%a %d %b} to {max(days):%a %d %b}"
    return f"the night of {days[0]:%a %d %b}"


def parse_time(option: str, text: str, now: datetime, *, day_end: bool = False) -> datetime:
    """A time ago, such as `7d`, or a local date with or without a time of day."""
    text = text.strip()
    try:
        if ago := AGO.fullmatch(text.lower()):
            return now - timedelta(**{UNITS[ago[2]]: int(ago[1])})
        given = datetime.fromisoformat(text)
        whole_day = day_end and len(text) <= len("2027-01-02")
        return (given + timedelta(days=whole_day)).astimezone()
    except (ValueError, OverflowError) as error:
        raise InputError(
            f"{option} {text[:100]!r}: give a time ago, such as 7d or 12h, or a date, such as "
            "2027-01-02 or '2027-01-02 21:00'"
        ) from error


def last_night(
    runs: Path, rollover_hour: int, now: datetime, booth: BoothIdentity | None = None
) -> Nights:
    """The night that holds the latest midnight or, if that has no run, the latest that has one."""
    midnight = datetime.combine(now.date(), time.min).astimezone()
    wanted = night_of(midnight - timedelta(seconds=1), rollover_hour)
    by_night, live = defaultdict(list), BoothRuns(runs, booth).among
    for folder in list_runs(runs):
        by_night[night_of(began_at(folder), rollover_hour)].append(folder)

    def skipped() -> date | None:
        """On the first evening of all, no night has been missed."""
        for before in sorted((night for night in by_night if night < wanted), reverse=True):
            if found := live(by_night[before]):
                days = (wanted - timedelta(days=n) for n in range((wanted - before).days))
                hours = found[-1].hours
                return next(
                    (d for d in days if _open_s(hours, *_span(d, rollover_hour)) != 0), None
                )
        return None

    for night in sorted(by_night, key=lambda night: (night == wanted, night), reverse=True):
        if found := live(by_night[night]):
            missed_night = None if night == wanted else skipped()
            return _report(found, rollover_hour, now, no_run_since=missed_night)
    raise InputError(
        f"no live run in {runs}; give the config with -c if it sets storage.dir, or name a run, "
        "such as `latest`"
    )


def nights_between(
    runs: Path,
    rollover_hour: int,
    since: datetime | None,
    until: datetime,
    booth: BoothIdentity | None = None,
) -> Nights:
    """Every run that overlaps the time counts whole."""
    if since and since >= until:
        raise InputError("--since is not before --until, or is in the future")
    near = [
        folder
        for folder in list_runs(runs)
        if began_at(folder) < until and not (since and began_at(folder) + LONGEST_RUN < since)
    ]
    live = BoothRuns(runs, booth).among(near)
    found = [each for each in live if not since or _reaches(each, since)]
    if not found:
        raise InputError(f"no live run in {runs} falls in that time, so nothing is known of it")
    return _report(found, rollover_hour, until, since)


def spans_of(result: Result) -> list[RunSpan]:
    if isinstance(result, Nights):
        return result.run_spans
    return [RunSpan(result.run_id, 0.0, result.run.duration_s, result.run.cut_short)]


def run_id_at(result: Result, t: float) -> str:
    spans = spans_of(result)
    return next((span for span in reversed(spans) if span.start_s <= t), spans[0]).run_id


def findings_of(result: Result, folder: Path | None = None) -> list[Statement]:
    """With what the other runs add. `folder` is that of a single run."""
    if isinstance(result, Nights):
        return findings(result, list(_of_runs(result)))
    return findings(result, list(_of_run_before(result, folder)) if folder else [])


def _of_runs(report: Nights) -> Iterator[Statement]:
    for span in report.run_spans[:-1]:
        if span.cut_short:
            detail = f"At {when(report.run.clock, span.end_s)}, in run {span.run_id}."
            yield Statement(Tone.BAD, f"The monitor {how_it_ended(span.cut_short)}.", detail)
    for run_id, cause in report.unreadable.items():
        yield Statement(Tone.BAD, f"Run {run_id} cannot be read, and is left out.", cause)
    if uncovered := report.time_with_no_run():
        detail = "This is the latest night that has one." * bool(report.no_run_since)
        yield Statement(Tone.BAD, f"No run covers {uncovered}.", detail, float("inf"))


def _of_run_before(result: Result, folder: Path) -> Iterator[Statement]:
    if result.run.origin.mode not in (Mode.LIVE, Mode.DEMO) or result.run.origin.previous_run:
        return
    began, booth, folder = began_at(folder), outline_of(folder).booth, folder.resolve()
    earlier = takewhile(lambda each: each.name != folder.name, list_runs(folder.parent))
    for before in reversed(list(earlier)):
        other = outline_of(before)
        if began - other.began > LONGEST_RUN:
            return
        if booth and other.booth and other.booth.matches(booth):
            down_s, ended = max((began - other.ended).total_seconds(), 0), other.ended.timestamp()
            closed = _open_s(other.hours, ended, ended + max(down_s, 1)) == 0
            if other.cut_short and not (closed and other.cut_short == RunStatus.KILLED):
                detail = (
                    f"At {other.ended:%H:%M:%S}, {duration(down_s)} before this one began. This "
                    "report covers one run; with no run named, it covers the night."
                )
                headline = f"The run before {how_it_ended(other.cut_short)}."
                yield Statement(Tone.BAD, headline, detail)
            return


def _reaches(found: RunOutline, since: datetime) -> bool:
    return found.began >= since or found.ended > since or found.booth is None


def _report(
    found: Sequence[RunOutline],
    rollover_hour: int,
    until: datetime,
    since: datetime | None = None,
    no_run_since: date | None = None,
) -> Nights:
    by_night: dict[date, list[Result]] = defaultdict(list)
    results, unreadable, hours = [], {}, {}
    for each in found:
        try:
            results.append(load_result(each.folder))
            day = night_of(each.began, rollover_hour)
            by_night[day].append(results[-1])
            hours[results[-1].run_id] = each.hours
        except InputError as error:
            unreadable[printable(each.folder.name)] = printable(str(error))
    if not results:
        raise InputError(next(iter(unreadable.values())))

    first, last = min(by_night), max(by_night)

    def row(day: date) -> Night:
        start, end = _span(day, rollover_hour)
        start, end = max(start, since.timestamp() if since else 0), min(end, until.timestamp())
        if day in by_night:
            return _night(day, by_night[day], hours, start, end)
        latest = by_night[max((each for each in by_night if each < day), default=min(by_night))][-1]
        ends = (each.ended.timestamp() for each in found if each.began.timestamp() < start)
        open_s = _open_s(hours[latest.run_id], max([start, *ends]), end)  # a rollover can be late
        return Night(day, unwatched_s=open_s and round(open_s, 3))

    if since:  # a night whose evening the range does not reach is none of its nights
        first, last = min(first, since.date()), max(last, until.date() - timedelta(days=1))
        tonight = night_of(until, rollover_hour)
        if tonight > last and (row(tonight).unwatched_s or 0) > START_UP_S:
            last = tonight
    days = range(min((last - first).days + 1, MAX_EMPTY_NIGHTS))
    dates = sorted({*by_night, *(last - timedelta(days=n) for n in days)})
    joined, spans = _join(results, hours)
    return Nights(
        **asdict(joined),
        runs=[span.run_id for span in spans],
        down_s=round(total_s(unwatched(joined, Lack.MONITOR)), 3),
        run_spans=spans,
        nights=list(map(row, dates)),
        unreadable=unreadable,
        no_run_since=no_run_since,
    )


def _span(night: date, rollover_hour: int) -> Interval:
    """In Unix time."""
    rollover = datetime.combine(night, time(rollover_hour))
    return rollover.timestamp(), (rollover + timedelta(days=1)).timestamp()


def _open_s(hours: HoursConfig, start: float, end: float) -> float | None:
    """For how long the venue was open between two Unix times. None if no hours are given."""
    return None if hours == HoursConfig() else overlap_s(_opening(hours, start, end), start, end)


def _opening(hours: HoursConfig, start: float, end: float) -> list[Interval]:
    """The opening hours of the days around two Unix times."""
    first, last = (datetime.combine(date.fromtimestamp(t), time.min) for t in (start, end))
    days = (first + timedelta(days=n) for n in range(-1, (last - first).days + 1))
    return union(span for day in days for span in hours.on(day))


def _join(
    results: Sequence[Result], hours: Mapping[str, HoursConfig]
) -> tuple[Result, list[RunSpan]]:
    """After a run has ended, its opening hours tell when the venue was closed."""
    joined, spans = join(results)
    closed = [(each.start_s, each.end_s) for each in joined.closed]
    for result, (span, following) in zip(results, pairwise(spans), strict=False):
        own, ended = hours[span.run_id], local_time(result.run.clock, result.run.duration_s)
        if ended and own != HoursConfig():
            shift = ended.timestamp() - span.end_s
            down = span.end_s + shift, following.start_s + shift
            closed += [(a - shift, b - shift) for a, b in without([down], _opening(own, *down))]
    return replace(joined, closed=[Closed(*each) for each in union(closed)]), spans


def _night(
    day: date,
    results: Sequence[Result],
    by_run: Mapping[str, HoursConfig],
    start: float,
    end: float,
) -> Night:
    """`start` and `end` are those of the night, as far as it was asked for, in Unix time."""
    joined, _ = _join(results, by_run)
    hours = by_run[joined.run_id]
    unwatched_s = unheard_s(joined) + total_s(missed(joined, Lack.MONITOR))
    watched_s = joined.run.duration_s - total_s(unwatched(joined, Lack.AUDIO, Lack.MONITOR))
    began, ended = (local_time(joined.run.clock, t) for t in (0, joined.run.duration_s))
    missed_s = 0.0
    if began and not results[0].run.origin.previous_run:
        missed_s += _open_s(hours, start, began.timestamp()) or 0
    if ended and joined.run.cut_short and hours == HoursConfig():
        unwatched_s += max(end - ended.timestamp(), 0)
    elif ended and joined.run.status is not RunStatus.RUNNING:
        missed_s += _open_s(hours, ended.timestamp(), end) or 0
    missed_s = missed_s if missed_s > START_UP_S else 0.0
    takeovers, heard = joined.metrics["human_takeover"].value or {}, joined.metrics["silence"].value
    dead_air_s = AlertTimes(joined).lasted_s(
        [each for each in faults(joined) if each.kind in DEAD_AIR]
    )
    return Night(
        date=day,
        runs=len(results),
        watched_s=round(watched_s, 3),
        unwatched_s=round(unwatched_s + missed_s, 3),
        missed_open_s=round(missed_s, 3),
        dead_air_s=round(dead_air_s, 3) if heard else None,
        severe_alerts=sum(alert.severity is Severity.SEVERE for alert in faults(joined)),
        takeovers=takeovers.get("count"),
        takeovers_per_ai_minute=takeovers.get("per_ai_minute"),
    )
