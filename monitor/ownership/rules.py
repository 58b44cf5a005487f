"""Who has the set. A state machine over gestures, actions and declarations, in stamp order."""

from collections import deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import partial
from math import inf
from operator import itemgetter
from typing import Any

from msgspec.structs import replace

from monitor.model.config import OwnershipConfig
from monitor.model.events import Owner
from monitor.model.ownership import (
    Cause,
    Contest,
    OwnerCarry,
    OwnerChange,
    Statements,
    Touch,
    Watch,
)
from monitor.ownership.detectors import LONG_RUN_LAPS, LONGEST_GAP_S

MAX_WATCH_CHANGES = 256
"""A change of owner can be dated back across this many."""


class Totals:
    """The running totals of a live run, and whether a takeover could be seen."""

    def __init__(self) -> None:
        self.takeovers = self.watched_takeovers = self.handovers = self.withdrawn = 0
        self.watch = Watch(t=0.0, watched=False, by_ports=False)
        # Each change, with the watched seconds that came before it.
        self._watches = deque([(self.watch, 0.0)], maxlen=MAX_WATCH_CHANGES)
        self.ever_watched = False
        self._closed_s = 0.0
        self._opened_at: float | None = None  # the watched seconds when the AI got the set

    def set_watch(self, t: float, watched: bool, by_ports: bool, by_mixxx: bool) -> list[Watch]:
        watch = Watch(t=self.watch.t, watched=watched, by_ports=by_ports, by_mixxx=by_mixxx)
        if watch == self.watch:
            return []
        self.ever_watched |= watched
        self.watch = replace(watch, t=max(t, watch.t))
        self._watches.append((self.watch, self._watched_s(self.watch.t)))
        return [self.watch]

    def watched_at(self, t: float) -> bool:
        return self._watch_at(t)[0].watched

    def count(self, change: OwnerChange) -> None:
        self._closed_s = self.ai_seconds(change.t)
        self._opened_at = self._watched_s(change.t) if change.owner is Owner.AI else None
        self.handovers += change.cause is Cause.HANDOVER
        if change.cause is Cause.TAKEOVER:
            self.takeovers += 1
            self.watched_takeovers += change.watched

    def withdraw(self, change: OwnerChange) -> None:
        if change.cause is Cause.TAKEOVER:
            self.takeovers -= 1
            self.withdrawn += 1
            self.watched_takeovers -= change.watched

    def ai_seconds(self, t: float) -> float:
        if self._opened_at is None:
            return self._closed_s
        return self._closed_s + max(0.0, self._watched_s(t) - self._opened_at)

    def _watched_s(self, t: float) -> float:
        watch, before_s = self._watch_at(t)
        return before_s + (max(0.0, t - watch.t) if watch.watched else 0.0)

    def _watch_at(self, t: float) -> tuple[Watch, float]:
        return next((pair for pair in reversed(self._watches) if pair[0].t <= t), self._watches[0])


INSTANT_S = 1e-6
"""Something stamped exactly on a deadline is in time, whatever rounding did to either."""
CONTEST_GAP_S = 2.0
"""Actions no further apart than this are one stretch of contested time."""
CONTEST_REPORT_S = 1.0
MAX_TOUCHES = 256
LONGEST_PROOF_S = (LONG_RUN_LAPS + 2) * LONGEST_GAP_S
"""A machine has shown its pace within this time."""

Claims = tuple[tuple[bool, bool, bool], tuple[float, float, float | None]]


@dataclass(slots=True)
class Undo:
    """What it takes to withdraw a span that a gesture began."""

    span: OwnerChange
    claims: Claims
    hands: dict[Hashable, float] = field(default_factory=dict)
    """When each control that may be a hand's first moved."""
    meanwhile: list[Callable[[], None]] = field(default_factory=list)
    """What the AI did since, to be applied again."""
    acted: bool = False


