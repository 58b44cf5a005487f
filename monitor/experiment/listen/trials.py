"""The trials of a listening test: their order for each listener, and their two excerpts."""

import io
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from random import Random
from typing import NamedTuple

import numpy as np
import soundfile
from blake3 import blake3

from monitor.experiment.pairing import Attempt, Pair
from monitor.meter.summary import ReadingStats, TapResult, summarise_taps
from monitor.model.config import Config
from monitor.model.errors import RunError
from monitor.model.levels import from_db
from monitor.model.mix import Transition
from monitor.model.taps import Block, Layout, Tap
from monitor.store.audio import heard_frames_kept, recorded_master
from monitor.store.run import Run


class Take(NamedTuple):
    """One system's way through a transition."""

    run: Attempt
    transition: Transition

    @property
    def system(self) -> str:
        return self.run.labels.system or ""


@dataclass(frozen=True, eq=False)
class Trial:
    pair: Pair
    takes: tuple[Take, Take]
    """A's, then B's."""


@dataclass(frozen=True)
class Turn:
    """A trial as one listener gets it."""

    token: str
    """Its only name in the page."""
    trial: Trial
    sides: tuple[Take, Take]


def match_trials(pairs: Sequence[Pair]) -> tuple[list[Trial], int]:
    """The trials, and the number of transitions that have no counterpart."""
    trials = [
        Trial(pair, (Take(pair.a, a), Take(pair.b, b)))
        for pair in pairs
        for a, b in _matched(pair.a.result.transitions, pair.b.result.transitions)
    ]
    played = sum(len(run.result.transitions) for pair in pairs for run in pair)
    return trials, played - 2 * len(trials)


def _matched(
    ours: Sequence[Transition], theirs: Sequence[Transition]
) -> Iterator[tuple[Transition, Transition]]:
    """Those between the same two tracks belong together. The rest are matched in order."""
    a, b = _by_tracks(ours), _by_tracks(theirs)
    shared = {key for key in a if key in b and all(key[:2])}
    yield from ((a[key], b[key]) for key in a if key in shared)
    rest_a, rest_b = ([each for key, each in side.items() if key not in shared] for side in (a, b))
    yield from zip(rest_a, rest_b, strict=False)


def _by_tracks(transitions: Sequence[Transition]) -> dict[tuple[object, ...], Transition]:
    seen: Counter[object] = Counter()
    keyed: dict[tuple[object, ...], Transition] = {}
    for transition in transitions:
        titles = (transition.title_from, transition.title_to)
        seen[titles] += 1
        keyed[*titles, seen[titles]] = transition
    return keyed


def schedule(trials: Sequence[Trial], seed: int, listener: str) -> list[Turn]:
    """Every pair of runs is heard before any is heard again, so a short sitting counts most."""
    rng = Random(repr((seed, listener)))
    by_pair = defaultdict(list)
    for trial in trials:
        by_pair[trial.pair.a.folder].append(trial)
    shuffled = [rng.sample(own, len(own)) for own in by_pair.values()]
    order = []
    for lap in zip_longest(*shuffled):
        order += [trial for trial in rng.sample(lap, len(lap)) if trial]
    # Each system comes first equally often, so that a liking for the first cancels out.
    odd_one = rng.randrange(2)
    flips = rng.sample([(n + odd_one) % 2 for n in range(len(order))], len(order))
    return [_turn(trial, bool(flip), listener) for trial, flip in zip(order, flips, strict=True)]


def _turn(trial: Trial, flipped: bool, listener: str) -> Turn:
    first, second = sorted(trial.takes, key=lambda take: take.system, reverse=flipped)
    heard = [(take.system, take.run.audio_id, take.transition.start_s) for take in (first, second)]
    return Turn(blake3(repr((listener, heard)).encode()).hexdigest(12), trial, (first, second))


# Cuts a trial's two excerpts, alike in everything but the mixing.

LEAD_IN_S = TAIL_S = 8.0
FADE_S = 0.05
TARGET_LUFS = -18.0
CEILING_DBTP = -1.0
MAX_RATE = 48_000
FLAC_HEAD_BYTES = 42  # the signature and STREAMINFO, after which other blocks may stand
FLAC_PADDING, MAX_PADDING_BYTES = b"\x01", 1 << 23
MARGIN_S = 0.001  # keeps rounding from reaching past the end of a run


class ExcerptWindow(NamedTuple):
    """The same for both takes: a length of its own would give a system away."""

    lead_in_s: float
    length_s: float


