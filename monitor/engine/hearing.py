"""The half of the engine that hears: the meter, the audio alerts and the mix analysis."""

import numpy as np

from monitor.alerts.audio import AudioAlerts
from monitor.config import Config
from monitor.dsp.hops import Metered
from monitor.dsp.meter import Meter
from monitor.events import PlannedSilence, Track, TransitionDeclared, Transport
from monitor.facts import Fact
from monitor.guard import Guard
from monitor.inputs import Input, LookupMissed, Reload, Start
from monitor.mix.analysis import Mix
from monitor.taps import Block, Layout, Readings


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
