"""Scores a stored run again, as a new run that names its source."""

import os
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path

import structlog
from msgspec.structs import replace

from monitor.engine import CONTROL, Engine, input_cuts_audio
from monitor.model.alerts import Alert, AlertKind
from monitor.model.config import Config
from monitor.model.config_file import Changes, runs_folder, with_labels, with_tracks
from monitor.model.errors import InputError
from monitor.model.facts import ANALYSIS, Fact
from monitor.model.inputs import Gap, Input, Mapped, ObserverFailed, Reload, Start
from monitor.model.mix import MetricFailed
from monitor.model.ownership import Note, OwnershipFact
from monitor.model.progress import OnProgress
from monitor.model.recognition import Recognised
from monitor.report.result import Result, compute_result, store_result
from monitor.runtime.lookups import read_mappings
from monitor.runtime.loop import Loop
from monitor.runtime.replay import load_pool, play_through, replay_observers
from monitor.sources.files import FileSource
from monitor.sources.playback import Playback
from monitor.store.audio import open_recording
from monitor.store.folders import check_runs_folder
from monitor.store.format import FLOAT_RECORDING, RECORDING, Mode, Origin
from monitor.store.run import Run, RunStatus, add_note, read_notes
from monitor.store.source_files import copy_name, find_audio
from monitor.store.writer import RunWriter
from monitor.tracks.pool import Pool

log = structlog.get_logger()

UNWRITTEN_S = 3  # the most that an unfinished run's recording trails its journal
NOT_AUDIO = ("midi", "osc", "ownership", "labels", "storage")
NO_CHANGES = Changes(Config(), {})


def replay_run(
    folder: Path,
    changes: Changes = NO_CHANGES,
    labels: Mapping[str, object] | None = None,
    *,
    tracks: Sequence[Path] = (),
    block_frames: int | None = None,
    on_progress: OnProgress | None = None,
    on_analysis: OnProgress | None = None,
) -> Result:
    """Whatever `changes` leaves out stays as the run had it, reloads included.

    The music is recognised again only if `tracks` are given, or `changes` names others.
    """
    with Run(folder) as source:
        if source.progress.lost_entries:
            raise InputError(
                f"{folder} lost {source.progress.lost_entries} journal entries while its disk was "
                "away, so it cannot be replayed; `setwatch report` still reads it"
            )
        if source.header.analysis != ANALYSIS:
            log.warning("the run was scored by another version, so results may differ")
        notes = _dated_notes(source)
        config = with_tracks(with_labels(_merged(source, changes), labels or {}), tracks)
        check_runs_folder(runs_folder(config))
        mappings = read_mappings(config) if "midi" in changes.tables else None
        inputs = _inputs(source, changes, mappings)
        new_pool = bool(tracks) or config.library.tracks != source.config.library.tracks
        origin = Origin(Mode.REPLAY, source.header.origin.files, source.header.run_id)
        origin = replace(origin, source_cut_short=source.cut_short)
        if reader := _audio_of(source, config):
            recordings = [Path(file.path) for file in origin.files]
            pool = load_pool(config, recordings, on_analysis) if new_pool else Pool()
            if new_pool:
                inputs = (each for each in inputs if not isinstance(each[1], Recognised))
            frames, cuts = source.progress.frames, input_cuts_audio(config)
            playback = Playback(reader, inputs, block_frames, on_progress, frames, cuts)
            with closing(playback):
                writer = RunWriter(config, reader.rate, origin)
                _inherit(source, writer)
                if new_pool:
                    writer.pool_hash = pool.hash
                play_through(Loop(None, replay_observers(config, pool)), playback, writer)
        elif tracks:
            raise InputError(f"{folder} has no whole recording in which to recognise the tracks")
        else:
            log.warning("the run has no whole recording, so only its ownership is scored again")
            kept = replace(source.config, **{key: getattr(config, key) for key in NOT_AUDIO})
            analysis = source.header.analysis | {"control": ANALYSIS["control"]}
            origin = replace(origin, mode=Mode.OWNERSHIP)
            writer = RunWriter(kept, source.layout.rate, origin, analysis=analysis)
            _inherit(source, writer)
            _rescore_ownership(source, writer, inputs)
    result = store_result(writer.folder)
    return _with_notes(result, writer.folder, notes) if notes else result


def _rescore_ownership(source: Run, writer: RunWriter, inputs: Iterable[tuple[int, Input]]) -> None:
    """From the journal alone. What the audio gave is copied as it stands."""
    rate, progress, backlog = source.layout.rate, source.progress, writer.backlog
    copied = [fact for fact in source.facts() if _needs_audio(fact)]
    backlog.frames, backlog.duration_s = progress.frames, progress.duration_s
    for readings in filter(len, source.readings()):
        backlog.add_readings(readings)
        writer.journal.commit()
    for fact in copied:
        backlog.add_facts([fact])
        writer.keep_up()

    engine = Engine(writer.config, rate, audio=False)
    alerts = deque(fact for fact in copied if isinstance(fact, Alert))
    for frame, event in inputs:
        if not isinstance(event, Start):
            backlog.add_facts(engine.follow_until(alerts, frame))
        backlog.add_input(frame, event)
        if not isinstance(event, Gap | ObserverFailed):
            backlog.add_facts(engine.apply(event))
        writer.keep_up()
    backlog.add_facts(engine.follow_until(alerts, progress.frames))
    backlog.add_facts(engine.finish())
    writer.end()


def _needs_audio(fact: Fact) -> bool:
    if isinstance(fact, Alert):
        return fact.kind not in (AlertKind.MIDI_LOST, AlertKind.AI_LOST, AlertKind.STORAGE)
    if isinstance(fact, MetricFailed):
        return fact.metric != CONTROL
    return not isinstance(fact, OwnershipFact)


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
    """The run's recording or, failing that, the files that it was made from, or its copies."""
    allowance = 0 if source.status is RunStatus.FINISHED else UNWRITTEN_S * source.layout.rate
    if recording := open_recording(source):
        if recording.frames >= source.heard_frames - allowance:
            reader = FileSource(recording, f"the recording in {source.folder}")
            reader.select(config.taps, source.config.taps.channels)
            return reader
        recording.close()
    pins = source.header.origin.files
    if not (files := find_audio(source.folder, pins)):
        return None
    reader = FileSource.open(files, hashed=not all(pin.blake3 for pin in pins))
    reader.select(config.taps)
    return reader


def _inherit(source: Run, writer: RunWriter) -> None:
    """The new run shares the source's clock, audio and pool."""
    writer.pool_hash = source.ending.hashes.get("pool", "") if source.ending else ""
    for anchor in source.anchors:
        writer.backlog.add_anchor(anchor)
    writer.journal.commit()
    names = [copy_name(file) for file in source.header.origin.files]
    if writer.config.taps.channels == source.config.taps.channels:
        names += [RECORDING, FLOAT_RECORDING]
    for name in names:
        with suppress(OSError):  # it may be on another disk
            if (source.folder / name).exists():
                (writer.folder / name).parent.mkdir(exist_ok=True)
                (writer.folder / name).hardlink_to(source.folder / name)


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
