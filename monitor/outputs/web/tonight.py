"""Tonight's alerts, takeovers and transitions, read from the journals of the night's runs."""

import threading
import time
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from enum import auto
from pathlib import Path

import msgspec
from msgspec.structs import replace

from monitor.model.alerts import ALERTS, Alert
from monitor.model.config import Config
from monitor.model.config_file import runs_folder
from monitor.model.errors import InputError
from monitor.model.facts import Fact
from monitor.model.mix import Transition
from monitor.model.ownership import Cause, OwnerChange
from monitor.model.schema import Choice, Record
from monitor.model.taps import Tap
from monitor.store import transition_clips
from monitor.store.booth import BoothIdentity
from monitor.store.clips import SAME_CLIP_S
from monitor.store.folders import MIN_DOWN_S, began_at, list_runs, night_of
from monitor.store.run import Run, RunStatus

LISTED = Alert, OwnerChange, Transition
MAX_ENTRIES = 500  # of each group: the newest
FRESH_S = 1.0
STEPS_IN = {Cause.TAKEOVER: "Takeover", Cause.HANDOVER: "Planned handover"}


class Group(Choice):
    SEVERE = auto()
    MINOR = auto()
    TAKEOVER = auto()
    HANDOVER = auto()
    TRANSITION = auto()
    UNWATCHED = auto()


class Entry(Record, frozen=True, kw_only=True, omit_defaults=True):
    group: Group
    unix: float
    title: str | None
    place: str | None = None
    end_unix: float | None = None
    ongoing: bool = False
    """With no end and not ongoing, its run stopped first."""
    clip: str | None = None
    """The run's id and the file's path in its folder."""
    clip_at_s: float = 0.0
    """Where in the clip it begins."""
    transition: Transition | None = None


@dataclass(frozen=True)
class _RunEntries:
    first_unix: float
    last_unix: float
    running: bool
    killed: bool
    entries: list[tuple[Entry, object, bool]]
    """Each with its subject, and whether it was going on when the run began."""


class Tonight:
    """Reads the disk, so it is for a worker thread. A run that is over is read once."""

    def __init__(self, config: Config) -> None:
        self.runs = runs_folder(config)
        self._hour = config.storage.rollover_hour
        self._lock = threading.Lock()
        self._read: dict[Path, _RunEntries | None] = {}
        self._folders: list[Path] = []
        self._run_id: str | None = None
        self._booth: BoothIdentity | None = None
        self._clips: set[str] = set()
        self._answer = 0.0, b""

    def night(self, run_id: str) -> date:
        """That of the present run, which may go on past the rollover hour."""
        known = (self.runs / run_id).exists()
        began = began_at(self.runs / run_id) if known else datetime.now()
        return night_of(began, self._hour)

    def encoded(self, run_id: str) -> bytes:
        with self._lock:
            if time.monotonic() > self._answer[0]:
                listing = msgspec.json.encode(self._listing(run_id))
                self._answer = time.monotonic() + FRESH_S, listing
            return self._answer[1]

    def clip_file(self, run_id: str, clip: str) -> Path | None:
        """Only a clip that is listed, and is where a clip should be."""
        if clip not in self._clips:
            self.encoded(run_id)
        if clip not in self._clips:
            return None
        path = (self.runs / clip).resolve()
        return path if path.is_relative_to((self.runs / clip.partition("/")[0]).resolve()) else None

    def _listing(self, run_id: str) -> dict[str, object]:
        runs, unreadable = self._runs(run_id)
        entries = sorted(_joined(runs), key=lambda entry: entry.unix, reverse=True)
        groups = {group: [each for each in entries if each.group is group] for group in Group}
        shown = [
            entry if entry.clip and (self.runs / entry.clip).exists() else replace(entry, clip=None)
            for own in groups.values()
            for entry in own[:MAX_ENTRIES]
        ]
        self._clips = {entry.clip for entry in shown if entry.clip}
        return {
            "since_unix": runs[0].first_unix if runs else None,
            "unreadable": unreadable,
            "counts": {group: len(own) for group, own in groups.items()},
            "entries": sorted(shown, key=lambda entry: entry.unix, reverse=True),
        }

    def _runs(self, run_id: str) -> tuple[list[_RunEntries], int]:
        """The booth's runs of this night, in order, and how many more cannot be read."""
        if run_id != self._run_id:
            try:
                with Run(self.runs / run_id) as run:
                    self._booth = BoothIdentity.of(run.config, run.header.origin.mode)
            except InputError:
                return [], 1
            night, self._run_id, self._read = self.night(run_id), run_id, {}
            self._folders = [
                folder
                for folder in list_runs(self.runs)
                if night_of(began_at(folder), self._hour) == night
            ]
        runs, unreadable = [], 0
        for folder in self._folders:
            try:
                if folder not in self._read or ((known := self._read[folder]) and known.running):
                    self._read[folder] = self._read_run(folder)
                runs.append(self._read[folder])
            except InputError:
                unreadable += 1
        return list(filter(None, runs)), unreadable

    def _read_run(self, folder: Path) -> _RunEntries | None:
        assert self._booth
        with Run(folder) as run:
            ours = BoothIdentity.of(run.config, run.header.origin.mode).matches(self._booth)
            return _entries_of(run) if ours else None


