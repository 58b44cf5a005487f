"""Tells one booth's live runs from another's, as several may share a runs folder."""

from typing import Self

from monitor.model.config import Config
from monitor.model.schema import Record
from monitor.store.format import Mode


class BoothIdentity(Record, frozen=True):
    mode: Mode
    listen: str
    source: str | None
    channels: list[int]

    @classmethod
    def of(cls, config: Config, mode: Mode) -> Self:
        source = config.audio.public_url or config.audio.device
        return cls(mode, config.http.listen, source, config.taps.channels)

    def matches(self, other: Self) -> bool:
        """Two booths can share neither, and a restart is often made to change one of them."""
        same_audio = (self.source, self.channels) == (other.source, other.channels)
        return self.mode is other.mode and (same_audio or self.listen == other.listen)
