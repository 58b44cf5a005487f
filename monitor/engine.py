"""The engine. It reads no clock and does no I/O, and block size does not change its output."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from msgspec.structs import replace

from monitor.alerts.audio import AudioAlerts
from monitor.decks.telemetry import Telemetry
from monitor.meter.hops import Metered
from monitor.meter.meter import Meter
from monitor.model.alerts import ALERTS, Alert, AlertKind, AudioCarry
from monitor.model.config import Config, Role
from monitor.model.events import (
    Autopilot,
    Heartbeat,
    Midi,
    Osc,
    OwnerDeclared,
    PlannedSilence,
    Port,
    Track,
    TransitionDeclared,
    Transport,
)
from monitor.model.facts import Fact, Snapshot
from monitor.model.guard import Guard
from monitor.model.inputs import (
    Carry,
    Gap,
    Input,
    LookupMissed,
    Mapped,
    Reload,
    Start,
    StorageStatus,
    Tick,
)
from monitor.model.mix import MetricFailed, MixState
from monitor.model.ownership import ControlState
from monitor.model.taps import Block, Layout, Readings, Tap, with_master
from monitor.ownership.control import Control, match_port
from monitor.transitions.mix import Mix

# Finds the declared events that telemetry ports carry inside their MIDI.


class Reports:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._decoders = {
            port.port: Telemetry() for port in config.midi if port.role is Role.TELEMETRY
        }

    @property
    def malformed(self) -> int:
        return sum(decoder.malformed for decoder in self._decoders.values())

    def within(self, event: Input) -> Sequence[Input]:
        if not self._decoders or not isinstance(event, Midi | Port):
            return ()
        port = match_port(self._config, event.port)
        decoder = self._decoders.get(port.port) if port else None
        if decoder is None:
            return ()
        if isinstance(event, Midi):
            return decoder.read(event)
        return () if event.connected else decoder.disconnected(event.t)


# The half of the engine that needs no audio: who has the set, and the state of the storage.

STEPS_PER_S = 100


class Desk:
    def __init__(self, config: Config, rate: int, guard: Guard) -> None:
        self._run = guard.run
        self.control = Control(config)
        self.storage: Alert | None = None
        self.latest_s = 0.0
        """The latest stamp seen. Live, it can be a little ahead of the audio."""
        self._rate = rate

    def follow(self, heard: Iterable[Fact], frame: int) -> list[Fact]:
        """Keep up with the audio, which has reached `frame` and given these facts."""
        return self._run("control", self._follow, heard, frame) or []

    def apply(self, event: Input) -> list[Fact]:
        if isinstance(event, StorageStatus):
            return self._judge_storage(event)
        facts = self._run("control", self._apply, event) or []
        if isinstance(event, Start) and event.carry and event.carry.storage:
            self.storage = event.carry.storage
            facts.append(self.storage)
        return facts

    def _follow(self, heard: Iterable[Fact], frame: int) -> list[Fact]:
        facts: list[Fact] = []
        for fact in heard:
            # A deck's trouble does not keep the master from being heard.
            if isinstance(fact, Alert) and fact.tap in (Tap.MASTER, None):
                facts += self.control.advance(fact.t)
                facts += self.control.hear(fact)
        # In the meter's own steps, so that no timer runs ahead of an alert still to be decided.
        facts += self.control.advance(frame * STEPS_PER_S // self._rate / STEPS_PER_S)
        return facts

    def _apply(self, event: Input) -> list[Fact]:
        match event:
            case Midi() | Osc() | Port() | OwnerDeclared() | Autopilot() | Heartbeat():
                self.latest_s = max(self.latest_s, event.t)
                return [*self.control.apply(event)]
            case Tick():
                self.latest_s = max(self.latest_s, event.t)
                return [*self.control.advance(event.t)]
            case Start(carry=carry):
                if carry is None:
                    return [*self.control.start()]
                return [*self.control.resume(carry.control)]
            case Mapped():
                self.control.use_mapping(event.port, event.controls)
            case Reload():
                self.control.configure(event.config)
        return []

    def _judge_storage(self, status: StorageStatus) -> list[Fact]:
        """While the alert is active, new trouble restates it with the new detail."""
        t = status.t
        if status.trouble:
            alert = self.storage or Alert(kind=AlertKind.STORAGE, start_s=t, raised_s=t)
            self.storage = replace(alert, detail=status.trouble)
            return [self.storage]
        active, self.storage = self.storage, None
        return [active.recovered(t)] if active else []


# The half of the engine that hears: the meter, the audio alerts and the mix analysis.


class Hearing:
    def __init__(self, config: Config, layout: Layout, guard: Guard) -> None:
        self._run = guard.run
        self.meter = Meter(layout, config)
        self.alerts = AudioAlerts(layout, config)
        self.mix = Mix(layout, config)
        self._layout = layout
        self._unmixed: list[Block] = []  # the audio of the reading in progress
        self._mixed = 0
        self._readings: list[Readings] = []

    def feed(self, block: Block) -> list[Fact]:
        return self._analyse(self._run("meter", self.meter.feed, block), block)

    def skip(self, frames: int, reason: str | None) -> list[Fact]:
        self.alerts.explain_gap(reason)
        return self._analyse(self._run("meter", self.meter.skip, frames), self._zeros(frames))

    def apply(self, event: Input) -> list[Fact]:
        facts: list[Fact] = []
        match event:
            case Track() | Transport() | TransitionDeclared():
                facts += self._run("mix", self.mix.apply, event) or ()
            case LookupMissed():
                missed = event.deck, event.t, event.reason
                facts += self._run("mix", self.mix.lookup_failed, *missed) or ()
            case PlannedSilence():
                facts += self._run("alerts", self.alerts.plan_silence, event) or ()
            case Reload():
                self._run("meter", self.meter.configure, event.config)
                self._run("alerts", self.alerts.configure, event.config)
                self._run("mix", self.mix.configure, event.config)
            case Start(carry=carry) if carry:
                facts += self._run("alerts", self.alerts.resume, carry.audio) or ()
                for deck_event in carry.decks:
                    facts += self._run("mix", self.mix.apply, deck_event) or ()
        return facts

    def finish(self, t: float) -> list[Fact]:
        padding = self._zeros(self._layout.reading_frame(1) + 1)
        facts = self._analyse(self._run("meter", self.meter.finish), padding)
        facts += self._run("alerts", self.alerts.finish) or ()
        facts += self._run("mix", self.mix.finish, t) or ()
        return facts

    def take_readings(self) -> list[Readings]:
        taken, self._readings = self._readings, []
        return taken

    def _analyse(self, metered: Metered | None, audio: Block) -> list[Fact]:
        if metered is None:
            return []
        facts: list[Fact] = [*(self._run("alerts", self.alerts.hear, metered) or ())]
        self._unmixed.append(audio)
        if len(metered.readings):
            self._readings.append(metered.readings)
            audio = self._audio_of(len(metered.readings))
            facts += self._run("mix", self.mix.feed, audio, metered.readings) or ()
        return facts

    def _audio_of(self, readings: int) -> Block:
        start = self._layout.reading_frame(self._mixed)
        self._mixed += readings
        frames = self._layout.reading_frame(self._mixed) - start
        audio = self._unmixed[0] if len(self._unmixed) == 1 else np.concatenate(self._unmixed)
        self._unmixed = [audio[frames:]] if len(audio) > frames else []
        return audio[:frames]

    def _zeros(self, frames: int) -> Block:
        return np.zeros((frames, self._layout.width), np.float32)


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
