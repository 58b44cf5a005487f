"""The engine. It reads no clock and does no I/O, and block size does not change its output."""

import math
from collections.abc import Sequence

from msgspec.structs import replace

from monitor.alerts.facts import Alert, AlertKind, AudioCarry
from monitor.alerts.table import ALERTS
from monitor.config import Config
from monitor.control.booth import Control
from monitor.control.facts import ControlState
from monitor.dsp.meter import Meter
from monitor.engine.desk import Desk
from monitor.engine.hearing import Hearing
from monitor.engine.reports import Reports
from monitor.engine.snapshot import Snapshot
from monitor.facts import Fact
from monitor.guard import Guard
from monitor.inputs import Carry, Gap, Input
from monitor.mix.facts import MetricFailed, MixState
from monitor.taps import Block, Readings, with_master


class Engine:
    """Apply a `Start` first. Blocks are kept for a while, so the caller must not reuse them."""

    def __init__(self, config: Config, rate: int) -> None:
        self.layout = config.taps.layout(rate)
        self.frame = 0
        self.missing_frames = 0
        self.carry: Carry | None = None
        """What the next run starts with."""
        self._config = config
        self._guard = Guard(self._failed)
        self._failures: list[Fact] = []
        self._alarm: Alert | None = None
        self._hearing = Hearing(config, self.layout, self._guard)
        self._desk = Desk(config, rate, self._guard)
        self._reports = Reports(config)
        self._active: dict[object, Alert] = {}

    @property
    def now(self) -> float:
        return max(self.frame / self.layout.rate, self._desk.latest_s)

    @property
    def due(self) -> float:
        """When a `Tick` would next decide something."""
        return math.inf if "control" in self._guard.down else self._desk.control.due

    @property
    def in_transition(self) -> bool:
        return not self._guard.down & {"meter", "mix"} and self._hearing.mix.busy

    def feed(self, block: Block) -> list[Fact]:
        facts = []
        for start in range(0, len(block), self.layout.rate):
            piece = with_master(block[start : start + self.layout.rate], self.layout)
            facts += self._pass(len(piece), self._hearing.feed(piece))
        return self._noted(facts)

    def apply(self, event: Input) -> list[Fact]:
        facts = []
        if isinstance(event, Gap):
            self.missing_frames += event.frames
            for start in range(0, event.frames, self.layout.rate):
                frames = min(self.layout.rate, event.frames - start)
                facts += self._pass(frames, self._hearing.skip(frames, event.reason))
        else:
            reported = self._guard.run("telemetry", self._reports.within, event) or ()
            for each in (event, *reported):
                facts += self._desk.apply(each)
                if heard := self._hearing.apply(each):
                    facts += self._pass(0, heard)
        return self._noted(facts)

    def finish(self) -> list[Fact]:
        """Ends the run, and sets `carry`."""
        t, control, storage = self.now, self._desk.control, self._desk.storage
        run = self._guard.run
        # A part that has failed starts afresh in the next run.
        audio = run("alerts", self._hearing.alerts.carry, t) or AudioCarry()
        decks = run("mix", self._hearing.mix.carry, t) or ()
        facts = self._pass(0, self._hearing.finish(t))
        facts += run("control", control.finish, t) or ()
        owner = run("control", control.carry, t) or self._fresh_control().carry(0)
        self.carry = Carry(audio, owner, decks, storage and storage.carried(t))
        return self._noted(facts)

    def take_readings(self) -> list[Readings]:
        """The readings made since the last call."""
        return self._hearing.take_readings()

    def snapshot(self) -> Snapshot:
        """Peaks are the highest since the previous snapshot."""
        run, hearing = self._guard.run, self._hearing
        levels = run("meter", hearing.meter.levels) or Meter(self.layout, self._config).levels()
        control = run("control", self._desk.control.snapshot, self.now) or self._unwatched()
        mix = run("mix", hearing.mix.snapshot) or MixState()
        if down := self._guard.down:
            failures = mix.totals.failures | dict.fromkeys(sorted(down), 1)
            mix = replace(mix, totals=replace(mix.totals, failures=failures))
        return Snapshot(
            t=self.now,
            taps=levels,
            alerts=sorted(self._active.values(), key=lambda alert: -ALERTS[alert.kind].priority),
            control=control,
            mix=mix,
            audio_frames=self.frame - self.missing_frames,
            missing_frames=self.missing_frames,
            silent_s=self._hearing.alerts.silent_s,
            planned_silence_until_s=self._hearing.alerts.planned_until_s,
            malformed_telemetry=self._reports.malformed,
        )

    def _pass(self, frames: int, heard: Sequence[Fact]) -> list[Fact]:
        self.frame += frames
        return [*heard, *self._desk.follow(heard, self.frame)]

    def _fresh_control(self) -> Control:
        control = Control(self._config)
        control.start()
        return control

    def _unwatched(self) -> ControlState:
        return replace(self._fresh_control().snapshot(0), takeovers=None, watched=False)

    def _failed(self, name: str, error: str) -> None:
        t = self.now
        alarm = self._alarm or Alert(kind=AlertKind.ANALYSIS_FAILED, start_s=t, raised_s=t)
        self._alarm = replace(alarm, detail=f"{name}: {error}")
        self._failures += [MetricFailed(t=t, metric=name, error=error), self._alarm]

    def _noted(self, facts: list[Fact]) -> list[Fact]:
        if self._failures:
            facts, self._failures = facts + self._failures, []
        for fact in facts:
            if isinstance(fact, Alert):
                if fact.active:
                    self._active[fact.subject] = fact
                else:
                    self._active.pop(fact.subject, None)
        return facts
