"""Follows one control, works out what kind it is, and says when a hand is on it."""

from math import inf

from monitor.control.address import BEND, CC, FINE_OFFSET, NOTE, PROGRAM, Address, kind_of
from monitor.control.controls import ControlSpec, Kind
from monitor.control.facts import ControlMemory
from monitor.control.gestures.button import Button
from monitor.control.gestures.motion import JITTER_STEPS, Fader, LowByte
from monitor.control.gestures.wheels import ONE_TICK, UNBROKEN_S, Encoder, Motor, Ticks
from monitor.control.midi import TOP

MAX_PAIRING = 3
"""So that a few messages can still overturn what the earlier ones suggested."""
OWN_STRIDE = 8
"""If both bytes of a supposed pair change, the low one by no more than this, it is two hands."""


class Tracker:
    def __init__(
        self, address: Address | str, place: str, spec: ControlSpec, opened_s: float
    ) -> None:
        self.address = address
        self.place = place
        """The address in words."""
        self.label = spec.name or place
        self.spec = spec
        self.message_kind = kind_of(address) if isinstance(address, int) else None
        self.kind = spec.kind
        if self.message_kind in (NOTE, PROGRAM) and spec.kind is None:
            self.kind = Kind.BUTTON
        number = address & 0x7F if isinstance(address, int) and self.message_kind == CC else TOP
        self.pairable = number < 2 * FINE_OFFSET
        self.low = self.pairable and number >= FINE_OFFSET
        self.partner: Tracker | None = None
        self.pairing = 0
        """Above 0, it is half of a 14-bit control. Below 0, it stands alone."""
        self.two_valued = True
        """It has sent only 0 and 127, as a button does."""
        self.heard_s = -inf
        self.heard: int | None = None
        self.heard_step = 0
        """The last value to arrive, and its change. Judging lags behind these."""
        self.echoed: int | None = None
        """Where the AI last put it. A motorised fader really goes there."""
        self.pause_s = 0.0
        """Above 0, the last gesture may be a machine's, and only such a pause confirms it."""
        self.button = Button()
        self._motor = Motor(opened_s)
        self._fader = Fader(spec.jitter)
        self._ticks = Ticks()
        self._encoder = Encoder(spec.jitter)
        self._low_byte = LowByte()
        self._value: int | None = None

    def judge(self, t: float, value: int, paired: bool, reported: bool, cued: bool) -> float | None:
        """When the gesture began, if this is one.

        `reported`: it came as part of a dump. `cued`: the AI has just pressed something.
        """
        before, self._value, self.pause_s = self._value, value, 0.0
        kind = self.kind
        if kind is None:
            return self._guess(t, value, before, paired, reported, cued)
        if kind is Kind.BUTTON or kind is Kind.HANDBACK:
            return self._push(t, value, reported)
        if kind is Kind.SWITCH:
            return t if value != before and not reported else None
        if kind is Kind.FINE:
            return self._low_byte.move(t, value, certain=True)
        if kind is Kind.FADER:
            return self._slide(t, value, reported)
        return None if reported else self._turn(t, value, cued)

    @property
    def is_pot(self) -> bool:
        """Its values have ruled out a knob that clicks. A platter that spins up wobbles too."""
        return (self._ticks.absolute or self._ticks.wobbles) and not self._motor.cued

    def weigh_pairing(self, low: "Tracker | None") -> None:
        """This high byte came with a low one, or without."""
        two_hands = low is None or (self.heard_step and 0 < abs(low.heard_step) <= OWN_STRIDE)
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
            self._motor.forward,
        )

    def recall(self, memory: ControlMemory) -> None:
        self._value = self.heard = memory.value
        self._slide(-inf, memory.value, reported=True)
        self.button.down = memory.value > 0
        self.two_valued, self._ticks.absolute = memory.two_valued, memory.absolute
        self.pairing, self._fader.reversals = memory.pairing, memory.reversals
        self._motor.forward = memory.forward

    def _guess(
        self, t: float, value: int, before: int | None, paired: bool, reported: bool, cued: bool
    ) -> float | None:
        """No mapping says what it is, so each kind that it could still be gets a look."""
        if self.message_kind is not None and self.message_kind != CC:
            return self._slide(t, value, reported)
        if paired:
            self.two_valued = False
            if not self.low:
                return self._slide(t, value, reported)
            self._fader.place(t, value)
            return self._low_byte.move(t, value, certain=True)
        may_tick = self.message_kind == CC and self.pairing <= 1  # one pairing may be chance
        ticked = self._turn(t, value, cued) if may_tick and not reported else None
        self.two_valued &= value in (0, TOP)
        if self.two_valued:
            moved = self._toggle(t, value, before, reported)
        elif self.low and self.pairing >= 0 and self.spec.jitter is None:
            moved = self._lone_low_byte(t, value)
        else:
            # From 1 to 127 is an encoder that turns back, and no leap of a fader.
            moved = self._slide(t, value, reported or (value in ONE_TICK and before in ONE_TICK))
        return moved if ticked is None else ticked

    def _turn(self, t: float, value: int, cued: bool) -> float | None:
        wheel = self._encoder if self.kind is Kind.ENCODER else self._ticks
        start = wheel.turn(t, value)
        if self._motor.drives(t, value, cued) or start is None:
            return None
        self.pause_s = max(self._ticks.pause_s, UNBROKEN_S if self._motor.cued else 0.0)
        return start

    def _toggle(self, t: float, value: int, before: int | None, reported: bool) -> float | None:
        """Only 0 and 127 so far: a button, a fader at one end, or an encoder going backwards."""
        self._fader.place(t, value)
        self._low_byte.move(t, value, certain=False)
        if self.message_kind == CC and value and before != 0:
            self.button.suspect(t, reported)
            return None
        return self._push(t, value, reported)

    def _push(self, t: float, value: int, reported: bool) -> float | None:
        if not value:
            may_latch = self.kind is None and self.message_kind == CC and not reported
            return self.button.release(t, may_latch)
        if reported:
            self.button.suspect(t, dumped=True)
            return None
        return self.button.press(t)

    def _lone_low_byte(self, t: float, value: int) -> float | None:
        """A 14-bit fader may send its low byte alone, and CC 32 to 63 may be plain controls."""
        self._fader.place(t, value)
        start = self._low_byte.move(t, value, certain=self.pairing > 0)
        if start is not None and not self.pairing:
            self.pairing = -1
        return start

    def _slide(self, t: float, value: int, reported: bool) -> float | None:
        glide = None
        if self.message_kind == BEND:
            glide = self._low_byte.move(t, value & TOP, certain=True)
            value >>= 7
        position = self._fader.position
        leap = inf if position is None else abs(value - position)
        followed = self.echoed is not None and abs(value - self.echoed) <= JITTER_STEPS < leap
        self.echoed = None
        # A single step in a dump may be a slow hand's, so only a leap starts its travel afresh.
        if followed or (reported and leap > JITTER_STEPS // 2):
            self._fader.place(t, value)
            return None
        start = self._fader.move(t, value)
        return glide if start is None else start
