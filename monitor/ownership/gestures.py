"""Finds a hand's gestures in the messages of a human's port."""

from bisect import bisect_left
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from math import inf

from monitor.model.midi import (
    AFTERTOUCH,
    BEND,
    CC,
    DATA_ENTRY,
    FINE_OFFSET,
    NOTE,
    PROGRAM,
    TOP,
    Address,
    describe,
    kind_of,
    nrpn_address,
)
from monitor.model.ownership import UNKNOWN, ControlMap, ControlMemory, ControlSpec, Kind
from monitor.ownership.detectors import (
    CHATTER_STEPS,
    GLIDE_STRIDE,
    JITTER_STEPS,
    LONGEST_PAUSE_S,
    ONE_TICK,
    TAP_GAP_S,
    TICKS,
    UNBROKEN_S,
    BinaryButtons,
    Button,
    Encoder,
    Fader,
    LowByte,
    MachinePace,
    PossibleEncoder,
    lasts_a_tap,
    short_way,
    side_of,
    ticks_in,
)

MAX_PAIRING = 3
"""So that a few messages can still overturn what the earlier ones suggested."""
TURN = 128
"""A platter that reports its position wraps round, and so goes further than any fader."""
OWN_STRIDE = 8
"""If both bytes of a supposed pair change, the low one by no more than this, it is two hands."""


