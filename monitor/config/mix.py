"""Thresholds of the mix metrics."""

from typing import Annotated

from msgspec import Meta, field

from monitor.schema import Section


class Mix(Section, frozen=True):
    audible_lufs: Annotated[float, Meta(ge=-90, le=-10)] = -50.0
    bridge_s: Annotated[float, Meta(ge=0, le=30)] = 2.0
    latency_ms: dict[str, Annotated[float, Meta(ge=-5000, le=5000)]] = field(default_factory=dict)
    """Per event `source`: how long after its stamps the sound reaches the taps."""
