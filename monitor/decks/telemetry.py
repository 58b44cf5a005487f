"""Decodes the SysEx of the Mixxx mapping (configs/mixxx/setwatch.js).

A snapshot, which becomes declared events:

    F0 7D "S" "W", the version,
    flags (1: Auto DJ is on, 2: the decks were read at one instant, 4: changes are reported)
    for each loaded deck:
        its number, flags (1: playing, 2: key lock), a count of loads, Mixxx's number for the key
        *position, *rate, *the file's BPM, *the beats before and *after the position, *pitch shift
    F7

A report of changes to the mix controls, in which takeovers are found:

    F0 7D "S" "C", the version, how many decks are loaded
    for each of them: its number, flags (1: playing, 2: sync), *seconds to its outro, *to its end
    for each change: the deck or effect unit or 0, the `MixxxControl`, *the value before, *after
    F7

Those with a star are hundred-thousandths, plus 2**34, in five 7-bit digits with the highest first.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from monitor.decks.keys import Key
from monitor.model.events import DAY_S, Autopilot, Midi, Producer, Track, Transport
from monitor.model.taps import Tap

SOURCE = "mixxx"
HEADER = (0xF0, 0x7D, *b"SW")  # 7D is the manufacturer number for non-commercial use
CHANGES_HEADER = (0xF0, 0x7D, *b"SC")
VERSION = 1
ENTRY_BYTES = 12
SYSEX_END = 0xF7
DIGITS = 5
DECK_BYTES = 4 + 6 * DIGITS
DECKS = dict(enumerate((Tap.DECK1, Tap.DECK2, Tap.DECK3, Tap.DECK4), start=1))
MAX_RATE = 100
MIN_BPM, MAX_BPM = 20, 500
GRID_TOLERANCE_S = 0.0002


def mixxx_key(number: int, shift: int = 0) -> str | None:
    """Mixxx counts the major keys from C = 1, then the minor ones. 0 is no key."""
    if not 1 <= number <= 24:
        return None
    return str(Key((number - 1) % 12, minor=number > 12).transposed(shift))


class _Grid(NamedTuple):
    bpm: float
    first_beat_s: float

    def has_beat_at(self, time_s: float) -> bool:
        return abs(math.remainder(time_s - self.first_beat_s, 60 / self.bpm)) < GRID_TOLERANCE_S


@dataclass(frozen=True)
class _Reading:
    playing: bool
    keylock: bool
    loads: int
    file_key: int
    position_s: float
    rate: float
    file_bpm: float
    beat_before_s: float
    beat_after_s: float
    pitch: float
    """Semitones from the file's pitch, whether by the rate or by the key controls."""

    @property
    def key(self) -> str | None:
        """The key at rate 1. The mix metrics add the rate's own shift from the transport."""
        by_rate = 0 if self.keylock or not self.rate else 12 * math.log2(abs(self.rate))
        return mixxx_key(self.file_key, shift=round(self.pitch - by_rate))

    def continues(self, earlier: "_Reading") -> bool:
        """Just after a load Mixxx may still show the last track's key, which must not stick."""
        return self.loads == earlier.loads and bool(self.file_key or not earlier.file_key)

    def grid(self, known: _Grid | None) -> _Grid | None:
        """The grid around the playhead: the known one for as long as it fits."""
        beat_s = self.beat_after_s - self.beat_before_s
        if not 60 / MAX_BPM <= beat_s <= 60 / MIN_BPM:
            return known
        if known and _same_beat(known.bpm, beat_s) and known.has_beat_at(self.beat_before_s):
            return known
        # The file's BPM is exact on a constant grid, but only an average on a variable one.
        exact = MIN_BPM <= self.file_bpm <= MAX_BPM and _same_beat(self.file_bpm, beat_s)
        bpm = self.file_bpm if exact else 60 / beat_s
        return _Grid(bpm, self.beat_before_s % (60 / bpm))


@dataclass(frozen=True)
class _Deck:
    reading: _Reading
    grid: _Grid | None