class OwnershipRules:
    """Appends what it decides to `out`."""

    def __init__(self, settings: OwnershipConfig, totals: Totals, out: Statements) -> None:
        self.settings = settings
        self._totals = totals
        self._out = out
        self.span = OwnerChange(t=0.0, owner=settings.initial, cause=Cause.START, decided_s=0.0)
        self.now = 0.0
        """The latest stamp so far: when a change that is dated back was decided."""
        self.autopilot = False
        self._declared = False  # a human has the set until another declaration
        self._claim_only = False  # the AI has it on the autopilot's claim alone
        self._ai_missing = False
        self._touched_s = 0.0
        self._claimed_s = 0.0  # since when the autopilot's claim has been good
        self._lost_s: float | None = None  # when the AI lost the set, if nobody has had it since
        self._touches: set[tuple[str, str]] = set()
        self._acted_s = self._contest_s = -inf
        self._actions = 0
        self._undo: Undo | None = None

    @property
    def owner(self) -> Owner:
        return self.span.owner

    def reach(self, t: float) -> None:
        if t > self.now:
            self.now = t

    def open(self) -> None:
        self._change(0.0, self.owner, Cause.START)

    def gesture(self, touch: Touch, t: float, source: Hashable) -> None:
        """A hand has been on a mix control from `touch.t` until `t`."""
        if self.owner is not Owner.HUMAN:
            cause = Cause.TAKEOVER if self._displaces_ai(touch.t) else Cause.START
            undo = Undo(self.span, self._claims())
            self._change(touch.t, Owner.HUMAN, cause, touch=touch)
            self._undo = undo
        if self._undo and len(self._undo.hands) < MAX_TOUCHES:
            self._undo.hands.setdefault(source, touch.t)
        self._touched_s = max(self._touched_s, t)
        control = touch.port, touch.control
        if control not in self._touches and len(self._touches) < MAX_TOUCHES:
            self._touches.add(control)
            self._out.append(touch)

    def withdraw(self, source: Hashable, since_s: float, t: float) -> None:
        """A machine has moved the control since then. A span that rests on no more is undone."""
        undo = self._undo
        if undo is None or undo.hands.get(source, -inf) < since_s:
            return
        del undo.hands[source]
        if undo.hands:
            return
        self.reach(t)
        self._totals.withdraw(self.span)
        reason = f"{self.span.control} keeps a machine's pace"
        self._change(self.span.t, undo.span.owner, Cause.WITHDRAWN, reason=reason)
        self.span = replace(undo.span, t=self.span.t)
        self._restore(undo.claims)
        for again in undo.meanwhile:
            again()

    def may_withdraw(self, t: float) -> bool:
        """Whether the span may still prove to be a machine's: it is young, and the moves go on."""
        young = self._undo is not None and t - self.span.t <= LONGEST_PROOF_S
        return young and t - self._touched_s <= LONGEST_GAP_S

    def action(self, t: float) -> None:
        if self._undo and not self._undo.acted:  # those that follow the first change nothing
            self._note(partial(self.action, t), acted=True)
        if self.owner is Owner.NONE:
            cause = Cause.START if self.span.cause is Cause.START else Cause.HANDBACK
            self._change(t, Owner.AI, cause)
        elif self.owner is Owner.HUMAN:
            if self._declared or t < self._touched_s + self.settings.release_s + INSTANT_S:
                self._contest(max(t, self.span.t, self._acted_s))
            else:
                self._change(t, Owner.AI, Cause.HANDBACK)
        self._claim_only = False

    def declare(self, t: float, owner: Owner, planned: bool, reason: str | None) -> None:
        cause = Cause.DECLARED
        if owner is Owner.HUMAN and self._displaces_ai(t):
            cause = Cause.HANDOVER if planned else Cause.TAKEOVER
        if owner is not self.owner:
            self._change(max(t, self._touched_s), owner, cause, reason=reason)
        self._declared, self._claim_only, self._lost_s = owner is Owner.HUMAN, False, None
        self._undo = None

    def hand_back(self, touch: Touch) -> None:
        if self.owner is not Owner.AI:
            self._change(max(touch.t, self._touched_s), Owner.AI, Cause.HANDBACK, touch=touch)
            self._claim_only = self.autopilot

    def switch_autopilot(self, t: float, on: bool) -> None:
        if on != self.autopilot or (on and self._ai_missing):
            self._note(partial(self.switch_autopilot, t, on))
        says_it_is_back = on and self._lost_s is not None
        if on == self.autopilot and not says_it_is_back:
            return
        self.autopilot, self._claimed_s = on, t
        if on and self.owner is Owner.NONE:
            self._claim(t, Cause.DECLARED)
        elif not on and self._claim_only:
            self._change(t, Owner.NONE, Cause.DECLARED, reason="the autopilot was switched off")

    def lose_ai(self, t: float, reason: str) -> None:
        self._note(partial(self.lose_ai, t, reason))
        self._ai_missing = True
        if self.owner is Owner.AI:
            self._change(t, Owner.NONE, Cause.AI_LOST, reason=reason)
            self._lost_s = self.span.t

    def find_ai(self, t: float) -> None:
        """An autopilot never acts, so its standing claim has to do."""
        self._note(partial(self.find_ai, t))
        self._ai_missing, self._claimed_s = False, t
        if self.autopilot and self._lost_s is not None:
            self._claim(t, Cause.HANDBACK)

    @property
    def handback_s(self) -> float:
        """When idle time alone will give the set back."""
        if not self.autopilot or self.owner is not Owner.HUMAN:
            return inf
        if self._declared or self._ai_missing:
            return inf
        return max(self._touched_s + self.settings.release_s, self._claimed_s)

    def hand_back_idle(self) -> None:
        self._claim(self.handback_s, Cause.HANDBACK)

    @property
    def contest_report_s(self) -> float:
        return self._contest_s + CONTEST_REPORT_S + CONTEST_GAP_S if self._actions else inf

    def report_contest(self) -> None:
        """Contested time is journalled as it goes, so that a killed run has nearly all of it."""
        if self._actions:
            self._out.append(Contest(t=self._contest_s, end_s=self._acted_s, actions=self._actions))
        self._contest_s, self._actions = self._acted_s, 0

    def carry(self, t: float) -> OwnerCarry:
        return OwnerCarry(
            owner=self.owner,
            declared=self._declared,
            autopilot=self.autopilot,
            claim_only=self._claim_only,
            touched_s=min(0.0, self._touched_s - t),
            lost_s=None if self._lost_s is None else self._lost_s - t,
        )

    def resume(self, carry: OwnerCarry, ai_missing: bool) -> None:
        self._change(0.0, carry.owner, Cause.START, reason="carried over from the previous run")
        self._declared, self._claim_only = carry.declared, carry.claim_only
        self.autopilot, self._ai_missing = carry.autopilot, ai_missing
        self._touched_s, self._lost_s = carry.touched_s, carry.lost_s

    def _claims(self) -> Claims:
        flags = self.autopilot, self._claim_only, self._ai_missing
        return flags, (self._touched_s, self._claimed_s, self._lost_s)

    def _restore(self, claims: Claims) -> None:
        self.autopilot, self._claim_only, self._ai_missing = claims[0]
        self._touched_s, self._claimed_s, self._lost_s = claims[1]

    def _note(self, again: Callable[[], None], acted: bool = False) -> None:
        if self._undo and len(self._undo.meanwhile) < MAX_TOUCHES:
            self._undo.meanwhile.append(again)
            self._undo.acted = acted
        else:
            self._undo = None

    def _displaces_ai(self, t: float) -> bool:
        rescue = self._lost_s is not None and t < self._lost_s + self.settings.rescue_s + INSTANT_S
        return self.owner is Owner.AI or rescue

    def _claim(self, t: float, cause: Cause) -> None:
        self._change(t, Owner.AI, cause, reason="the autopilot is on")
        self._claim_only = True

    def _contest(self, t: float) -> None:
        if t - self._acted_s > CONTEST_GAP_S:
            self.report_contest()
            self._contest_s = t
        self._acted_s = t
        self._actions += 1
        if t - self._contest_s >= CONTEST_REPORT_S:
            self.report_contest()

    def _change(
        self,
        t: float,
        owner: Owner,
        cause: Cause,
        touch: Touch | None = None,
        reason: str | None = None,
    ) -> None:
        self.report_contest()
        t = max(t, self.span.t)
        self.span = OwnerChange(
            t=t,
            owner=owner,
            cause=cause,
            decided_s=max(t, self.now),
            watched=self._totals.watched_at(t),
            control=touch.control if touch else None,
            port=touch.port if touch else None,
            reason=reason,
        )
        self._declared = self._claim_only = False
        self._lost_s, self._acted_s, self._undo = None, -inf, None
        self._touches.clear()
        self._totals.count(self.span)
        self._out.append(self.span)


