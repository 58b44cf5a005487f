"""Scores recorded audio, with its events, as a new run at full speed."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import closing
from itertools import accumulate
from pathlib import Path

import msgspec
import structlog
from msgspec.structs import replace

from monitor.engine import input_cuts_audio
from monitor.model.config import Config, MasterTap, Taps
from monitor.model.documents import convert
from monitor.model.errors import InputError
from monitor.model.progress import OnProgress
from monitor.model.taps import Tap
from monitor.report.result import Result, compute_result, store_result
from monitor.runtime.lookups import Lookups
from monitor.runtime.loop import Loop, Observer
from monitor.sources.events_file import GivenEvents, events_in_order
from monitor.sources.files import FileSource, GivenFiles
from monitor.sources.playback import Playback
from monitor.store.format import Mode, Origin, PinnedFile
from monitor.store.source_files import EVENTS, Copy, pin
from monitor.store.writer import RunWriter
from monitor.tracks.pool import Pool, log_problems, pool_builder

log = structlog.get_logger()

Parts = Path | Sequence[Path]
"""A recording: one file, or several that play in turn. `-` is standard input."""


def replay_source(
    reader: FileSource,
    config: Config,
    events: GivenEvents = None,
    *,
    files: Sequence[PinnedFile] = (),
    copies: Sequence[Copy] = (),
    store: bool = True,
    block_frames: int | None = None,
    on_progress: OnProgress | None = None,
    on_analysis: OnProgress | None = None,
) -> Result:
    """`files` are what the run is made from, and `copies` those that it keeps. Without `store`
    nothing is written, and the result has no clips."""
    if not config.taps.wired:
        config = replace(config, taps=_whole_file_as_master(reader))
    reader.select(config.taps)
    with events_in_order(events, config, lambda: reader.frames_read / reader.rate) as ordered:
        if isinstance(events, Path) and events.is_file():  # a pipe cannot be read twice
            files = [*files, pin(EVENTS, events)]
        pool = load_pool(config, [Path(file.path) for file in files], on_analysis)
        inputs = ((round(event.t * reader.rate), event) for event in ordered)
        source = Playback(reader, inputs, block_frames, on_progress, cuts=input_cuts_audio(config))
        with closing(source):
            base = events.parent if isinstance(events, Path) else Path()
            loop = Loop(Lookups(config, base), replay_observers(config, pool))
            origin = Origin(Mode.REPLAY, tuple(files))
            writer = RunWriter(
                config, reader.rate, origin, record=config.records, copies=copies, store=store
            )
            writer.pool_hash = pool.hash
            play_through(loop, source, writer)
    if store:
        return store_result(writer.folder)
    with writer.read() as run:
        return compute_result(run)


def play_through(loop: Loop, source: Playback, writer: RunWriter) -> None:
    with loop.running(writer):
        loop.play(source, lambda: source.ended)
        writer.file_hashes = source.reader.hashes()


def replay_files(
    audio: Parts | Mapping[str, Parts],
    config: Config,
    events: GivenEvents = None,
    *,
    fader: str | None = None,
    store: bool = True,
    block_frames: int | None = None,
    on_progress: OnProgress | None = None,
    on_analysis: OnProgress | None = None,
) -> Result:
    """`audio` is one recording with all the channels, or one for each tap."""
    by_tap = isinstance(audio, Mapping)
    # In the taps' own order, which puts the master first.
    named = sorted(audio.items(), key=_rank) if isinstance(audio, Mapping) else [("audio", audio)]
    recordings = {role: [each] if isinstance(each, Path) else each for role, each in named}
    with GivenFiles(recordings, config) as given:
        if by_tap:
            taps = _taps_of_files(list(recordings), given.reader.widths, config.taps, fader)
            config = replace(config, taps=taps)
        return replay_source(
            given.reader,
            config,
            events,
            files=given.pins,
            copies=given.copies,
            store=store,
            block_frames=block_frames,
            on_progress=on_progress,
            on_analysis=on_analysis,
        )


def _whole_file_as_master(reader: FileSource) -> Taps:
    [width] = reader.widths
    if width > 2:
        raise InputError(
            f"{reader.name} has {width} channels; give a config with -c whose [taps.master] and "
            "[taps.deck1] to [taps.deck4] say which is which"
        )
    return Taps(master=MasterTap(tuple(range(1, width + 1))))


def _rank(entry: tuple[str, Parts]) -> int:
    if entry[0] not in list(Tap):
        raise InputError(f"`{entry[0]}` is not a tap; use {', '.join(Tap)}")
    return list(Tap).index(Tap(entry[0]))


def _taps_of_files(
    taps: Sequence[str], widths: Sequence[int], configured: Taps, fader: str | None
) -> Taps:
    tables = {}
    for tap, width, end in zip(taps, widths, accumulate(widths), strict=True):
        if width > 2:
            raise InputError(f"the file for {tap} has {width} channels; a tap is mono or stereo")
        table = msgspec.to_builtins(getattr(configured, tap)) or {}
        if tap != Tap.MASTER and not table.setdefault("fader", fader):
            raise InputError(
                f"say whether {tap} is tapped before or after its fader: give --fader pre or "
                f"--fader post, or `fader` under [taps.{tap}] in a config"
            )
        tables[tap] = table | {"channels": list(range(end - width + 1, end + 1))}
    try:
        return convert(tables, Taps)
    except ValueError as error:
        raise InputError(str(error)) from error


def load_pool(
    config: Config, recordings: Collection[Path] = (), on_progress: OnProgress | None = None
) -> Pool:
    """Analyses whichever of the config's tracks are new. Empty if the config names none."""
    if not config.library.tracks:
        return Pool()
    builder = pool_builder(config, recordings)
    if builder.waiting and not on_progress:
        log.info("analysing tracks", count=len(builder.waiting))
    pool = builder.finish(on_progress)
    log_problems([*map(str, builder.problems)])
    if not pool.tracks:
        raise InputError(f"{', '.join(config.library.tracks)}: holds no track that can be used")
    return pool


def replay_observers(config: Config, pool: Pool) -> list[Observer]:
    if not pool.tracks:
        return []
    from monitor.runtime import recognition  # a run with no pool is spared it

    return [recognition.ReplayRecognition(config, recognition.kept_finder(pool.tracks))]
