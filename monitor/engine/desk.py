"""The half of the engine that needs no audio: who has the set, and the state of the storage."""

from collections.abc import Iterable

from msgspec.structs import replace

from monitor.alerts.facts import Alert, AlertKind
from monitor.config import Config
from monitor.control.booth import Control
from monitor.events import Autopilot, Heartbeat, Midi, Osc, OwnerDeclared, Port
from monitor.facts import Fact
from monitor.guard import Guard
from monitor.inputs import Input, Mapped, Reload, Start, StorageStatus, Tick
from monitor.taps import Tap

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
