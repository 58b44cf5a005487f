"""The half of the engine that hears: the meter, the audio alerts and the mix analysis."""

import numpy as np

from monitor.alerts.audio import AudioAlerts
from monitor.config import Config
from monitor.dsp.hops import Metered
from monitor.dsp.meter import Meter
from monitor.events import PlannedSilence, Track, TransitionDeclared, Transport
from monitor.facts import Fact
from monitor.inputs import Input, LookupMissed, Reload, Start
from monitor.mix.analysis import Mix
from monitor.taps import Block, Layout, Readings


class Hearing:
    def __init__(self, config: Config, layout: Layout) -> None:
        self.meter = Meter(layout, config)
        self.alerts = AudioAlerts(layout, config)
        self.mix = Mix(layout, config)
        self._layout = layout
        self._unmixed: list[Block] = []  # the audio of the reading in progress
        self._mixed = 0
        self._readings: list[Readings] = []

    def feed(self, block: Block) -> list[Fact]:
        return self._analyse(self.meter.feed(block), block)

    def skip(self, frames: int, reason: str | None) -> list[Fact]:
        self.alerts.explain_gap(reason)
        return self._analyse(self.meter.skip(frames), self._zeros(frames))

    def apply(self, event: Input) -> list[Fact]:
        facts: list[Fact] = []
        match event:
            case Track() | Transport() | TransitionDeclared():
                facts += self.mix.apply(event)
            case LookupMissed():
                facts += self.mix.lookup_failed(event.deck, event.t, event.reason)
            case PlannedSilence():
                facts += self.alerts.plan_silence(event)
            case Reload():
                self.meter.configure(event.config)
                self.alerts.configure(event.config)
                self.mix.configure(event.config)
            case Start(carry=carry) if carry:
                facts += self.alerts.resume(carry.audio)
                for deck_event in carry.decks:
                    facts += self.mix.apply(deck_event)
        return facts

    def finish(self, t: float) -> list[Fact]:
        padding = self._zeros(self._layout.reading_frame(1) + 1)
        facts = self._analyse(self.meter.finish(), padding)
        return [*facts, *self.alerts.finish(), *self.mix.finish(t)]

    def take_readings(self) -> list[Readings]:
        taken, self._readings = self._readings, []
        return taken

    def _analyse(self, metered: Metered, audio: Block) -> list[Fact]:
        facts: list[Fact] = [*self.alerts.hear(metered)]
        self._unmixed.append(audio)
        if len(metered.readings):
            self._readings.append(metered.readings)
            facts += self.mix.feed(self._audio_of(len(metered.readings)), metered.readings)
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
