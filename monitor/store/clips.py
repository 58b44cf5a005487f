"""Cuts the audio around each alert and takeover out of a rolling history."""

import io
import math
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import soundfile

from drivers import wavpack
from monitor.model.alerts import DEAD_AIR, DEAD_AIR_WEIGHT, Alert, AlertKind
from monitor.model.config import Config
from monitor.model.facts import Fact
from monitor.model.ownership import Cause, OwnerChange
from monitor.model.taps import Block, Layout, Tap, with_master
from monitor.store.format import CLIPS, Clip

BEFORE_S = AFTER_S = 10
# An incident is known this long after it began, at most: a hold, or a slow gesture.
MIN_DELAY_S, MAX_DELAY_S = 12, 60
# Incidents of one kind this close together share a clip, which bounds how many can be waiting.
SAME_CLIP_S = 1.0
MAX_ODD_FLAC_RATE = 65_535  # above this, FLAC holds only multiples of ten


@dataclass
class Harm:
    """How bad a clip's incident is, as far as is known."""

    level: int
    """0 for a minor alert, 1 for a takeover, 2 for a severe alert."""
    seconds: float = 0.0

    @property
    def rank(self) -> tuple[int, float]:
        return self.level, self.seconds


@dataclass(frozen=True)
class PendingClip:
    """A clip whose audio is in hand. Assembling it is left to whoever writes it."""

    clip: Clip
    """Its file's name has no ending yet."""
    harm: Harm
    layout: Layout
    first: int
    frames: int
    blocks: list[tuple[int, Block]]

    def encode(self) -> tuple[bytes, str]:
        """The file and its ending: FLAC, which any player opens, unless that would lose bits."""
        audio, rate, file = self.audio(), self.layout.rate, io.BytesIO()
        # The check and the encoders copy their input several times.
        seconds = np.split(audio, range(rate, len(audio), rate))
        fits = rate <= MAX_ODD_FLAC_RATE or rate % 10 == 0
        if fits and (bits := next((n for n in (16, 24) if all(_fits(s, n) for s in seconds)), 0)):
            with soundfile.SoundFile(
                file,
                "w",
                rate,
                audio.shape[1],
                f"PCM_{bits}",
                format="FLAC",
                compression_level=0.125,
            ) as flac:
                for second in seconds:
                    flac.write((second * np.float32(2**31)).astype(np.int32))
            return file.getvalue(), ".flac"
        parts = (wavpack.encode(second, rate, n * rate) for n, second in enumerate(seconds))
        return b"".join(parts), ".wv"

    def audio(self) -> Block:
        columns = self.layout.columns[self.clip.tap]
        audio = np.zeros((self.frames, len(columns)), np.float32)
        for frame, block in self.blocks:
            skip = max(0, self.first - frame)
            part = block[skip : self.first + self.frames - frame]
            place = frame + skip - self.first
            source = with_master(part, self.layout)
            for channel, column in enumerate(columns):
                audio[place : place + len(part), channel] = source[:, column]
        return audio


def _fits(audio: Block, bits: int) -> bool:
    """Whether whole numbers of this width give back every bit."""
    with np.errstate(all="ignore"):
        words = (audio * np.float32(2 ** (bits - 1))).astype(np.int32) << 32 - bits
    again = words.astype(np.float32) * np.float32(2**-31)
    return np.array_equal(again.view(np.int32), audio.view(np.int32))


def held_bytes(cuts: Iterable[PendingClip]) -> int:
    """The memory behind these cuts. Those that overlap share their blocks."""
    return sum({frame: block.nbytes for cut in cuts for frame, block in cut.blocks}.values())


class ClipBuffer:
    def __init__(self, config: Config, layout: Layout) -> None:
        self._layout = layout
        self._history: deque[tuple[int, Block]] = deque()
        self._incidents: list[tuple[float, str, Tap, Harm]] = []
        self._latest: dict[tuple[str, Tap], tuple[float, Harm]] = {}
        self._count = 0
        self.configure(config)

    def configure(self, config: Config) -> None:
        hold_s = max(config.silence.hold_s, config.dead_channel.hold_s) + 1
        self._keep = (BEFORE_S + min(max(hold_s, MIN_DELAY_S), MAX_DELAY_S)) * self._layout.rate

    def hear(self, frame: int, block: Block) -> None:
        self._history.append((frame, block))
        while self._history[0][0] + len(self._history[0][1]) < frame - self._keep:
            self._history.popleft()

    def mark(self, facts: Iterable[Fact]) -> None:
        for fact in facts:
            match fact:
                case Alert() if fact.kind != AlertKind.STORAGE:
                    self._follow(fact)
                case OwnerChange(cause=Cause.TAKEOVER):
                    self._note(fact.t, fact.cause.value, Tap.MASTER, Harm(1))

    def cuts(self, frame: int, *, last: bool = False) -> Iterator[PendingClip]:
        """The clips that are complete at `frame`, or all that are left at the run's end."""
        rate = self._layout.rate
        for incident in [i for i in self._incidents if last or (i[0] + AFTER_S) * rate <= frame]:
            self._incidents.remove(incident)
            at_s, name, tap, harm = incident
            first = max(0, round((at_s - BEFORE_S) * rate))
            end = min(frame, round((at_s + AFTER_S) * rate))
            # Known too late, or begun in the run before: keep the latest instead.
            if first < frame - self._keep - rate or end <= 0:
                first, end = max(0, frame - (BEFORE_S + AFTER_S) * rate), frame
            blocks = [(f, b) for f, b in self._history if f < end and f + len(b) > first]
            if blocks:
                self._count += 1
                file = f"{CLIPS}/{self._count:04d}-{name}-{tap}"
                clip = Clip(file, name, at_s, tap, first / rate, end / rate)
                yield PendingClip(clip, harm, self._layout, first, end - first, blocks)

    def _follow(self, alert: Alert) -> None:
        """One that has not ended may yet be the worst of the night."""
        name, tap = alert.kind.value, alert.tap or Tap.MASTER
        if alert.active:
            self._note(alert.start_s, name, tap, Harm(0))
        start_s, harm = self._latest.get((name, tap), (math.inf, Harm(0)))
        if abs(alert.start_s - start_s) < SAME_CLIP_S:
            weight = DEAD_AIR_WEIGHT if alert.kind in DEAD_AIR else 1
            harm.level = max(harm.level, 2 * alert.severe)
            harm.seconds = math.inf if alert.end_s is None else weight * (alert.end_s - start_s)

    def _note(self, at_s: float, name: str, tap: Tap, harm: Harm) -> None:
        if abs(at_s - self._latest.get((name, tap), [-math.inf])[0]) >= SAME_CLIP_S:
            self._latest[name, tap] = at_s, harm
            self._incidents.append((at_s, name, tap, harm))
