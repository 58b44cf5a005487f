"""What follows from a track and a playhead: tempo, key, and the phase between two decks' beats."""

import math
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from monitor.decks.evidence import (
    Answer,
    BeatOffset,
    EvidenceSource,
    Passage,
    PlayedKey,
    Playhead,
    Reply,
)
from monitor.decks.keys import parse_key
from monitor.decks.track import LIBRARY_PROGRAMS, LoadedTrack, Series, is_own
from monitor.model.config import Config
from monitor.model.events import Transport
from monitor.model.metric import Evidence
from monitor.model.mix import MissingReason
from monitor.model.taps import Tap

SEARCH_STEP_S = 0.01
JUST_AFTER_S = 1e-6
BAR_BEATS = 4
OWN_GRID_ERROR_S = 0.004
UNKNOWN_RATE_ERROR = 0.08
"""With no playhead, a track's own tempo is as far off as a pitch fader reaches."""

Kept = TypeVar("Kept")


class Memo:
    """Makes a thing again only when its stamp has changed."""

    def __init__(self) -> None:
        self._stamp: object = None
        self._thing: Any = None

    def get(self, stamp: object, make: Callable[[], Kept]) -> Kept:
        if stamp != self._stamp:
            self._thing, self._stamp = make(), stamp
        thing: Kept = self._thing
        return thing

    def clear(self) -> None:
        self._stamp = None


@dataclass(frozen=True)
class GridPath:
    """A deck's way through its beatgrid."""

    track: LoadedTrack
    playhead: Playhead

    def at(self, times_s: Series) -> tuple[Series, Series]:
        """Beat numbers, and how long a beat lasts as played. NaN unless it plays forwards."""
        positions_s, speeds = self.playhead.at(times_s)
        beats, lengths_s = self.track.locate(times_s, positions_s)
        speeds = np.where(speeds > 0, speeds, np.nan)
        return np.where(np.isnan(speeds), np.nan, beats), lengths_s / speeds

    def anchors(self, start_s: float, end_s: float) -> Series:
        """When its beats sounded. A seek past a beat does not sound it; a loop onto one does."""
        times_s = np.arange(start_s, end_s + SEARCH_STEP_S, SEARCH_STEP_S) + JUST_AFTER_S
        beats, periods_s = self.at(times_s)
        since_beat_s = beats % 1 * periods_s
        anchors_s = (times_s - since_beat_s)[since_beat_s < SEARCH_STEP_S * 1.5]
        anchors_s = anchors_s[np.diff(anchors_s, prepend=-np.inf) > 2 * SEARCH_STEP_S]
        inside = (anchors_s > start_s - JUST_AFTER_S) & (anchors_s < end_s + JUST_AFTER_S)
        return np.asarray(anchors_s[inside] + 2 * JUST_AFTER_S)


@dataclass(frozen=True)
class GridPair:
    outgoing: GridPath
    incoming: GridPath
    bias_s: float
    """How far the two playheads' clocks may be apart."""

    def offset(self, times_s: Series) -> BeatOffset | None:
        """Over those of the times when both play. The slower of two decks at half and double
        tempo is counted in half beats."""
        ours, our_periods_s = self.outgoing.at(times_s)
        theirs, their_periods_s = self.incoming.at(times_s)
        ratios = 2 ** np.round(np.log2(their_periods_s / our_periods_s))
        our_parts, their_parts = np.maximum(1 / ratios, 1), np.maximum(ratios, 1)
        apart = ours * our_parts - theirs * their_parts
        both = ~np.isnan(apart)
        if not both.any():
            return None
        offsets_ms = ((apart - np.round(apart)) * their_periods_s / their_parts * 1000)[both]
        our_bar, their_bar = (track.first_downbeat for track in self.tracks)
        bar_beats = bar_model = None
        if our_bar is not None and their_bar is not None:
            bars_apart = np.round(apart - our_bar * our_parts + their_bar * their_parts)[both]
            bar_beats = int(_middle(np.minimum(bars_apart % BAR_BEATS, -bars_apart % BAR_BEATS)))
            bar_model = next(filter(is_own, (track.downbeat_model for track in self.tracks)), None)
        return BeatOffset(
            statistics.median(np.abs(offsets_ms).tolist()),
            _middle(offsets_ms),
            len(offsets_ms),
            by_beat=tuple(zip(times_s[both].tolist(), offsets_ms.tolist(), strict=True)),
            bar_beats=bar_beats,
            bar_model=bar_model,
            foreign_grid=any((t.grid_model or "").lower() in LIBRARY_PROGRAMS for t in self.tracks),
        )

    def error_ms(self, times_s: Series) -> float:
        """The standard error of that offset."""
        errors_s = [path.playhead.error_s(times_s) for path in (self.outgoing, self.incoming)]
        errors_s += [OWN_GRID_ERROR_S for track in self.tracks if is_own(track.grid_model)]
        return 1000 * math.hypot(self.bias_s, *errors_s)

    @property
    def tracks(self) -> tuple[LoadedTrack, LoadedTrack]:
        return self.outgoing.track, self.incoming.track


