"""Plays events through the watcher as the engine does, and writes what controllers send."""

from dataclasses import dataclass

from monitor.model.alerts import Alert
from monitor.model.config import Config
from monitor.model.documents import convert
from monitor.model.events import Midi, Port
from monitor.ownership.summary import ownership_spans, takeover_metric, takeovers
from monitor.ownership.watcher import OwnershipWatcher

AI, DJ = "ai-dj", "DDJ-400"
PORTS = [{"port": AI, "role": "ai"}, {"port": DJ, "role": "human"}]


def configured(**sections):
    return convert({"midi": PORTS} | sections, Config)


def midi(t, *data, port=DJ):
    return Midi(t=t, port=port, data=data)


def act(t, value=10):
    return midi(t, 0xB0, 80, value, port=AI)


def stream(t, gap, number, values, status=0xB0, port=DJ):
    return [midi(t + i * gap, status, number, value, port=port) for i, value in enumerate(values)]


def tap(t, note=11, status=0x90):
    return stream(t, 0.1, note, [127, 0], status)


OPENING = [Port(t=0, port=DJ, connected=True), act(0)]


@dataclass
class WatchedSet:
    control: OwnershipWatcher
    config: Config
    facts: list
    duration: float

    @property
    def spans(self):
        spans = ownership_spans(self.facts, self.duration)
        return [(span.owner, span.cause, span.start_s) for span in spans]

    @property
    def takeovers(self):
        return takeovers(self.facts, self.duration, self.alerts)

    @property
    def starts(self):
        return [takeover.start_s for takeover in self.takeovers]

    @property
    def metric(self):
        return takeover_metric(self.facts, self.duration, self.config)

    @property
    def alerts(self):
        stated = [fact for fact in self.facts if isinstance(fact, Alert)]
        return list({(alert.subject, alert.start_s): alert for alert in stated}.values())


def play(events, config=None, duration=120, opening=OPENING, mappings=None, carry=None):
    config = config or configured()
    control = OwnershipWatcher(config)
    for port, controls in (mappings or {}).items():
        control.use_mapping(port, controls)
    facts = control.resume(carry) if carry else control.start()
    for event in sorted([*opening, *events], key=lambda event: event.t):
        if isinstance(event, Alert):
            facts += control.advance(event.t) + control.hear(event)
        else:
            facts += control.apply(event)
    return WatchedSet(control, config, facts + control.finish(duration), duration)