class Telemetry:
    """Reads one telemetry port. With `decks`, the other decks are left out."""

    def __init__(self, decks: Collection[Tap] | None = None) -> None:
        self.malformed = 0
        self._wanted = [deck for deck in DECKS.values() if decks is None or deck in decks]
        self._auto_dj: bool | None = None
        self._decks: dict[Tap, _Deck] = {}
        self._snapshots = 0

    def read(self, message: Midi) -> list[Autopilot | Track | Transport]:
        if message.data[: len(HEADER)] != HEADER:
            return []
        try:
            auto_dj, simultaneous, readings = _decode(message.data[len(HEADER) :])
        except ValueError:
            self.malformed += 1
            return []
        events: list[Autopilot | Track | Transport] = []
        if auto_dj != self._auto_dj:
            self._auto_dj = auto_dj
            events.append(Autopilot(auto_dj, t=message.t, on_arrival=True, source=SOURCE))
        self._snapshots += 1
        snapshot = self._snapshots if simultaneous else None
        for deck in self._wanted:
            events += self._follow(deck, readings.get(deck), message.t, snapshot)
        return events

    def disconnected(self, t: float) -> list[Autopilot]:
        """The port has gone, and its claim with it. Whatever comes next is reported afresh."""
        claimed, self._auto_dj = self._auto_dj, None
        self._decks.clear()
        return [Autopilot(False, t=t, source=SOURCE)] if claimed else []

    def _follow(
        self, deck: Tap, now: _Reading | None, t: float, snapshot: int | None
    ) -> list[Track | Transport]:
        def transport(reading: _Reading, playing: bool) -> Transport:
            return Transport(
                deck,
                playing,
                reading.position_s,
                reading.rate,
                reading.keylock,
                snapshot,
                t=t,
                on_arrival=True,
                source=SOURCE,
                producer=Producer.TELEMETRY,
            )

        before = self._decks.pop(deck, None)
        if now is None:
            return [transport(before.reading, False)] if before and before.reading.playing else []
        if before and not now.continues(before.reading):
            before = None
        grid = now.grid(before.grid if before else None)
        self._decks[deck] = _Deck(now, grid)
        events: list[Track | Transport] = []
        if before is None or (grid, now.key) != (before.grid, before.reading.key):
            events.append(_track(deck, grid, now.key, t, same_track=before is not None))
        if now.playing or before is None or now != before.reading:
            events.append(transport(now, now.playing))
        return events


def _track(deck: Tap, grid: _Grid | None, key: str | None, t: float, same_track: bool) -> Track:
    return Track(
        deck,
        bpm=grid.bpm if grid else None,
        first_beat_s=grid.first_beat_s if grid else None,
        key=key,
        key_model=SOURCE if key else None,
        same_track=same_track,
        t=t,
        on_arrival=True,
        source=SOURCE,
        producer=Producer.TELEMETRY,
    )


def _same_beat(bpm: float, beat_s: float) -> bool:
    return abs(60 / bpm - beat_s) < GRID_TOLERANCE_S


def _decode(data: Sequence[int]) -> tuple[bool, bool, dict[Tap, _Reading]]:
    """Reads what follows the header. Raises ValueError if it is no snapshot."""
    version, flags, *body, end = data
    if version != VERSION or end != SYSEX_END or len(body) % DECK_BYTES or max(data[:-1]) > 127:
        raise ValueError("not a whole snapshot of this version")
    readings = {}
    for start in range(0, len(body), DECK_BYTES):
        number, deck_flags, loads, key, *digits = body[start : start + DECK_BYTES]
        numbers = (_number(digits[at : at + DIGITS]) for at in range(0, len(digits), DIGITS))
        reading = _Reading(bool(deck_flags & 1), bool(deck_flags & 2), loads, key, *numbers)
        if number not in DECKS or abs(reading.position_s) > DAY_S or abs(reading.rate) > MAX_RATE:
            raise ValueError("out of range")
        readings[DECKS[number]] = reading
    return bool(flags & 1), bool(flags & 2), readings


