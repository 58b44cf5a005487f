"""The meter and the audio alerts, wired as the engine wires them."""

import numpy as np

from monitor.alerts.audio import AudioAlerts
from monitor.alerts.summary import clipping_metric, silence_metric
from monitor.meter.meter import Meter
from monitor.meter.summary import ReadingStats
from monitor.model.alerts import Alert
from monitor.model.config import Config
from monitor.model.events import PlannedSilence
from monitor.model.taps import Layout, Tap
from tests.meter.signals import RATE, layout_of

STEREO = Layout(RATE, {Tap.MASTER: (0, 1)})


class AlertHarness:
    def __init__(self, layout=STEREO, config=None):
        self.layout, self.config = layout, config or Config()
        self.meter = Meter(layout, self.config)
        self.watch = AudioAlerts(layout, self.config)
        self.facts, self._readings, self.t = [], [], 0.0

    def play(self, *blocks):
        for block in blocks:
            self._hear(self.meter.feed(block))
        return self

    def lose(self, seconds):
        return self._hear(self.meter.skip(round(seconds * self.layout.rate)))

    def plan(self, seconds, source=None, t=None):
        event = PlannedSilence(seconds, t=self.t if t is None else t, source=source)
        self.facts += self.watch.plan_silence(event)
        return self

    def finish(self):
        self._hear(self.meter.finish())
        self.facts += self.watch.finish()
        return self

    def _hear(self, metered):
        self._readings.append(metered.readings)
        self.facts += self.watch.hear(metered)
        self.t = metered.end_frame / self.layout.rate
        return self

    @property
    def readings(self):
        return np.concatenate(self._readings)

    @property
    def alerts(self):
        """The last statement of each."""
        stated = (fact for fact in self.facts if isinstance(fact, Alert))
        return list({(alert.subject, alert.raised_s): alert for alert in stated}.values())

    @property
    def kinds(self):
        return [alert.kind for alert in self.alerts]

    @property
    def silence(self):
        return silence_metric(
            self.facts, ReadingStats(self.layout, [self.readings]), self.config, self.t
        )

    @property
    def clipping(self):
        return clipping_metric(ReadingStats(self.layout, [self.readings]), self.config)


def heard(audio, rate=RATE, config=None):
    return AlertHarness(layout_of(audio, rate), config).play(audio).finish()
