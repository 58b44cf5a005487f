"""The sound card and where its channels are tapped."""

from enum import auto
from typing import Annotated

from msgspec import Meta

from monitor.schema import Choice, Name, Section
from monitor.taps import Layout, Tap

MIN_RATE, MAX_RATE = 8000, 384_000

Channels = Annotated[
    tuple[Annotated[int, Meta(ge=1, le=256)], ...], Meta(min_length=1, max_length=2)
]


class Limiter(Choice):
    UNKNOWN = auto()
    PRE = auto()
    POST = auto()


class Fader(Choice):
    PRE = auto()
    POST = auto()


class Audio(Section, frozen=True):
    device: Name | None = None
    sample_rate: Annotated[int, Meta(ge=MIN_RATE, le=MAX_RATE)] | None = None


class MasterTap(Section, frozen=True):
    channels: Channels
    limiter: Limiter = Limiter.UNKNOWN


class DeckTap(Section, frozen=True):
    channels: Channels
    fader: Fader
    limiter: Limiter = Limiter.UNKNOWN


class Taps(Section, frozen=True):
    master: MasterTap | None = None
    deck1: DeckTap | None = None
    deck2: DeckTap | None = None
    deck3: DeckTap | None = None
    deck4: DeckTap | None = None

    def __post_init__(self) -> None:
        used = [channel for tap in self.wired.values() for channel in tap.channels]
        if len(set(used)) < len(used):
            twice = max(used, key=used.count)
            raise ValueError(f"channel {twice} is used twice; give each tap its own channels")
        if self.master is None and self.pre_fader:
            raise ValueError(
                f'{self.pre_fader[0]} has fader = "pre", so the decks cannot stand in for the '
                "master; add [taps.master]"
            )

    @property
    def wired(self) -> dict[Tap, MasterTap | DeckTap]:
        return {tap: wiring for tap in Tap if (wiring := getattr(self, tap.value))}

    @property
    def decks(self) -> list[Tap]:
        return [tap for tap in self.wired if tap is not Tap.MASTER]

    @property
    def pre_fader(self) -> list[Tap]:
        return [
            tap
            for tap, wiring in self.wired.items()
            if isinstance(wiring, DeckTap) and wiring.fader is Fader.PRE
        ]

    @property
    def channels(self) -> list[int]:
        """The source's channels, counted from 1, in the order of the engine's columns."""
        return [channel for tap in self.wired.values() for channel in tap.channels]

    def layout(self, rate: int) -> Layout:
        """With no master tap, further columns at the end hold the sum of the decks."""
        order = self.channels
        columns = {
            tap: tuple(order.index(channel) for channel in wiring.channels)
            for tap, wiring in self.wired.items()
        }
        if self.master is None:
            stereo = any(len(deck) == 2 for deck in columns.values())
            columns = {Tap.MASTER: tuple(range(len(order), len(order) + 1 + stereo))} | columns
        return Layout(rate, columns)
