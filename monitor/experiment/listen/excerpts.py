"""Cuts a trial's two excerpts, alike in everything but the mixing."""

import io
from typing import NamedTuple

import numpy as np
import soundfile

from monitor.config import Config
from monitor.dsp.digest import Digest
from monitor.dsp.levels import from_db
from monitor.dsp.summary import TapResult, summarise_taps
from monitor.errors import RunError
from monitor.experiment.listen.trials import Take, Trial
from monitor.store.format import RECORDING
from monitor.store.playback import recorded_master
from monitor.store.run import Run
from monitor.taps import Block, Layout, Tap

LEAD_IN_S = TAIL_S = 8.0
FADE_S = 0.05
TARGET_LUFS = -18.0
CEILING_DBTP = -1.0
MARGIN_S = 0.001  # keeps rounding from reaching past the end of a run


class Window(NamedTuple):
    """The same for both takes: a length of its own would give a system away."""

    lead_in_s: float
    length_s: float


def window(trial: Trial) -> Window | None:
    """None unless both recordings hold all of it."""
    lead_in_s = min(LEAD_IN_S, *(take.transition.start_s for take in trial.takes))
    longest_s = max(take.transition.duration_s or 0 for take in trial.takes)
    room_s = min(_recorded_s(take, lead_in_s) for take in trial.takes) - MARGIN_S
    if room_s < longest_s:
        return None
    return Window(lead_in_s, lead_in_s + min(longest_s + TAIL_S, room_s))


def _recorded_s(take: Take, lead_in_s: float) -> float:
    """How long the recording goes on without a break, from the transition's start."""
    start_s = take.transition.start_s
    try:
        recorded = soundfile.info(take.run.folder / RECORDING).frames
    except soundfile.LibsndfileError:
        return 0
    with Run(take.run.folder) as run:
        rate, gaps = run.layout.rate, run.gaps
    ahead = [at for at, frames in gaps if at + frames > (start_s - lead_in_s - MARGIN_S) * rate]
    passed = sum(frames for at, frames in gaps if at not in ahead)
    return float(min([recorded + passed, *ahead]) / rate - start_s)


def excerpts(trial: Trial, span: Window) -> dict[str, bytes]:
    """By system: WAV files with one header, one size and one loudness."""
    rate = min(take.run.result.run.sample_rate for take in trial.takes)
    sounds = [_stereo(take, span, rate) for take in trial.takes]
    gains = _gains_db([_levels(sound, rate) for sound in sounds])
    return {
        take.system: _wav(sound * from_db(gain), rate)
        for take, sound, gain in zip(trial.takes, sounds, gains, strict=True)
    }


def _stereo(take: Take, span: Window, rate: int) -> Block:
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
    from monitor.dsp.meter import Meter  # numba

    layout = Layout(rate, {Tap.MASTER: (0, 1)})
    meter = Meter(layout, Config())
    readings = np.concatenate([meter.feed(sound).readings.copy(), meter.finish().readings])
    return summarise_taps(Digest(layout, [readings]))[Tap.MASTER]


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


def _wav(sound: Block, rate: int) -> bytes:
    file = io.BytesIO()
    soundfile.write(file, sound, rate, "PCM_24", format="WAV")  # floats would add a PEAK chunk
    return file.getvalue()
