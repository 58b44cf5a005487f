"""Learns which messages move which of Mixxx's controls, since the AI's mapping is not known."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from itertools import takewhile
from math import inf

from monitor.decks.telemetry import Change, MixxxControl, Target
from monitor.model.midi import CC, FINE_OFFSET, TOP, Address, is_press, kind_of

STEPS = dict.fromkeys(
    [
        MixxxControl.VOLUME,
        MixxxControl.GAIN,
        MixxxControl.LOW_EQ,
        MixxxControl.MID_EQ,
        MixxxControl.HIGH_EQ,
        MixxxControl.FILTER,
        MixxxControl.PITCH,
        MixxxControl.CROSSFADER,
    ],
    TOP,
) | {MixxxControl.MASTER_GAIN: TOP, MixxxControl.EFFECT_MIX: TOP, MixxxControl.RATE: 1000}
"""The faders and knobs, and how many steps make a change of 1."""

LAG_S, KNOWN_LAG_S, LOAD_LAG_S = 0.5, 1.0, 5.0
"""How long Mixxx may take to report a message's effect: any, one seen before, and a load."""
STALL_S = 0.35
"""A longer gap between Mixxx's messages means that it was held up, and its reports with it. So a
message that has had an effect has had them all by then."""
MIDI_LEAD_S, LEAD_S = 0.02, 0.1
"""How long after its effect a message may be stamped. OSC's are copies, which can be sent late."""
TOGETHER_S = 0.05
"""One message can have several effects, but they come together."""
SWEEP = 5
"""So many messages in a row are a sweep or, if they do nothing for `IDLE_S`, a keep-alive."""
IDLE_S, RESTED_S = 1.0, 11.0
MAX_ADDRESSES = 2048

PortAddress = tuple[str, Address | str]


@dataclass(slots=True)
class Effect:
    value: float
    steps: int = 0
    """How often the control has changed in the current burst."""
    t: float = -inf
    share: float = 0.0
    """When it last did, and 1 over the number of addresses that could have done that."""


