"""The engine. It reads no clock and does no I/O, and block size does not change its output."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, lru_cache

import numpy as np
from msgspec.structs import replace

from monitor.alerts.audio import AudioAlerts
from monitor.alerts.owners import ActiveAlerts
from monitor.alerts.preview import Preview
from monitor.decks.telemetry import Telemetry
from monitor.meter.hops import HOPS_PER_S, Metered
from monitor.meter.meter import Meter
from monitor.model.alerts import Alert, AlertKind, AudioCarry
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
    ObserverFailed,
    Reload,
    Start,
    StorageStatus,
    StreamTitle,
    Tick,
)
from monitor.model.levels import Levels
from monitor.model.mix import MetricFailed, MixState
from monitor.model.ownership import OwnershipState
from monitor.model.recognition import Recognised
from monitor.model.taps import Block, Readings, Tap, with_master
from monitor.ownership.ports import match_port
from monitor.ownership.watcher import OwnershipWatcher
from monitor.transitions.mix import Mix

METER, ALERTING, CONTROL, TELEMETRY, MIX = "meter", "alerts", "control", "telemetry", "mix"
"""The parts, as a failure names them. `MIX` is the decks and their transitions."""


ForOwnership = Midi | Osc | Port | OwnerDeclared | Autopilot | Heartbeat


def input_cuts_audio(config: Config) -> Callable[[Input], bool]:
    """Whether an input can change what is made of the audio. Any other may lie inside a block."""

    @lru_cache
    def is_telemetry(name: str) -> bool:
        port = match_port(config, name)
        return port is not None and port.role is Role.TELEMETRY

    def cuts(event: Input) -> bool:
        if isinstance(event, Midi | Port):
            return is_telemetry(event.port)
        return not isinstance(event, ForOwnership | Tick)

    return cuts


class Engine:
    """Apply a `Start` first. Blocks are kept for a while, so the caller must not reuse them.

    Every call into a part goes through the guard. A part that raises is left out for the rest of
    the run, which an alert says, and starts afresh in the next.
    """

    def __init__(self, config: Config, rate: int, *, audio: bool = True) -> None:
        """Without `audio` only ownership is scored, and `follow` moves the time on."""
        self.layout = layout = config.taps.layout(rate)
        self.frame = 0
        self.missing_frames = 0
        self.carry: Carry | None = None
        """What the next run starts with."""
        self._config = config
        self._meter = Meter(layout, config)
        self._alerts = AudioAlerts(layout, config)
        self._ownership = OwnershipWatcher(config)
        self._telemetry = {p.port: Telemetry() for p in config.midi if p.role is Role.TELEMETRY}
        self._mix = Mix(layout, config)
        self._guard = Guard(self._failed)
        self._run = self._guard.run
        if not audio:
            self._guard.down |= {METER, ALERTING, MIX}
        self._latest_s = 0.0  # the latest stamp seen; live, it can be a little ahead of the audio
        self._unmixed: list[Block] = []  # the audio of the reading in progress
        self._mixed = 0
        self._readings: list[Readings] = []
        self._active = ActiveAlerts()
        self._storage: Alert | None = None
        self._failure: Alert | None = None
        self._failures: dict[str, int] = {}
        self._unstated: list[Fact] = []

    @property
    def now(self) -> float:
        return max(self.frame / self.layout.rate, self._latest_s)

    @property
    def due(self) -> float:
        """When a `Tick` would next decide something."""
        return math.inf if CONTROL in self._guard.down else self._ownership.due

    @property
    def in_transition(self) -> bool:
        return not self._guard.down & {METER, MIX} and self._mix.busy

    @property
    def takeover_in_doubt(self) -> bool:
        return CONTROL not in self._guard.down and self._ownership.takeover_in_doubt

    def feed(self, block: Block, inside: Iterable[tuple[int, Input]] = ()) -> list[Fact]:
        """`inside` has inputs that do not cut the audio, each with its frame of the run."""
        facts, inputs, rate = [], deque(inside), self.layout.rate
        for start in range(0, len(block), rate):
            piece = with_master(block[start : start + rate], self.layout)
            found = self._analyse(self._run(METER, self._meter.feed, piece), piece)
            facts += found
            alerts = deque(fact for fact in found if isinstance(fact, Alert))
            end = self.frame + len(piece)
            while inputs and inputs[0][0] < end:
                frame, event = inputs.popleft()
                facts += self.follow_until(alerts, frame)
                facts += self._run(CONTROL, self._tell_ownership, event) or ()
            facts += self.follow(alerts, end)
        return self._state(facts)

    def apply(self, event: Input) -> list[Fact]:
        if isinstance(event, Gap):
            return self._state(self._skip(event))
        if isinstance(event, Start) and event.carry:
            self._active.resume(event.carry.alerts)
        facts: list[Fact] = []
        for each in (event, *(self._run(TELEMETRY, self._read_telemetry, event) or ())):
            facts += self._run(CONTROL, self._tell_ownership, each) or ()
            facts += self._judge_monitor(each)
            if found := self._tell_audio_parts(each):
                facts += found + self.follow(found, self.frame)
        return self._state(facts)

    def follow(self, found: Iterable[Fact], frame: int) -> list[Fact]:
        """Ownership keeps up with the audio, which has reached `frame` and given these facts."""
        self.frame = frame
        return self._run(CONTROL, self._advance_ownership, found) or []

    def follow_until(self, alerts: deque[Alert], frame: int) -> list[Fact]:
        """The same, with those of the alerts that were decided by then, which it takes."""
        decided = []
        while alerts and round(alerts[0].t * self.layout.rate) <= frame:
            decided.append(alerts.popleft())
        return self.follow(decided, frame)

    @cached_property
    def preview(self) -> Preview:
        """For a caller that holds audio back, to feed it in larger blocks."""
        return Preview(self.layout, self._config, self._meter, self._alerts.state)

    def carry_now(self) -> Carry:
        """What a run would start with if this one were cut off, less what the decks hold."""
        t, run = self.now, self._run
        audio = run(ALERTING, self._alerts.carry, t) or AudioCarry()
        control = run(CONTROL, self._ownership.carry, t) or self._fresh_ownership().carry(0)
        storage = self._storage and self._storage.carried(t)
        return Carry(audio, control, (), storage, self._active.carry(t))

    def finish(self) -> list[Fact]:
        """Ends the run, and sets `carry`."""
        t, run = self.now, self._run
        audio = self.carry_now().audio
        decks = run(MIX, self._mix.carry, t) or ()
        padding = self._zeros(self.layout.reading_frame(1) + 1)
        facts = self._analyse(run(METER, self._meter.finish), padding)
        facts += run(ALERTING, self._alerts.finish) or ()
        facts += run(MIX, self._mix.finish, t) or ()
        facts += self.follow(facts, self.frame)
        facts += run(CONTROL, self._ownership.finish, t) or ()
        self.carry = replace(self.carry_now(), audio=audio, decks=decks)
        return self._state(facts)

    def take_readings(self) -> list[Readings]:
        """The readings made since the last call."""
        taken, self._readings = self._readings, []
        return taken

    def levels(self, meter: Meter | None = None) -> dict[Tap, Levels]:
        """Of its own meter, or the preview's. Peaks are the highest since the last call."""
        levels = self._run(METER, (meter or self._meter).levels)
        return levels or dict.fromkeys(self.layout.taps, Levels())

    def snapshot(self, meter: Meter | None = None) -> Snapshot:
        run, levels = self._run, self.levels(meter)
        control = run(CONTROL, self._ownership.snapshot, self.now) or self._unwatched()
        mix = run(MIX, self._mix.snapshot) or MixState()
        if self._failures:
            failures = mix.totals.failures | self._failures
            mix = replace(mix, totals=replace(mix.totals, failures=failures))
        return Snapshot(
            t=self.now,
            taps=levels,
            alerts=self._active.most_urgent_first(),
            control=control,
            mix=mix,
            audio_frames=self.frame - self.missing_frames,
            missing_frames=self.missing_frames,
            silent_s=self._alerts.silent_s,
            planned_silence_until_s=self._alerts.planned_until_s,
            malformed_telemetry=sum(each.malformed for each in self._telemetry.values()),
        )

    # Audio

    def _skip(self, gap: Gap) -> list[Fact]:
        facts = []
        self.missing_frames += gap.frames
        self._run(ALERTING, self._alerts.explain_gap, gap.reason)
        for start in range(0, gap.frames, self.layout.rate):
            frames = min(self.layout.rate, gap.frames - start)
            found = self._analyse(self._run(METER, self._meter.skip, frames), self._zeros(frames))
            facts += found + self.follow(found, self.frame + frames)
        return facts

    def _analyse(self, metered: Metered | None, audio: Block) -> list[Fact]:
        if metered is None:
            return []
        facts: list[Fact] = [*(self._run(ALERTING, self._alerts.hear, metered) or ())]
        self._unmixed.append(audio)
        if len(metered.readings):
            self._readings.append(metered.readings)
            audio = self._audio_of(len(metered.readings))
            facts += self._run(MIX, self._mix.feed, audio, metered.readings) or ()
        return facts

    def _audio_of(self, readings: int) -> Block:
        start = self.layout.reading_frame(self._mixed)
        self._mixed += readings
        frames = self.layout.reading_frame(self._mixed) - start
        audio = self._unmixed[0] if len(self._unmixed) == 1 else np.concatenate(self._unmixed)
        self._unmixed = [audio[frames:]] if len(audio) > frames else []
        return audio[:frames]

    def _zeros(self, frames: int) -> Block:
        return np.zeros((frames, self.layout.width), np.float32)

    # Inputs

    def _read_telemetry(self, event: Input) -> Sequence[Input]:
        """The declared events that a telemetry port carries inside its MIDI."""
        if not self._telemetry or not isinstance(event, Midi | Port):
            return ()
        port = match_port(self._config, event.port)
        decoder = self._telemetry.get(port.port) if port else None
        if decoder is None:
            return ()
        if isinstance(event, Midi):
            return decoder.read(event)
        return () if event.connected else decoder.disconnected(event.t)

    def _tell_ownership(self, event: Input) -> Sequence[Fact]:
        if isinstance(event, ForOwnership):
            self._latest_s = max(self._latest_s, event.t)
            return self._ownership.apply(event)
        match event:
            case Tick():
                self._latest_s = max(self._latest_s, event.t)
                return self._ownership.advance(event.t)
            case Start(carry=carry):
                return self._ownership.resume(carry.control) if carry else self._ownership.start()
            case Mapped():
                self._ownership.use_mapping(event.port, event.controls)
            case Reload():
                self._ownership.configure(event.config)
        return ()

    def _advance_ownership(self, found: Iterable[Fact]) -> list[Fact]:
        facts: list[Fact] = []
        for fact in found:
            # A deck's trouble does not keep the master from being heard.
            if isinstance(fact, Alert) and fact.tap in (Tap.MASTER, None):
                facts += self._ownership.advance(fact.t)
                facts += self._ownership.hear(fact)
        # In the meter's own hops, so that no timer runs ahead of an alert still to be decided.
        facts += self._ownership.advance(self.frame * HOPS_PER_S // self.layout.rate / HOPS_PER_S)
        return facts

    def _tell_audio_parts(self, event: Input) -> list[Fact]:
        run = self._run
        facts: list[Fact] = []
        match event:
            case Track() | Transport() | TransitionDeclared():
                facts += run(MIX, self._mix.apply, event) or ()
            case Recognised():
                facts += run(MIX, self._mix.recognise, event) or ()
            case StreamTitle():
                facts += run(MIX, self._mix.name_stream, event.t, event.title) or ()
            case LookupMissed():
                facts += run(MIX, self._mix.lookup_failed, event.deck, event.t, event.reason) or ()
            case PlannedSilence():
                facts += run(ALERTING, self._alerts.plan_silence, event) or ()
            case Reload():
                run(METER, self._meter.configure, event.config)
                run(ALERTING, self._alerts.configure, event.config)
                run(MIX, self._mix.configure, event.config)
            case Start(carry=carry) if carry:
                facts += run(ALERTING, self._alerts.resume, carry.audio) or ()
                for deck_event in carry.decks:
                    facts += run(MIX, self._mix.apply, deck_event) or ()
        return facts

    # The monitor's own faults

    def _judge_monitor(self, event: Input) -> list[Fact]:
        """While an alert is active, new trouble restates it with the new detail."""
        match event:
            case StorageStatus(trouble=None) if self._storage:
                active, self._storage = self._storage, None
                return [active.recovered(event.t)]
            case StorageStatus(trouble=str(trouble)):
                self._storage = _raised(self._storage, AlertKind.STORAGE, event.t, trouble)
                return [self._storage]
            case Start(carry=Carry(storage=Alert() as carried)):
                self._storage = carried
                return [carried]
            case ObserverFailed():
                self._failed(event.name, event.error)
        return []

    def _failed(self, name: str, error: str) -> None:
        t = self.now
        self._failures[name] = self._failures.get(name, 0) + 1
        self._failure = _raised(self._failure, AlertKind.ANALYSIS_FAILED, t, f"{name}: {error}")
        self._unstated += [MetricFailed(t=t, metric=name, error=error), self._failure]

    def _fresh_ownership(self) -> OwnershipWatcher:
        control = OwnershipWatcher(self._config)
        control.start()
        return control

    def _unwatched(self) -> OwnershipState:
        return replace(self._fresh_ownership().snapshot(0), takeovers=None, watched=False)

    def _state(self, facts: list[Fact]) -> list[Fact]:
        """Every fact leaves by here, joined by any failures since the last call."""
        if self._unstated:
            facts, self._unstated = facts + self._unstated, []
        return self._active.follow(facts) if facts else facts


def _raised(active: Alert | None, kind: AlertKind, t: float, detail: str) -> Alert:
    return replace(active or Alert(kind=kind, start_s=t, raised_s=t), detail=detail)