def _entries_of(run: Run) -> _RunEntries:
    created = datetime.fromisoformat(run.header.created_at).timestamp()
    anchors = [(anchor.t, anchor.unix) for anchor in run.anchors] or [(0.0, created)]
    facts = run.facts(*LISTED)
    clips = {(c.incident, c.tap, round(c.at_s / SAME_CLIP_S)): c for c in reversed(run.clips())}

    def unix(t: float) -> float:
        at_s, at_unix = anchors[max(bisect_right(anchors, (t,)) - 1, 0)]
        return at_unix + t - at_s

    def entry(
        group: Group, title: str | None, span: tuple[float, float | None], clip: tuple[str, Tap]
    ) -> Entry:
        start_s, end_s = span
        ended = None if end_s is None else unix(end_s)
        made = Entry(group=group, unix=unix(start_s), title=title, end_unix=ended)
        for nearby in 0, -1, 1:
            found = clips.get((*clip, round(start_s / SAME_CLIP_S) + nearby))
            if found and abs(found.at_s - start_s) < SAME_CLIP_S:
                file, at_s = f"{run.folder.name}/{found.file}", max(start_s - found.start_s, 0)
                return replace(made, clip=file, clip_at_s=at_s)
        return made

    entries: list[tuple[Entry, object, bool]] = []
    for alert in {(f.subject, f.start_s): f for f in facts if isinstance(f, Alert)}.values():
        group = Group.SEVERE if alert.severe else Group.MINOR
        span, clip = (alert.start_s, alert.end_s), (alert.kind.value, alert.tap or Tap.MASTER)
        made = entry(group, ALERTS[alert.kind].title, span, clip)
        carried = alert.raised_s <= 0
        entries.append((replace(made, place=alert.port or alert.tap), alert.subject, carried))
    for change, end_s in _spans(facts):
        carried = change.cause is Cause.START and change.t == 0
        if change.cause in STEPS_IN or carried:
            group = Group.TAKEOVER if change.cause is Cause.TAKEOVER else Group.HANDOVER
            title = STEPS_IN.get(change.cause)
            made = entry(group, title, (change.t, end_s), (change.cause.value, Tap.MASTER))
            entries.append((replace(made, place=change.control), change.owner, carried))
    for blend in {f.id: f for f in facts if isinstance(f, Transition)}.values():
        if blend.status not in transition_clips.UNSETTLED:
            span = blend.start_s, blend.t if blend.end_s is None else blend.end_s
            clip = transition_clips.INCIDENT, Tap.MASTER
            made = entry(Group.TRANSITION, "Transition", span, clip)
            entries.append((replace(made, transition=blend), None, False))
    running, killed = run.status is RunStatus.RUNNING, run.status is not RunStatus.FINISHED
    return _RunEntries(unix(0), unix(run.progress.duration_s), running, killed, entries)


def _spans(facts: Sequence[Fact]) -> Iterator[tuple[OwnerChange, float | None]]:
    changes: list[OwnerChange] = []
    for fact in facts:
        if isinstance(fact, OwnerChange):
            if fact.cause is Cause.WITHDRAWN:
                del changes[-1:]
            else:
                changes.append(fact)
    return zip(changes, [*(change.t for change in changes[1:]), None], strict=False)


def _joined(runs: Sequence[_RunEntries]) -> Iterator[Entry]:
    """What one run handed to the next is one entry."""
    unended: dict[object, Entry] = {}
    before = None
    for run in runs:
        if before and run.first_unix - before.last_unix >= MIN_DOWN_S:
            yield Entry(
                group=Group.UNWATCHED,
                unix=before.last_unix,
                end_unix=run.first_unix,
                title="The monitor was down",
                place="after a crash" if before.killed else None,
            )
        handed, unended, before = unended, {}, run
        for entry, subject, carried in run.entries:
            if carried and (first := handed.pop(subject, None)):
                group = entry.group if entry.group is Group.SEVERE else first.group
                entry = replace(first, group=group, end_unix=entry.end_unix)
            if entry.title is None:  # the owner at a run's start, who displaced nobody tonight
                continue
            if entry.end_unix is None:
                unended[subject] = entry
            else:
                yield entry
        yield from handed.values()
    for entry in unended.values():
        yield replace(entry, ongoing=bool(before and before.running))
