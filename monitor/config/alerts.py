"""Thresholds of the meter and the audio alerts."""

from typing import Annotated

from msgspec import Meta

from monitor.schema import Section


class Silence(Section, frozen=True):
    below_lufs: Annotated[float, Meta(ge=-90, le=-10)] = -45.0
    hold_s: Annotated[float, Meta(ge=0.5, le=3600)] = 3.0
    min_pause_s: Annotated[float, Meta(ge=0.1, le=60)] = 0.4


class Clipping(Section, frozen=True):
    ceiling_dbfs: Annotated[float, Meta(ge=-40, le=6)] = -0.01


class DeadChannel(Section, frozen=True):
    hold_s: Annotated[float, Meta(ge=1, le=3600)] = 8.0
