"""Scores a stored run again, as a new run that names its source."""

import contextlib
import os
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import structlog
from msgspec.structs import replace

from monitor.engine import Desk, Reports
from monitor.model.alerts import Alert, AlertKind
from monitor.model.config import Config
from monitor.model.config_file import Changes, runs_folder, with_labels
from monitor.model.errors import InputError
from monitor.model.facts import ANALYSIS, Fact
from monitor.model.guard import Guard
from monitor.model.inputs import Input, Mapped, Reload, Start
from monitor.model.mix import MetricFailed
from monitor.model.ownership import ControlFact, Note
from monitor.report.result import Result, compute_result, store_result
from monitor.runtime.lookups import read_mappings
from monitor.runtime.replay import COMMIT_EVERY_INPUTS, OnProgress, Player
from monitor.runtime.session import NewRun, Session
from monitor.sources.files import FileSource, unchanged
from monitor.store.folders import check_runs_folder
from monitor.store.format import RECORDING, Mode, Origin
from monitor.store.run import Run, RunStatus, add_note, read_notes

# Scores a run's ownership again from its journal alone. What was heard is copied as it stands.

DESK_ALERTS = {AlertKind.MIDI_LOST, AlertKind.AI_LOST, AlertKind.STORAGE}


def rescore_ownership(source: Run, run: NewRun, inputs: Iterable[tuple[int, Input]]) -> Result:
    rate, progress, backlog = source.layout.rate, source.progress, run.backlog
    heard = [fact for fact in source.facts() if not _is_from_the_desk(fact)]
    backlog.frames, backlog.duration_s = progress.frames, progress.duration_s
    for readings in filter(len, source.readings()):
        backlog.add_readings(readings)
        run.journal.commit()
    for fact in heard:
        backlog.add_facts([fact])
        if backlog.facts % COMMIT_EVERY_INPUTS == 0:
            run.journal.commit()

    def failed(name: str, error: str) -> None:
        backlog.add_facts([MetricFailed(t=desk.latest_s, metric=name, error=error)])

    desk: Desk
    desk, reports = Desk(run.config, rate, Guard(failed)), Reports(run.config)
    alerts = deque(fact for fact in heard if isinstance(fact, Alert))

    def follow(frame: int) -> None:
        decided = []
        while alerts and round(alerts[0].t * rate) <= frame:
            decided.append(alerts.popleft())
        backlog.add_facts(desk.follow(decided, frame))

    for count, (frame, event) in enumerate(inputs):
        if not isinstance(event, Start):
            follow(frame)
        backlog.add_input(frame, event)
        for each in (event, *reports.within(event)):
            backlog.add_facts(desk.apply(each))
        if count % COMMIT_EVERY_INPUTS == 0:
            run.journal.commit()
    follow(progress.frames)
    backlog.add_facts(desk.control.finish(progress.duration_s))
    return run.end(None)


def _is_from_the_desk(fact: Fact) -> bool:
    return fact.kind in DESK_ALERTS if isinstance(fact, Alert) else isinstance(fact, ControlFact)


# Scores a stored run again, as a new run that names its source.

log = structlog.get_logger()

UNWRITTEN_S = 3  # the most that an unfinished run's recording trails its journal
NOT_AUDIO = ("midi", "osc", "ownership", "labels", "storage")
NO_CHANGES = Changes(Config(), {})