def window(trial: Trial) -> ExcerptWindow | None:
    """None unless both recordings hold all of it."""
    lead_in_s = min(LEAD_IN_S, *(take.transition.start_s for take in trial.takes))
    longest_s = max(take.transition.duration_s or 0 for take in trial.takes)
    room_s = min(_recorded_s(take, lead_in_s) for take in trial.takes) - MARGIN_S
    if room_s < longest_s:
        return None
    return ExcerptWindow(lead_in_s, lead_in_s + min(longest_s + TAIL_S, room_s))


def _recorded_s(take: Take, lead_in_s: float) -> float:
    """How long the recording goes on without a break, from the transition's start."""
    start_s = take.transition.start_s
    with Run(take.run.folder) as run:
        rate, gaps, recorded = run.layout.rate, run.gaps, heard_frames_kept(run)
    ahead = [at for at, frames in gaps if at + frames > (start_s - lead_in_s - MARGIN_S) * rate]
    passed = sum(frames for at, frames in gaps if at not in ahead)
    return float(min([recorded + passed, *ahead]) / rate - start_s)


def excerpts(trial: Trial, span: ExcerptWindow) -> dict[str, bytes]:
    """By system: FLAC files of one length, one size and one loudness."""
    rate = min(MAX_RATE, *(take.run.result.run.sample_rate for take in trial.takes))
    sounds = [_stereo(take, span, rate) for take in trial.takes]
    gains = _gains_db([_levels(sound, rate) for sound in sounds])
    files = [_flac(sound * from_db(gain), rate) for sound, gain in zip(sounds, gains, strict=True)]
    size = max(map(len, files))
    return {take.system: _padded(file, size) for take, file in zip(trial.takes, files, strict=True)}


def _stereo(take: Take, span: ExcerptWindow, rate: int) -> Block:
    start_s = take.transition.start_s - span.lead_in_s
    with Run(take.run.folder) as run:
        sound = recorded_master(run, start_s, start_s + span.length_s + MARGIN_S / 2)
        own_rate = run.layout.rate
    if sound is None:
        raise RunError(f"the recording in {take.run.folder} is gone or damaged")
    sound = np.nan_to_num(sound, posinf=0, neginf=0)
    frames = int(span.length_s * rate)
    sound = sound[: round(frames * own_rate / rate)]
    fade = np.linspace(0, 1, min(round(FADE_S * own_rate), len(sound)), dtype=np.float32)[:, None]
    sound[: len(fade)] *= fade
    sound[len(sound) - len(fade) :] *= fade[::-1]
    if own_rate != rate:  # the fades make it periodic, so cutting its spectrum resamples it
        spectrum = np.fft.rfft(sound, axis=0, norm="forward")
        sound = np.fft.irfft(spectrum, frames, axis=0, norm="forward").astype(np.float32)
    return np.ascontiguousarray(np.broadcast_to(sound, (frames, 2)), np.float32)


def _levels(sound: Block, rate: int) -> TapResult:
    from monitor.meter.meter import Meter  # numba

    layout = Layout(rate, {Tap.MASTER: (0, 1)})
    meter = Meter(layout, Config())
    readings = np.concatenate([meter.feed(sound).readings.copy(), meter.finish().readings])
    return summarise_taps(ReadingStats(layout, [readings]))[Tap.MASTER]


def _gains_db(levels: list[TapResult]) -> list[float]:
    """To the target; or as far below it, for both, as keeps either from clipping."""
    gains = [
        0 if each.integrated_lufs is None else TARGET_LUFS - each.integrated_lufs for each in levels
    ]
    overs = [
        each.true_peak_dbtp + gain - CEILING_DBTP
        for each, gain in zip(levels, gains, strict=True)
        if each.true_peak_dbtp is not None
    ]
    return [gain - max([0, *overs]) for gain in gains]


def _flac(sound: Block, rate: int) -> bytes:
    file = io.BytesIO()
    soundfile.write(file, sound, rate, "PCM_16", format="FLAC")
    return file.getvalue()


def _padded(flac: bytes, size: int) -> bytes:
    """A system whose mixes compress better would be known by its loading time."""
    blocks = size // MAX_PADDING_BYTES + 1
    paddings = np.array_split(np.zeros(size - len(flac), np.uint8), blocks)
    padding = b"".join(FLAC_PADDING + len(each).to_bytes(3) + each.tobytes() for each in paddings)
    return flac[:FLAC_HEAD_BYTES] + padding + flac[FLAC_HEAD_BYTES:]
