"""Small sets with known answers, and an engine to play them through."""

from dataclasses import dataclass

import numpy as np

from monitor.engine import Engine
from monitor.meter.summary import ReadingStats
from monitor.model.config import Config, DeckTap, FaderPoint, MasterTap, Taps
from monitor.model.config import MixConfig as Rules
from monitor.model.events import Phase, TransitionDeclared
from monitor.model.inputs import Gap, Start
from monitor.model.mix import (
    MetricFailed,
    MixFact,
    Rejected,
    TempoChanged,
    Transition,
    TransitionStatus,
)
from monitor.model.taps import Tap
from monitor.transitions.summary import mix_metrics, transitions

RATE = 8000
A, B, C = Tap.DECK1, Tap.DECK2, Tap.DECK3


def wiring(decks=2, fader=FaderPoint.POST, **rules):
    """Mono taps: the master, then each deck."""
    taps = {f"deck{n}": DeckTap((1 + n,), fader) for n in range(1, decks + 1)}
    return Config(taps=Taps(MasterTap((1,)), **taps), mix=Rules(**rules))


def noise(seconds, seed=0, level=0.1):
    samples = np.random.default_rng(seed).standard_normal(round(seconds * RATE), np.float32)
    return samples * level


def fader(seconds, *points, rate=RATE):
    """A gain that runs straight between (time, gain) points."""
    return np.interp(np.arange(round(seconds * rate)) / rate, *zip(*points, strict=True))


def playing(seconds, *spans, seed=0):
    """Noise in the spans, and silence outside them."""
    gate = np.zeros(round(seconds * RATE), np.float32)
    for start, end in spans:
        gate[round(start * RATE) : round(end * RATE)] = 1
    return noise(seconds, seed) * gate


def summed(*decks):
    return np.column_stack([sum(decks), *decks]).astype(np.float32)


def set_of(seconds, *spans_per_deck):
    return summed(*(playing(seconds, *spans, seed=n) for n, spans in enumerate(spans_per_deck)))


def window(start, end, outgoing=A, incoming=B, **stamp):
    edges = [(Phase.START, start), (Phase.END, end)]
    return [
        TransitionDeclared(phase, outgoing, incoming, t=t, **stamp)
        for phase, t in edges
        if t is not None
    ]


@dataclass
class PlayedSet:
    engine: Engine
    facts: list
    states: dict
    metrics: dict

    def all(self, kind):
        return [fact for fact in self.facts if isinstance(fact, kind)]

    @property
    def transitions(self):
        return transitions(self.facts)

    @property
    def transition(self):
        (only,) = self.transitions
        return only

    @property
    def edges(self):
        return [(t.outgoing, t.incoming, t.start_s, t.end_s) for t in self.transitions]

    @property
    def outcomes(self):
        return [t.status for t in self.all(Transition) if t.status is not TransitionStatus.STARTED]

    @property
    def changes(self):
        return [change for change in self.all(TempoChanged) if change.audible]

    @property
    def flaws(self):
        return [rejected.flaw for rejected in self.all(Rejected)]


def play(
    audio,
    events=(),
    config=None,
    *,
    rate=RATE,
    group=10,
    gaps=(),
    watch=(),
    finish=True,
    bugs=False,
):
    """Each event arrives at its time, unless it is given as (arrival, event)."""
    config = config or wiring(audio.shape[1] - 1)
    engine, states = Engine(config, rate), {}
    facts = engine.apply(Start())
    arrivals = [each if isinstance(each, tuple) else (each.t, each) for each in events]
    arrivals += [(start, Gap(round((end - start) * rate))) for start, end in gaps]
    arrivals += [(t, None) for t in watch]

    def feed_until(frame):
        while engine.frame < min(frame, len(audio)):
            end = min(engine.frame + group * rate // 10, frame)
            facts.extend(engine.feed(audio[engine.frame : end]))

    for t, event in sorted(arrivals, key=lambda arrival: arrival[0]):
        feed_until(round(t * rate))
        if event is None:
            states[t] = engine.snapshot().mix
        else:
            facts.extend(engine.apply(event))
    feed_until(len(audio))
    if finish:
        facts += engine.finish()
    facts = [fact for fact in facts if isinstance(fact, MixFact)]
    stats = ReadingStats(engine.layout, engine.take_readings())
    played = PlayedSet(engine, facts, states, mix_metrics(facts, stats, config))
    assert bugs or not played.all(MetricFailed)
    return played