@dataclass(slots=True, eq=False)
class Command:
    """What one address on a port has lately sent, and what that did."""

    lead_s: float = MIDI_LEAD_S
    message: Hashable = None
    is_press: bool = False
    repeated: bool = False
    sent_s: float = -inf
    burst_s: float = -inf
    in_burst: int = 0
    first_effect_s: float = -inf
    effect_s: float = -inf
    waiting_s: float = inf
    """Since when a message that should change something has not yet done so."""
    ignored: int = 0
    ignored_s: float = -inf
    """How many messages in a row have had no effect, and since when."""
    effects: dict[Target, Effect] = field(default_factory=dict)
    is_fader: bool = False
    """It has swept a control, so that is all it does, and to repeat a value does nothing."""

    @property
    def idle(self) -> bool:
        return self.ignored >= SWEEP and self.sent_s - self.ignored_s > IDLE_S

    def send(self, t: float, message: Hashable, value: int, press: bool) -> None:
        repeated = message == self.message
        if t - self.sent_s > LAG_S:
            self._forget_coincidences()
            self.burst_s, self.in_burst, self.waiting_s = t, 0, inf
        # Some AIs send their whole state again and again, so there a new value is a new command.
        afresh = not repeated and (self.repeated or (self.is_fader and not self.in_burst))
        if afresh or t - self.sent_s > RESTED_S:
            self.ignored = 0
        if not self.ignored:
            self.ignored_s = t
        release = self.is_press and not value and self.in_burst
        if not (release or (repeated and self.is_fader)):
            self.waiting_s = min(self.waiting_s, t)
        self.ignored += 1
        self.in_burst += 1
        self.message, self.repeated, self.sent_s, self.is_press = message, repeated, t, press

    def _forget_coincidences(self) -> None:
        """Keeps what the last burst did, if it did anything. A sweep moves a fader many times."""
        if most := max((effect.steps for effect in self.effects.values()), default=0):
            self.effects = {
                target: Effect(effect.value)
                for target, effect in self.effects.items()
                if effect.steps > (most // SWEEP // 2 if target[1] in STEPS else 0)
            }

    def repeats_effect(self, t: float, change: Change, stall_s: float) -> bool:
        effect = self.effects.get(change.target)
        lag_s = KNOWN_LAG_S if self.waiting_s < inf else STALL_S
        if self._awaits_load(change):
            lag_s = LOAD_LAG_S
        if not effect or t - stall_s - self.sent_s > lag_s or self.burst_s > t + self.lead_s:
            return False
        if self.idle and self.repeated:  # all it can do is put the control back
            return change.after == effect.value
        return change.control not in STEPS or effect.steps < self.in_burst

    def may_cause(self, t: float, change: Change, stall_s: float) -> bool:
        lag_s = LOAD_LAG_S if self._awaits_load(change) and not self.effects else LAG_S
        if self.idle or t - stall_s - self.sent_s > lag_s or self.burst_s > t + self.lead_s:
            return False
        if change.control in STEPS and change.target in self.effects:
            return False  # it has moved further than the messages could take it
        # Two addresses that share one effect leave room for a second, which either may have.
        if self.waiting_s <= t + self.lead_s or 0 < self.shares(t) < 1 - 1e-6:
            return True
        together = abs(t - self.first_effect_s) <= TOGETHER_S
        return not self.is_fader and (together or self.in_burst > 2)

    def _awaits_load(self, change: Change) -> bool:
        """One message can load a sampler and then start it, of which only the start is reported."""
        first_start = change.control is MixxxControl.SAMPLER and self.waiting_s < inf
        return change.control is MixxxControl.LOAD or first_start

    def shares(self, t: float, without: Target | None = None) -> float:
        """How many of the controls that are now moving it accounts for."""
        return sum(
            effect.share
            for target, effect in self.effects.items()
            if t - effect.t <= LAG_S and target != without
        )

    def credit(self, t: float, change: Change, share: float) -> None:
        if not any(one.steps for one in self.effects.values()):
            self.first_effect_s = t
        effect = self.effects.setdefault(change.target, Effect(change.after))
        effect.value, effect.t, effect.share = change.after, t, share
        effect.steps += 1
        # An encoder repeats its value, and still moves the control.
        self.is_fader |= change.control in STEPS and effect.steps >= SWEEP and not self.repeated
        self.effect_s, self.waiting_s, self.ignored = max(self.effect_s, t), inf, 0


class Commands:
    """A message that has had its effect explains no more, so a fade hides no hand on the EQ."""

    def __init__(self) -> None:
        self._commands: dict[PortAddress, Command] = {}  # the latest sender comes last

    def __getitem__(self, address: PortAddress) -> Command:
        return self._commands.get(address) or Command()

    def sent(self, t: float, address: PortAddress, message: Hashable, value: int) -> None:
        command = self._commands.pop(address, None)
        command = command or Command(LEAD_S if isinstance(address[1], str) else MIDI_LEAD_S)
        command.send(t, message, value, is_press(address[1], value))
        self._commands[address] = command
        if len(self._commands) > MAX_ADDRESSES:
            del self._commands[next(iter(self._commands))]

    def expect(self, t: float, change: Change, stall_s: float) -> bool:
        """Whether an address that is known to move this control has just sent something."""
        recent = self._recent(t - stall_s)
        found = {at: one for at, one in recent if one.repeats_effect(t, change, stall_s)}
        found = {at: one for at, one in found.items() if not one.repeated} or found
        if found and all(one.shares(t, without=change.target) for one in found.values()):
            # They are all busy with other controls, so it may really be another's.
            waiting = ((at, one) for at, one in recent if one.waiting_s <= t and not one.shares(t))
            found |= {at: one for at, one in waiting if one.may_cause(t, change, stall_s)}
        return _credit(t, change, found)

    def adopt(self, t: float, change: Change, stall_s: float) -> bool:
        """Whether another address could have moved it."""
        recent = self._recent(t - stall_s)
        return _credit(t, change, {at: c for at, c in recent if c.may_cause(t, change, stall_s)})

    def _recent(self, t: float) -> list[tuple[PortAddress, Command]]:
        latest_first = reversed(self._commands.items())
        return list(takewhile(lambda pair: t - pair[1].sent_s <= LOAD_LAG_S, latest_first))


def _credit(t: float, change: Change, commands: dict[PortAddress, Command]) -> bool:
    """The two bytes of a 14-bit value count as one address."""
    senders = {
        (port, at & ~FINE_OFFSET if isinstance(at, int) and kind_of(at) == CC else at)
        for port, at in commands
    }
    for command in commands.values():
        command.credit(t, change, 1 / len(senders))
    return bool(commands)
