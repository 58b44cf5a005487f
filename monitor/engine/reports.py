"""Finds the declared events that telemetry ports carry inside their MIDI."""

from collections.abc import Sequence

from monitor.config import Config
from monitor.config.control import Role
from monitor.control.booth import match_port
from monitor.control.telemetry import Telemetry
from monitor.events import Midi, Port
from monitor.inputs import Input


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