class ControlTracker:
    """Follows one control, works out what kind it is, and says when a hand is on it."""

    def __init__(
        self,
        address: Address | str,
        address_text: str,
        spec: ControlSpec,
        opened_s: float,
        taps: BinaryButtons,
    ) -> None:
        self.address = address
        self.address_text = address_text
        self.label = spec.name or address_text
        self.spec = spec
        self.message_kind = kind_of(address) if isinstance(address, int) else None
        self.kind = spec.kind
        if self.message_kind in (NOTE, PROGRAM) and spec.kind is None:
            self.kind = Kind.BUTTON
        number = address & 0x7F if isinstance(address, int) and self.message_kind == CC else TOP
        self.pairable = number < 2 * FINE_OFFSET
        self.low = self.pairable and number >= FINE_OFFSET
        self.partner: ControlTracker | None = None
        self.pairing = 0
        """Above 0, it is half of a 14-bit control. Below 0, it stands alone."""
        self.two_valued = True
        """It has sent only 0 and 127, as a button does."""
        self.received_s = -inf
        self.latest: int | None = None
        self.latest_step = 0
        """The last value to arrive, and its change. Judging lags behind these."""
        self.echoed: int | None = None
        """Where the AI last put it. A motorised fader really goes there."""
        self.pause_s = 0.0
        """Above 0, the last gesture may be a machine's, and only such a pause confirms it."""
        self.machine_s: float | None = None
        """If the last message was a machine's that would pass for a hand, when its run began."""
        self.button = Button()
        self._pace = MachinePace(opened_s)
        self._rotation = MachinePace(opened_s, least_travel=TURN)
        self._taps = taps
        self._only_taps = self.message_kind == CC
        self._raised_s = -inf
        self._fader = Fader(spec.jitter)
        self._ticks = PossibleEncoder()
        self._encoder = Encoder(spec.jitter)
        self._low_byte = LowByte()
        self._value: int | None = None

    def judge(
        self, t: float, value: int, paired: bool, in_dump: bool, after_ai_press: bool
    ) -> float | None:
        """When the gesture began, if this is one."""
        before, self._value, self.pause_s, self.machine_s = self._value, value, 0.0, None
        rotation = self._rotation
        if self.message_kind == CC and not (self.low or self._ticks.spun):
            step = 1 if before is None else short_way(value - before)
            if 0 < abs(step) < TURN // 2:
                rotation.receive(t, step > 0, abs(step), after_ai_press)
        if rotation.forward is not None:  # a platter that reports its position
            turned_back = not rotation.driven and rotation.travel > JITTER_STEPS + CHATTER_STEPS
            self.machine_s = rotation.since if rotation.driven else None
            return rotation.since if turned_back and value != before else None
        may_repeat = self.two_valued or value in TICKS or self.kind is Kind.ENCODER
        if may_repeat and value and not in_dump:
            self._pace.receive(t, side_of(value), ticks_in(value), after_ai_press)
        kind = self.kind
        if kind is None:
            return self._guess(t, value, before, paired, in_dump)
        if kind is Kind.BUTTON or kind is Kind.HANDBACK:
            return self._push(t, value, in_dump)
        if kind is Kind.SWITCH:
            return t if value != before and not in_dump else None
        if kind is Kind.FINE:
            return self._low_byte.move(t, value, certain=True)
        if kind is Kind.FADER:
            return self._slide(t, value, in_dump)
        if rotation.travel > TURN:  # the mapping took its positions for ticks
            return rotation.since
        return None if in_dump else self._turn(t, value)

    @property
    def is_pot(self) -> bool:
        """Its values have ruled out a knob that clicks. A platter that spins up wobbles too."""
        return (self._ticks.absolute or self._ticks.wobbles) and not self._pace.after_ai_press

    @property
    def is_fader(self) -> bool:
        guessed = self.kind is None and (self.message_kind == BEND or not self.two_valued)
        return self.kind in (Kind.FADER, Kind.FINE) or (guessed and not self._ticks.spun)

    def take_over(self, t: float) -> None:
        """Taps that each take the set anew are no keep-alive, however evenly they come."""
        if self.button.springs and self._pace.since < t:
            self._pace.restart(t)

    def weigh_pairing(self, low: "ControlTracker | None") -> None:
        """This high byte came with a low one, or without."""
        two_hands = low is None or (self.latest_step and 0 < abs(low.latest_step) <= OWN_STRIDE)
        votes = self.pairing - 1 if two_hands else max(self.pairing, 0) + 1
        self.pairing = max(-MAX_PAIRING, min(MAX_PAIRING, votes))
        if self.partner:
            self.partner.pairing = self.pairing

    def remember(self) -> ControlMemory | None:
        if self._value is None:
            return None
        return ControlMemory(
            self.address,
            self._value,
            self.two_valued,
            self._ticks.absolute,
            self.pairing,
            self._fader.reversals,
            self._pace.forward,
            self._rotation.forward,
        )

    def recall(self, memory: ControlMemory) -> None:
        self._value = self.latest = memory.value
        self._slide(-inf, memory.value, in_dump=True)
        self.button.down = memory.value > 0
        self.two_valued, self._ticks.absolute = memory.two_valued, memory.absolute
        self.pairing, self._fader.reversals = memory.pairing, memory.reversals
        self._pace.forward, self._rotation.forward = memory.forward, memory.rotation

    def _guess(
        self, t: float, value: int, before: int | None, paired: bool, in_dump: bool
    ) -> float | None:
        """No mapping says what it is, so each kind that it could still be gets a look."""
        if self.message_kind is not None and self.message_kind != CC:
            return self._slide(t, value, in_dump)
        if paired:
            self.two_valued = self._only_taps = False
            if not self.low:
                return self._slide(t, value, in_dump)
            self._fader.place(t, value)
            return self._low_byte.move(t, value, certain=True)
        may_tick = self.message_kind == CC and self.pairing <= 1  # one pairing may be chance
        ticked = self._turn(t, value) if may_tick and not in_dump else None
        self.two_valued &= value in (0, TOP)
        if self.two_valued:
            moved = self._toggle(t, value, before, in_dump)
        elif self.low and self.pairing >= 0 and self.spec.jitter is None:
            moved = self._lone_low_byte(t, value)
        else:
            # From 1 to 127 is an encoder that turns back, and no leap of a fader.
            moved = self._slide(t, value, in_dump or (value in ONE_TICK and before in ONE_TICK))
            if self._ticks.spun and value in TICKS and not self._ticks.absolute:
                moved = None  # a wheel that changes speed is no fader that moves
        if self._only_taps and (tapped := self._tap(t, value, before, in_dump)) is not None:
            return tapped if moved is None else moved
        return moved if ticked is None else ticked

    def _tap(self, t: float, value: int, before: int | None, in_dump: bool) -> float | None:
        """So far it has only left 0 for as long as a finger stays on a button."""
        if value:
            self._only_taps, self._raised_s = not (before or in_dump or value == TOP), t
        elif before:
            self._only_taps = lasts_a_tap(t - self._raised_s)
            if self._only_taps and GLIDE_STRIDE < before < TOP - GLIDE_STRIDE:
                return self._raised_s  # too far from 0 for any noise
            if before <= JITTER_STEPS:
                self.pause_s = TAP_GAP_S
                return self._taps.blip(self, self._raised_s, self._only_taps)
        return None

    def _unless_driven(self, start: float | None) -> float | None:
        if start is None or not self._pace.driven:
            return start
        self.machine_s = self._pace.since
        return None

    def _turn(self, t: float, value: int) -> float | None:
        wheel = self._encoder if self.kind is Kind.ENCODER else self._ticks
        start = self._unless_driven(wheel.turn(t, value))
        if start is None:
            return None
        if self._pace.forward is not None:  # the hand's part began when it turned back
            start = max(start, self._pace.since)
        elif self._pace.was_running:
            return None
        self.pause_s = max(self._ticks.pause_s, UNBROKEN_S if self._pace.after_ai_press else 0.0)
        return start

    def _toggle(self, t: float, value: int, before: int | None, in_dump: bool) -> float | None:
        """Only 0 and 127 so far: a button, a fader at one end, or an encoder going backwards."""
        self._fader.place(t, value)
        self._low_byte.move(t, value, certain=False)
        if self.message_kind == CC and value and before != 0:
            self.button.suspect(t, in_dump)
            return None
        if self._pace.since == t:  # a latch that repeats its state has been switched on again
            self._pace.forward = None
        return self._push(t, value, in_dump)

    def _push(self, t: float, value: int, in_dump: bool) -> float | None:
        if not value:
            if self.button.is_tapped(t):  # a pad's own repeat is even too, but a finger holds it
                self._pace.restart(t)
            may_latch = self.kind is None and self.message_kind == CC and not in_dump
            return self.button.release(t, may_latch)
        if in_dump:
            self.button.suspect(t, dumped=True)
            return None
        self.button.press(t)
        return self._unless_driven(t)

    def _lone_low_byte(self, t: float, value: int) -> float | None:
        """A 14-bit fader may send its low byte alone, and CC 32 to 63 may be plain controls."""
        self._fader.place(t, value)
        start = self._low_byte.move(t, value, certain=self.pairing > 0)
        if start is not None and not self.pairing:
            self.pairing = -1
        return start

    def _slide(self, t: float, value: int, in_dump: bool) -> float | None:
        glide = None
        if self.message_kind == BEND:
            glide = self._low_byte.move(t, value & TOP, certain=True)
            value >>= 7
        position = self._fader.position
        leap = inf if position is None else abs(value - position)
        followed = self.echoed is not None and abs(value - self.echoed) <= JITTER_STEPS < leap
        self.echoed = None
        if leap > JITTER_STEPS and position is not None and self._is_back_at(position):
            return None
        # A single step in a dump may be a slow hand's, so only a leap starts its travel afresh.
        if followed or (in_dump and leap > JITTER_STEPS // 2):
            self._fader.place(t, value)
            return None
        start = self._fader.move(t, value)
        return glide if start is None else start

    def _is_back_at(self, position: int) -> bool:
        """A dirty track throws a spike, and is back before the spike is judged. No hand is."""
        latest = (self.latest or 0) >> (7 if self.message_kind == BEND else 0)
        return abs(latest - position) <= JITTER_STEPS // 2


WAIT_S = 0.02
LOOK_BACK_S = 0.03
"""The last messages of a dump have neighbours only behind them."""
RESTED_S = 0.25
"""A dump, in which a controller reports all its positions, has controls that were quiet. A hand
sends one control again and again."""
POLLED_S = 0.06
"""Some controllers dump their state many times a second, so less will do for an unchanged value."""
DUMP_CONTROLS = 3
"""One more than a person has hands."""
CHORD_PADS = 4
"""More buttons than this at once may be a dump, so their release has to confirm them."""
NEIGHBOURS = 4
"""The parts of a 14-bit value or an NRPN are at most this many messages apart."""
MAX_CONTROLS = 4096
MAX_TOGETHER = 256

SELECTS = frozenset({98, 99, 100, 101})
DATA = frozenset({DATA_ENTRY, DATA_ENTRY + FINE_OFFSET})
NRPN_PARTS = SELECTS | DATA


@dataclass(slots=True)
class Received:
    """A message that waits to be judged."""

    t: float
    tracker: ControlTracker
    value: int
    rested: bool
    after_ai_press: bool
    woke: bool
    """It follows a longer pause than any within a move."""
    paired: bool = False
    selects: bool = False
    """It only chose the NRPN that the next message sets."""


class ControlSurface:
    """All the controls of one human port: what belongs together, and what is a dump of their state.

    Each message is noted when it arrives and judged `WAIT_S` later, when its neighbours are known.
    """

    def __init__(
        self, controls: ControlMap, memories: Iterable[ControlMemory] = (), opened_s: float = -inf
    ) -> None:
        self.opened_s = opened_s
        self._specs = controls.controls
        self._trackers: dict[Address | str, ControlTracker] = {}
        self._sensors: dict[str, ControlTracker] = {}
        self._touch_sensors = {spec.touch for spec in self._specs.values() if spec.touch}
        self._taps = BinaryButtons()
        self._recent: deque[Received] = deque(maxlen=NEIGHBOURS)
        self._presses: deque[float] = deque(maxlen=MAX_TOGETHER)
        self._reports: deque[float] = deque(maxlen=MAX_TOGETHER)
        self._parameters: dict[int, list[int]] = {}  # per status byte: the NRPN's two halves
        for memory in memories:
            self._track(memory.address).recall(memory)

    def remember(self) -> tuple[ControlMemory, ...]:
        return tuple(filter(None, (tracker.remember() for tracker in self._trackers.values())))

    def receive(
        self, t: float, address: Address | str, value: int, after_ai_press: bool = False
    ) -> Received | None:
        """Note a message as it arrives. Returns it to be judged, unless that is needless."""
        if isinstance(address, int) and address & 0x7F in NRPN_PARTS and kind_of(address) == CC:
            if (resolved := self._resolve_nrpn(t, address, value)) is None:
                return None
            address = resolved
        tracker = self._trackers.get(address) or self._track(address)
        gap = t - tracker.received_s
        rested = gap > (POLLED_S if value == tracker.latest else RESTED_S)
        received = Received(t, tracker, value, rested, after_ai_press, woke=gap > LONGEST_PAUSE_S)
        tracker.latest_step = 0 if tracker.latest is None else value - tracker.latest
        tracker.received_s, tracker.latest = t, value
        if tracker.partner:
            self._pair(received)
        if received.rested and not received.paired:
            self._count_for_dump(received)
        self._recent.append(received)
        return received

    def receive_echo(self, address: Address | str, value: int) -> None:
        if tracker := self._trackers.get(address):
            tracker.echoed = value >> 7 if tracker.message_kind == BEND else value

    def judge(self, received: Received) -> tuple[float, ControlTracker] | None:
        """When the gesture began and on what, if the message is part of one."""
        tracker = received.tracker
        if received.selects:
            return None
        if tracker.pairable and not tracker.low and not received.paired:
            tracker.weigh_pairing(None)
        if tracker.kind is Kind.MOTORISED:
            sensor = self._sensors.get(tracker.spec.touch or "")
            start = received.t if sensor and sensor.button.down else None
        else:
            dumped = received.rested and self._in_dump(received)
            start = tracker.judge(
                received.t, received.value, received.paired, dumped, received.after_ai_press
            )
        if start is None:
            return None
        if tracker.low and tracker.pairing > 0 and tracker.partner and tracker.spec is UNKNOWN:
            tracker = tracker.partner  # mappings often name only the high byte
        return (start, tracker) if tracker.spec.mix else None

    def _track(self, address: Address | str) -> ControlTracker:
        if len(self._trackers) >= MAX_CONTROLS:
            forgotten = self._trackers.pop(next(iter(self._trackers)))
            if forgotten.partner:
                forgotten.partner.partner = None
        label = address if isinstance(address, str) else describe(address)
        tracker = ControlTracker(
            address, label, self._spec(address, label), self.opened_s, self._taps
        )
        self._trackers[address] = tracker
        if label in self._touch_sensors:
            self._sensors[label] = tracker
        if isinstance(address, int) and tracker.pairable:
            if tracker.low and address >> 16:  # an NRPN's low byte can be nothing else
                tracker.kind = Kind.FINE
            if partner := self._trackers.get(address ^ FINE_OFFSET):
                tracker.pairing = partner.pairing
                if (tracker if tracker.low else partner).kind in (None, Kind.FINE):
                    tracker.partner, partner.partner = partner, tracker
        return tracker

    def _spec(self, address: Address | str, label: str) -> ControlSpec:
        """Pressure on a pad matters to the mix only if the pad does."""
        if label not in self._specs and isinstance(address, int) and kind_of(address) == AFTERTOUCH:
            pad = self._specs.get(describe(address - (AFTERTOUCH - NOTE << 8)), UNKNOWN)
            return ControlSpec(pad.name, pad.deck, pad.mix and pad.kind is not Kind.HANDBACK)
        return self._specs.get(label, UNKNOWN)

    def _pair(self, received: Received) -> None:
        """Either byte may come first."""
        tracker = received.tracker
        for other in reversed(self._recent):
            if other.tracker is tracker.partner:
                if not other.paired and received.t - other.t <= WAIT_S:
                    received.paired = other.paired = True
                    high, low = (other, received) if tracker.low else (received, other)
                    high.tracker.weigh_pairing(low.tracker)
                return

    def _resolve_nrpn(self, t: float, address: Address, value: int) -> Address | None:
        """CC 98 to 101 are plain controls until two of them are followed by a data entry."""
        status, number = address >> 8, address & 0x7F
        halves = self._parameters.get(status)
        if halves is None and number in DATA:
            halves = self._find_selection(t, status)
        if halves is None:
            return address
        if number in SELECTS:
            halves[number % 2] = value
            return None
        return nrpn_address(address, halves[1] << 7 | halves[0])

    def _find_selection(self, t: float, status: int) -> list[int] | None:
        addresses = {status << 8 | number: number % 2 for number in SELECTS}
        found = {
            addresses[received.tracker.address]: received
            for received in self._recent
            if received.tracker.address in addresses and t - received.t <= WAIT_S
        }
        if len(found) < 2:
            return None
        found[0].selects = found[1].selects = True
        return self._parameters.setdefault(status, [found[0].value, found[1].value])

    def _count_for_dump(self, received: Received) -> None:
        step = abs(received.tracker.latest_step) >> (
            7 if received.tracker.message_kind == BEND else 0
        )
        if _is_press(received):
            self._presses.append(received.t)
        elif not 0 < step <= JITTER_STEPS:  # a booth full of wobbling pots is no dump
            self._reports.append(received.t)

    def _in_dump(self, received: Received) -> bool:
        since = received.t - LOOK_BACK_S
        reports = len(self._reports) - bisect_left(self._reports, since)
        together = reports + len(self._presses) - bisect_left(self._presses, since)
        if _is_press(received):
            return (reports > 0 and together >= DUMP_CONTROLS) or together > CHORD_PADS
        # A slow dump opens with one neighbour in sight. Two hands show in their next messages.
        return together >= DUMP_CONTROLS or (received.woke and together > 1)


def _is_press(received: Received) -> bool:
    return received.value == TOP or (received.value > 0 and received.tracker.kind is Kind.BUTTON)