MAX_WAITING = 4096
_WHEN = itemgetter(0)

Timer = tuple[float, Callable[[], None]]
Step = tuple[float, float, Callable[..., None], tuple[Any, ...]]
"""When it may be taken, its stamp, and the call that takes it."""


class Scheduler:
    """Puts steps and timers in stamp order, so the result does not depend on the engine's pace.

    A human's message is judged a moment after it arrives, when its neighbours can show it to be an
    echo or part of a dump. Whatever comes in meanwhile waits behind it.
    """

    def __init__(self, timers: Callable[[], list[Timer]], reach: Callable[[float], None]) -> None:
        """`reach` is told the time of each step and timer, just before it is taken."""
        self._timers = timers
        self._reach = reach
        self._waiting: deque[Step] = deque()
        self._timer: Timer = inf, lambda: None
        self.present = 0.0
        self.hurried = 0
        """Steps that were taken early, because too many were waiting."""

    @property
    def due(self) -> float:
        return self._waiting[0][0] if self._waiting else self._timer[0] + INSTANT_S

    def enter(self, t: float, call: Callable[..., None], *arguments: Any) -> None:
        """Make the call now, or after those that are waiting."""
        (self._wait if self._waiting else self._take)((t, t, call, arguments))

    def defer(self, t: float, wait_s: float, call: Callable[..., None], *arguments: Any) -> None:
        self._wait((t + wait_s + INSTANT_S, t, call, arguments))

    def advance(self, t: float) -> None:
        self.present = max(self.present, t)
        waiting = self._waiting
        while waiting and waiting[0][0] <= t:
            self._take(waiting.popleft())
        self._fire(min(t, waiting[0][1]) if waiting else t)

    def finish(self, t: float) -> None:
        while self._waiting:
            self._take(self._waiting.popleft())
        self.advance(t)

    def set_timer(self) -> None:
        self._timer = min(self._timers(), key=_WHEN)

    def _wait(self, step: Step) -> None:
        self._waiting.append(step)
        if len(self._waiting) > MAX_WAITING:
            self.hurried += 1
            self._take(self._waiting.popleft())

    def _take(self, step: Step) -> None:
        _, t, call, arguments = step
        self._fire(t)
        self._reach(t)
        call(*arguments)
        self.set_timer()

    def _fire(self, t: float) -> None:
        while self._timer[0] + INSTANT_S <= t:
            when, call = self._timer
            self._reach(when)
            call()
            self.set_timer()