def replay_run(
    folder: Path,
    changes: Changes = NO_CHANGES,
    labels: Mapping[str, object] | None = None,
    *,
    block_frames: int | None = None,
    on_progress: OnProgress | None = None,
) -> Result:
    """Whatever `changes` leaves out stays as the run had it, reloads included."""
    with Run(folder) as source:
        if source.progress.lost_entries:
            raise InputError(
                f"{folder} lost {source.progress.lost_entries} journal entries while its disk was "
                "away, so it cannot be replayed; `setwatch report` still reads it"
            )
        if source.header.analysis != ANALYSIS:
            log.warning("the run was scored by another version, so results may differ")
        notes = _dated_notes(source)
        config = with_labels(_merged(source, changes), labels or {})
        check_runs_folder(runs_folder(config))
        mappings = read_mappings(config) if "midi" in changes.tables else None
        inputs = _inputs(source, changes, mappings)
        origin = Origin(Mode.REPLAY, source.header.origin.files, source.header.run_id)
        if tape := _audio_of(source, config):
            session = Session(config, tape.rate, origin, record=False)
            run = session.run
            _inherit(source, run)
            player = Player(session, tape, block_frames, on_progress, source.progress.frames)
            result = player.play(inputs)
        else:
            log.warning("the run has no whole recording, so only its ownership is scored again")
            kept = replace(source.config, **{key: getattr(config, key) for key in NOT_AUDIO})
            analysis = source.header.analysis | {"control": ANALYSIS["control"]}
            run = NewRun(kept, source.layout.rate, replace(origin, mode=Mode.OWNERSHIP), analysis)
            _inherit(source, run)
            result = rescore_ownership(source, run, inputs)
    return _with_notes(result, run.folder, notes) if notes else result


def _merged(source: Run, changes: Changes) -> Config:
    """The new run goes beside its source, if it can and the changes name no other folder."""
    config = changes.over(source.config)
    here = source.folder.resolve().parent
    beside = str(here) if os.access(here, os.W_OK) else None
    storage = replace(config.storage, dir=changes.config.storage.dir or beside)
    return replace(config, audio=source.config.audio, storage=storage)


def _inputs(
    source: Run, changes: Changes, mappings: list[Mapped] | None
) -> Iterator[tuple[int, Input]]:
    in_force = changes.over(source.config).public()
    for frame, event in source.inputs():
        if changes.tables and isinstance(event, Reload):
            before, in_force = in_force, changes.over(event.config).public()
            if in_force != before:
                yield frame, replace(event, config=in_force)
        elif mappings is None or not isinstance(event, Mapped):
            yield frame, event
        if mappings and isinstance(event, Start):
            yield from ((frame, mapped) for mapped in mappings)


def _audio_of(source: Run, config: Config) -> FileSource | None:
    """The run's recording or, failing that, the files that it was made from, if unchanged."""
    allowance = 0 if source.status is RunStatus.FINISHED else UNWRITTEN_S * source.layout.rate
    files = [file for file in source.header.origin.files if file.role != "events"]
    tape, channels = None, None
    with contextlib.suppress(InputError):
        recording = FileSource([source.folder / RECORDING])
        if recording.frames >= source.heard_frames - allowance:
            tape, channels = recording, source.config.taps.channels
    if not tape and files and all(map(unchanged, files)):
        unhashed = [file.role for file in files if not file.blake3]
        tape = FileSource([Path(file.path) for file in files], unhashed)
    if tape:
        tape.select(config.taps, channels)
    return tape


def _inherit(source: Run, run: NewRun) -> None:
    """The new run shares the source's clock and recording."""
    for anchor in source.anchors:
        run.backlog.add_anchor(anchor)
    run.journal.commit()
    if run.config.taps.channels == source.config.taps.channels:
        with contextlib.suppress(OSError):  # there may be none, or it may be on another disk
            (run.folder / RECORDING).hardlink_to(source.folder / RECORDING)


def _dated_notes(source: Run) -> list[Note]:
    """Each with its takeover's start, since other thresholds may number the takeovers anew."""
    takeovers = compute_result(source).takeovers if read_notes(source.folder) else []
    return [replace(note, start_s=one.start_s) for one in takeovers for note in one.notes]


def _with_notes(result: Result, folder: Path, notes: list[Note]) -> Result:
    numbers = {takeover.start_s: takeover.number for takeover in result.takeovers}
    for note in notes:
        if note.start_s in numbers:
            add_note(folder, replace(note, takeover=numbers[note.start_s]))
    return store_result(folder)