def _middle(values: Series) -> float:
    """Half a beat out, early and late alternate; their plain median could be zero."""
    return float(np.sort(values)[round((len(values) - 1) / 2)])


class PlayheadSource(EvidenceSource):
    """A source that gives `track`, `transport` and `playhead`, from which the rest follows."""

    def __init__(self, config: Config) -> None:
        self.rules = config.mix
        self._live_pair = Memo()

    def configure(self, config: Config) -> None:
        self.rules = config.mix

    def transport(self, deck: Tap, t: float) -> Transport | None:
        """The position and the rate that were in force for the track loaded at `t`."""
        raise NotImplementedError

    def playheads(self, *passages: Passage) -> tuple[list[Playhead], float] | None:
        """Those of several decks over one span, and how far their clocks may be apart."""
        found = [playhead for passage in passages if (playhead := self.playhead(passage))]
        return (found, 0.0) if len(found) == len(passages) else None

    def playing(self, deck: Tap, t: float) -> bool | None:
        event = self.transport(deck, t)
        return event.playing if event else None

    def played_bpm(self, deck: Tap, t: float) -> float | None:
        track, event = self.track(deck, t), self.transport(deck, t)
        bpm = track.bpm_at(position_at(event, t)) if track and event else None
        return bpm * event.rate if bpm and event and event.rate > 0 else None

    def tempo(self, passage: Passage) -> Reply[float]:
        if bpm := self.played_bpm(passage.deck, passage.t):
            return Answer(bpm, self.evidence)
        track = passage.tracks.get(self.evidence)
        return Answer(track.bpm, self.evidence, UNKNOWN_RATE_ERROR) if track and track.bpm else None

    def key(self, passage: Passage) -> Reply[PlayedKey]:
        track = passage.tracks.get(self.evidence)
        keyed = track.keyed if track else None
        key = parse_key(keyed.key or "") if keyed else None
        if keyed is None or key is None:
            return None
        # Both decks' rates are read at one moment, or a ramp of the two would set their keys apart.
        deck, middle_s = passage.deck, (passage.start_s + passage.end_s) / 2
        blending = passage.start_s < passage.end_s and self.track(deck, middle_s) is track
        event = (blending and self.transport(deck, middle_s)) or self.transport(deck, passage.t)
        shift = 0
        if event and not event.keylock and event.rate > 0:
            shift = round(12 * math.log2(event.rate))
        assumed = bool(shift and event and event.keylock is None)
        model = keyed.key_model or self.evidence.value
        played = PlayedKey(key, shift, assumed, keyed.key_confidence, model)
        if is_own(model):
            return Answer(played, Evidence.ESTIMATED, 1 - (keyed.key_confidence or 0))
        return Answer(played, self.evidence)

    def beat_offset(self, outgoing: Passage, incoming: Passage) -> Reply[BeatOffset]:
        if outgoing.live:
            return self._live_offset(outgoing, incoming)
        pair = self._pair(outgoing, incoming)
        if isinstance(pair, MissingReason):
            return pair
        anchors_s = pair.outgoing.anchors(outgoing.start_s, outgoing.end_s)
        if offset := pair.offset(anchors_s):
            return self._if_certain(pair, offset, pair.error_ms(anchors_s))
        return MissingReason.NO_ANCHORS

    def _live_offset(self, *passages: Passage) -> Reply[BeatOffset]:
        now_s = np.array([passages[0].t])

        def pair_and_error() -> tuple[GridPair, float] | None:
            pair = self._pair(*passages)
            return None if isinstance(pair, MissingReason) else (pair, pair.error_ms(now_s))

        stamp = [(int(p.t), p.deck, p.tracks, self.transport(p.deck, p.t)) for p in passages]
        found = self._live_pair.get(stamp, pair_and_error)
        offset = found[0].offset(now_s) if found else None
        return self._if_certain(found[0], offset, found[1]) if found and offset else None

    def _if_certain(self, pair: GridPair, offset: BeatOffset, error_ms: float) -> Reply[BeatOffset]:
        if error_ms > self.rules.max_uncertainty_ms:
            return MissingReason.NOT_CONFIDENT
        partly_heard = not self.listens and any(is_own(track.grid_model) for track in pair.tracks)
        return Answer(offset, Evidence.MIXED if partly_heard else self.evidence, error_ms)

    def _pair(self, *passages: Passage) -> GridPair | MissingReason:
        own = (passage.tracks.get(self.evidence) for passage in passages)
        tracks = [track for track in own if track and track.has_grid]
        if len(tracks) < len(passages):
            return MissingReason.NO_GRID
        found = self.playheads(*passages)
        if found is None:
            return MissingReason.NO_POSITION
        outgoing, incoming = map(GridPath, tracks, found[0])
        return GridPair(outgoing, incoming, found[1])


def position_at(event: Transport, t: float) -> float:
    return event.position_s + event.rate * event.playing * (t - event.t)