def _number(digits: Sequence[int]) -> float:
    whole = sum(digit << 7 * place for place, digit in enumerate(reversed(digits)))
    return (whole - (1 << 34)) / 100_000


class MixxxControl(IntEnum):
    """Values run from 0 to 1, except for a seek (seconds) and the rate (a ratio)."""

    SEEK = 0
    LOAD = 1
    """0 after an eject."""
    PLAY = 2
    VOLUME = 3
    GAIN = 4
    LOW_EQ = 5
    MID_EQ = 6
    HIGH_EQ = 7
    EQ_KILL = 8
    FILTER = 9
    FILTER_SWITCH = 10
    MUTE = 11
    RATE = 12
    SYNC = 13
    LOOP = 14
    LOOP_POINTS = 15
    NUDGE = 16
    SCRATCH = 17
    PITCH = 18
    ANALYSIS = 19
    """No control: the track's tempo or its cue points, to which Mixxx may react."""
    CROSSFADER = 32
    MASTER_GAIN = 33
    AUTO_DJ = 34
    AUTO_DJ_SKIP = 35
    EFFECT_MIX = 36
    EFFECT_SWITCH = 37
    SAMPLER = 38
    """One of them has started."""

    @property
    def on_deck(self) -> bool:
        return self < MixxxControl.CROSSFADER


_CONTROLS = {control.value: control for control in MixxxControl}
Target = tuple[int, MixxxControl]


class Change(NamedTuple):
    number: int
    control: MixxxControl
    before: float
    after: float

    @property
    def target(self) -> Target:
        return self.number, self.control

    @property
    def stops(self) -> bool:
        return self.control is MixxxControl.PLAY and not self.after

    @property
    def label(self) -> str:
        name = self.control.name.lower().replace("_", " ")
        name = name.replace("eq", "EQ").replace("auto dj", "Auto DJ")
        if not self.number:
            return name
        return f"{'deck' if self.control.on_deck else 'unit'} {self.number} {name}"


class DeckStatus(NamedTuple):
    playing: bool = False
    synced: bool = False
    until_outro_s: float = math.inf
    until_end_s: float = math.inf


class ChangeReport(NamedTuple):
    decks: dict[int, DeckStatus]
    changes: list[Change]

    def deck(self, number: int) -> DeckStatus:
        return self.decks.get(number) or DeckStatus()


class MixxxStatus(NamedTuple):
    auto_dj: bool
    reports_changes: bool
    """The mapping of setwatch 0.3 does not."""


def read_status(data: tuple[int, ...]) -> MixxxStatus | None:
    """What a snapshot says of Mixxx itself. None for any other message."""
    if data[:5] != (*HEADER, VERSION) or len(data) % DECK_BYTES != 7 or data[-1] != SYSEX_END:
        return None
    return MixxxStatus(auto_dj=bool(data[5] & 1), reports_changes=bool(data[5] & 4))


def read_changes(data: tuple[int, ...]) -> ChangeReport | None:
    """None for any other message. Raises ValueError for a damaged report."""
    if data[: len(CHANGES_HEADER)] != CHANGES_HEADER:
        return None
    version, loaded, *body, end = data[len(CHANGES_HEADER) :]
    whole = end == SYSEX_END and not len(body) % ENTRY_BYTES and max(data[1:-1]) <= 127
    if version != VERSION or not whole or loaded * ENTRY_BYTES > len(body):
        raise ValueError("not a whole report of this version")
    report = ChangeReport({}, [])
    for index, at in enumerate(range(0, len(body), ENTRY_BYTES)):
        number, code, *digits = body[at : at + ENTRY_BYTES]
        values = _number(digits[:DIGITS]), _number(digits[DIGITS:])
        control = _CONTROLS.get(code)  # a later mapping may report more
        if number not in DECKS and (number or index < loaded or code < MixxxControl.CROSSFADER):
            raise ValueError("no such deck")
        if index < loaded:
            report.decks[number] = DeckStatus(bool(code & 1), bool(code & 2), *values)
        elif control is not None:
            report.changes.append(Change(number, control, *values))
    return report
