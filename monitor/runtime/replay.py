"""Scores audio files, with their events, as a new run at full speed."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import accumulate
from pathlib import Path

import msgspec
import structlog
from msgspec.structs import replace

from monitor.model.config import Config, MasterTap, Taps
from monitor.model.documents import convert
from monitor.model.errors import InputError
from monitor.model.events import FileEvent, Track
from monitor.model.inputs import Input, Start, StorageStatus
from monitor.model.taps import READINGS_PER_S, Block, Tap
from monitor.model.words import printable
from monitor.report.result import Result
from monitor.runtime.lookups import from_sender, look_up, open_catalogue, read_mappings
from monitor.runtime.session import Session
from monitor.sources.events_file import events_in_order
from monitor.sources.files import FileSource, pin, pin_unread
from monitor.store.format import INTERRUPTED, Mode, Origin
from monitor.store.journal import StorageError
from monitor.tracks.catalogue import Catalogue

# Plays a tape and its inputs through a session at full speed.

OnProgress = Callable[[float, float], None]
"""Takes the seconds done and the seconds in all."""

READINGS_PER_BLOCK = 5  # six channels of this still fit a core's cache
COMMIT_EVERY_S = 60
COMMIT_EVERY_INPUTS = 2000


log = structlog.get_logger()


class Player:
    def __init__(
        self,
        session: Session,
        tape: FileSource,
        block_frames: int | None = None,
        on_progress: OnProgress | None = None,
        stored_frames: int | None = None,
    ) -> None:
        """`stored_frames` is the length of the run being replayed. A file's run ends with it."""
        self._session = session
        self._tape = tape
        self._block_frames = block_frames or tape.rate * READINGS_PER_BLOCK // READINGS_PER_S
        self._on_progress = on_progress
        self._stored_frames = stored_frames
        self._rest: Block | None = None
        self._commit_at_s = 0
        self._trouble: str | None = None

    def play(self, inputs: Iterable[tuple[int, Input]]) -> Result:
        run = self._session.run
        try:
            for count, (frame, event) in enumerate(inputs):
                if not self._play_to(frame):
                    break
                self._session.apply(event)
                if count % COMMIT_EVERY_INPUTS == 0:
                    run.journal.commit()
            self._play_to(sys.maxsize if self._stored_frames is None else self._stored_frames)
            self._session.finish()
            self._write_audio()
            run.file_hashes = self._tape.hashes()
            return run.end(self._session.audio_writer.recording)
        except BaseException as error:
            cause = INTERRUPTED if isinstance(error, KeyboardInterrupt) else str(error)
            with suppress(StorageError):
                run.end(None, failure=printable(cause) or type(error).__name__)
            raise
        finally:
            self._tape.close()

    def _play_to(self, frame: int) -> bool:
        """False if the run ended first."""
        engine = self._session.engine
        # Clips are cut between blocks, so a long block is fed a second at a time.
        while (wanted := min(frame - engine.frame, self._tape.rate)) > 0:
            block = self._tape.read(self._block_frames) if self._rest is None else self._rest
            if not len(block):
                # A killed run's recording can end a moment before its inputs, which still count.
                return self._stored_frames is not None
            self._rest = block[wanted:] if len(block) > wanted else None
            self._session.feed(block[:wanted])
            if self._rest is None:
                self._keep_up()
        return True

    def _keep_up(self) -> None:
        now = self._session.engine.now
        audio_writer = self._session.audio_writer
        if (
            audio_writer.waiting_frames >= self._tape.rate
            or audio_writer.has_cuts
            or audio_writer.trouble
        ):
            self._write_audio()
        if now >= self._commit_at_s:
            self._commit_at_s += COMMIT_EVERY_S
            self._session.run.journal.commit()
            if self._on_progress:
                self._on_progress(now, (self._stored_frames or self._tape.frames) / self._tape.rate)

    def _write_audio(self) -> None:
        audio_writer = self._session.audio_writer
        audio_writer.write()
        if audio_writer.trouble == self._trouble:
            return
        self._trouble = audio_writer.trouble
        log.warning(audio_writer.trouble or "audio is being kept again")
        if self._stored_frames is None:  # a stored run's alerts are its own, not this disk's
            self._session.apply(StorageStatus(audio_writer.trouble, t=self._session.engine.now))


# Scores audio files, with their events, as a new run.


def replay_files(
    audio: Path | Mapping[str, Path],
    config: Config,
    events_file: Path | None = None,
    *,
    fader: str | None = None,
    block_frames: int | None = None,
    on_progress: OnProgress | None = None,
) -> Result:
    """`audio` is one file with all the channels, or one file per tap."""
    # In the taps' own order, which puts the master first.
    files = {"audio": audio} if isinstance(audio, Path) else dict(sorted(audio.items(), key=_rank))
    tape = FileSource(list(files.values()), roles=list(files))
    if not isinstance(audio, Path):
        config = replace(config, taps=_taps_of_files(list(files), tape.widths, config.taps, fader))
    elif not config.taps.wired:
        config = replace(config, taps=_whole_file_as_master(tape))
    tape.select(config.taps)

    with events_in_order(events_file, config, tape.frames / tape.rate) as events:
        opening: list[Input] = [Start(), *read_mappings(config)]
        base = events_file.parent if events_file else Path()
        inputs = _scheduled(opening, events, tape.rate, open_catalogue(config), base)

        pins = [pin_unread(role, path) for role, path in files.items()]
        if events_file and events_file.is_file():  # a pipe cannot be read twice
            pins.append(pin("events", events_file))
        origin = Origin(Mode.REPLAY, tuple(pins))
        session = Session(config, tape.rate, origin, record=config.records)
        return Player(session, tape, block_frames, on_progress).play(inputs)


def _scheduled(
    opening: Sequence[Input],
    events: Iterable[FileEvent],
    rate: int,
    catalogue: Catalogue,
    base: Path,
) -> Iterator[tuple[int, Input]]:
    yield from ((0, event) for event in opening)
    for event in events:
        frame = round(event.t * rate)
        yield frame, from_sender(event)
        if isinstance(event, Track):
            yield from ((frame, found) for found in look_up(catalogue, event, base))


def _whole_file_as_master(tape: FileSource) -> Taps:
    [width] = tape.widths
    if width > 2:
        raise InputError(
            f"{tape.name} has {width} channels; give a config with -c whose [taps.master] and "
            "[taps.deck1] to [taps.deck4] say which is which"
        )
    return Taps(master=MasterTap(tuple(range(1, width + 1))))


def _rank(entry: tuple[str, Path]) -> int:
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
