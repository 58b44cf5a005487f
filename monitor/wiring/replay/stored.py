"""Scores a stored run again, as a new run that names its source."""

import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path

import structlog
from msgspec.structs import replace

from monitor.config import Config
from monitor.config.load import with_labels
from monitor.config.runs import Labels
from monitor.errors import InputError
from monitor.evaluate.result import Result
from monitor.facts import ANALYSIS
from monitor.inputs import Input, Mapped, Reload, Start
from monitor.store.format import RECORDING, Mode, Origin
from monitor.store.notes import add_note, read_notes
from monitor.store.run import Run, Status
from monitor.wiring.new_run import NewRun
from monitor.wiring.references import read_mappings
from monitor.wiring.replay.ownership_only import rescore_ownership
from monitor.wiring.replay.player import OnProgress, Player
from monitor.wiring.replay.tape import Tape, pin
from monitor.wiring.session import Session

log = structlog.get_logger()

UNWRITTEN_S = 3  # the most that an unfinished run's recording trails its journal
NOT_AUDIO = ("midi", "osc", "ownership", "labels", "storage")


def replay_run(
    folder: Path,
    given: Config | None = None,
    labels: Mapping[str, object] | None = None,
    *,
    block_frames: int | None = None,
    on_progress: OnProgress | None = None,
) -> Result:
    """With no config, the run's own is used, reloads included."""
    with Run(folder) as source:
        if source.progress.lost_entries:
            raise InputError(
                f"{folder} lost {source.progress.lost_entries} journal entries while its disk was "
                "away, so it cannot be replayed; `setwatch report` still reads it"
            )
        if source.header.analysis != ANALYSIS:
            log.warning("the run was scored by another version, so results may differ")
        config = with_labels(_merged(source, given), labels or {})
        inputs = _inputs(source, given, read_mappings(given) if given and given.midi else None)
        origin = Origin(Mode.REPLAY, source.header.origin.files, source.header.run_id)
        tape = _audio_of(source, config)
        if tape is None:
            log.warning("the run has no whole recording, so only its ownership is scored again")
            kept = replace(source.config, **{key: getattr(config, key) for key in NOT_AUDIO})
            run = NewRun(kept, source.layout.rate, replace(origin, mode=Mode.OWNERSHIP))
            _inherit(source, run, same_scoring=given is None)
            return rescore_ownership(source, run, inputs)

        session = Session(config, tape.rate, origin, record=False)
        _inherit(source, session.run, same_scoring=given is None)
        player = Player(session, tape, block_frames, on_progress, source.progress.frames)
        return player.play(inputs)


def _merged(source: Run, given: Config | None) -> Config:
    """A new config brings the thresholds. Wiring and labels that it leaves out are the run's."""
    old, new = source.config, given or source.config
    here = str(source.folder.resolve().parent)
    return replace(
        new,
        audio=old.audio,
        taps=new.taps if new.taps.wired else old.taps,
        midi=new.midi or old.midi,
        osc=new.osc or old.osc,
        labels=old.labels if new.labels == Labels() else new.labels,
        storage=replace(new.storage, dir=(given and given.storage.dir) or here),
    )


def _inputs(
    source: Run, given: Config | None, mappings: list[Mapped] | None
) -> Iterator[tuple[int, Input]]:
    for frame, event in source.inputs():
        if given and isinstance(event, Reload):
            continue
        if mappings is None or not isinstance(event, Mapped):
            yield frame, event
        if mappings and isinstance(event, Start):
            yield from ((frame, mapped) for mapped in mappings)


def _audio_of(source: Run, config: Config) -> Tape | None:
    """The run's recording or, failing that, the files that it was made from, if unchanged."""
    heard = source.progress.frames - sum(frames for _, frames in source.gaps)
    allowance = 0 if source.status is Status.FINISHED else UNWRITTEN_S * source.layout.rate
    files = [file for file in source.header.origin.files if file.role != "events"]
    tape, channels = None, None
    with contextlib.suppress(InputError):
        recording = Tape([source.folder / RECORDING])
        if recording.frames >= heard - allowance:
            tape, channels = recording, source.config.taps.channels
    with contextlib.suppress(OSError):
        if not tape and files and all(pin(file.role, Path(file.path)) == file for file in files):
            tape = Tape([Path(file.path) for file in files])
    if tape:
        tape.select(config.taps, channels)
    return tape


def _inherit(source: Run, run: NewRun, *, same_scoring: bool) -> None:
    """The new run shares the source's clock and recording, and its notes if those still apply."""
    for anchor in source.anchors:
        run.backlog.add_anchor(anchor)
    run.journal.commit()
    if same_scoring:
        for note in read_notes(source.folder):
            add_note(run.folder, note)
    if run.config.taps.channels == source.config.taps.channels:
        with contextlib.suppress(OSError):  # there may be none, or it may be on another disk
            (run.folder / RECORDING).hardlink_to(source.folder / RECORDING)
