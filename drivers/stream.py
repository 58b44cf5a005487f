"""Audio from an Icecast, HTTP or HLS stream. The network and FFmpeg run in `drivers.player`."""

import msgspec

from drivers.child import Child, Ended, Message
from drivers.soundcard import Audio, Missing, Opened

PLAYER = "drivers.player"


class StreamRequest(msgspec.Struct, frozen=True):
    url: str
    channels: list[int]
    rate: int | None


class StreamAudio(Message, frozen=True):
    """`Audio`, on its way from the child."""

    stamp: float
    samples: bytearray
    lost: int


class Title(Message, frozen=True):
    """What the stream calls the audio that follows."""

    stamp: float
    text: str


class Stream:
    """Reads as a SoundCard does, and connects again whenever it must."""

    callback_ring = None

    def __init__(self, url: str, channels: list[int], rate: int | None = None) -> None:
        self.child = Child[Opened | Missing | StreamAudio | Title](
            PLAYER, StreamRequest(url, channels, rate), Opened | Missing | StreamAudio | Title
        )

    def read(self) -> list[Opened | Missing | Audio | Title]:
        return [self._take(report) for report in self.child.receive()]

    def close(self) -> None:
        self.child.close()

    def _take(
        self, report: Opened | Missing | StreamAudio | Title | Ended
    ) -> Opened | Missing | Audio | Title:
        if isinstance(report, Ended):
            return Missing(f"the stream's process {report.reason}; starting it again")
        if isinstance(report, StreamAudio):
            self.child.trust()
            return Audio(report.stamp, report.samples, report.lost, 0)
        return report
