"""Scores audio files, with their events, as a new run."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from pathlib import Path

import msgspec
from msgspec.structs import replace

from monitor.config import Config
from monitor.config.audio import MasterTap, Taps
from monitor.documents import convert
from monitor.errors import InputError
from monitor.evaluate.result import Result
from monitor.events import FileEvent, Track
from monitor.inputs import Input, Start
from monitor.library.catalogue import Catalogue
from monitor.store.format import Mode, Origin
from monitor.taps import Tap
from monitor.wiring.references import from_sender, look_up, open_catalogue, read_mappings
from monitor.wiring.replay.events_file import events_in_order
from monitor.wiring.replay.pins import pin, pin_unread
from monitor.wiring.replay.player import OnProgress, Player
from monitor.wiring.replay.tape import Tape
from monitor.wiring.session import Session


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
    tape = Tape(list(files.values()), roles=list(files))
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


def _whole_file_as_master(tape: Tape) -> Taps:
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
