"""The engine. It reads no clock and does no I/O, and block size does not change its output."""

from collections.abc import Sequence

from monitor.alerts.facts import Alert
from monitor.alerts.table import ALERTS
from monitor.config import Config
from monitor.engine.desk import Desk
from monitor.engine.hearing import Hearing
from monitor.engine.reports import Reports
from monitor.engine.snapshot import Snapshot
from monitor.facts import Fact
from monitor.inputs import Carry, Gap, Input
from monitor.taps import Block, Readings, with_master


class Engine:
    """Apply a `Start` first. Blocks are kept for a while, so the caller must not reuse them."""

    def __init__(self, config: Config, rate: int) -> None:
        self.layout = config.taps.layout(rate)
        self.frame = 0
        self.missing_frames = 0
        self.carry: Carry | None = None
        """What the next run starts with."""
        self._hearing = Hearing(config, self.layout)
        self._desk = Desk(config, rate)
        self._reports = Reports(config)
        self._active: dict[object, Alert] = {}

    @property
    def now(self) -> float:
        return max(self.frame / self.layout.rate, self._desk.latest_s)

    @property
    def due(self) -> float:
        """When a `Tick` would next decide something."""
        return self._desk.control.due

    @property
    def in_transition(self) -> bool:
        return self._hearing.mix.busy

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
            for each in (event, *self._reports.within(event)):
                facts += self._desk.apply(each)
                if heard := self._hearing.apply(each):
                    facts += self._pass(0, heard)
        return self._noted(facts)

    def finish(self) -> list[Fact]:
        """Ends the run, and sets `carry`."""
        t, control, storage = self.now, self._desk.control, self._desk.storage
        audio, decks = self._hearing.alerts.carry(t), self._hearing.mix.carry(t)
        facts = [*self._pass(0, self._hearing.finish(t)), *control.finish(t)]
        self.carry = Carry(audio, control.carry(t), decks, storage and storage.carried(t))
        return self._noted(facts)

    def take_readings(self) -> list[Readings]:
        """The readings made since the last call."""
        return self._hearing.take_readings()

    def snapshot(self) -> Snapshot:
        """Peaks are the highest since the previous snapshot."""
        return Snapshot(
            t=self.now,
            taps=self._hearing.meter.levels(),
            alerts=sorted(self._active.values(), key=lambda alert: -ALERTS[alert.kind].priority),
            control=self._desk.control.snapshot(self.now),
            mix=self._hearing.mix.snapshot(),
            audio_frames=self.frame - self.missing_frames,
            missing_frames=self.missing_frames,
            silent_s=self._hearing.alerts.silent_s,
            planned_silence_until_s=self._hearing.alerts.planned_until_s,
            malformed_telemetry=self._reports.malformed,
        )

    def _pass(self, frames: int, heard: Sequence[Fact]) -> list[Fact]:
        self.frame += frames
        return [*heard, *self._desk.follow(heard, self.frame)]

    def _noted(self, facts: list[Fact]) -> list[Fact]:
        for fact in facts:
            if isinstance(fact, Alert):
                if fact.active:
                    self._active[fact.subject] = fact
                else:
                    self._active.pop(fact.subject, None)
        return facts
