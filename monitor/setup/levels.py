"""Each tap's level and noise floor, and the faults that the daemon's own alerts find in it."""

import math
from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from monitor.alerts.audio import AudioAlerts
from monitor.alerts.facts import Alert, AlertKind
from monitor.alerts.table import ALERTS, describe
from monitor.config import Config
from monitor.config.alerts import DeadChannel
from monitor.dsp.levels import to_db, to_lufs, to_lufs_array
from monitor.dsp.meter import Meter
from monitor.setup.findings import Finding, Status, TapLevels, Topic
from monitor.taps import FLOOR_DB, READINGS_PER_S, Block, Layout, Readings, Tap

REST_READINGS = 15
STEADY_DB = 2.0
"""Noise stays within this from one reading to the next few. Music moves more."""
FAINT_LUFS = -70.0
MAX_NOISE_LUFS = -20.0
MARGIN_DB = 3
HUM_HZ = 200
TONE_SHARE = 0.1
DEAD_SHARE = 0.8
"""Of the time listened, in place of the dead channel alert's longer hold."""

ALERT_FINDINGS = {
    AlertKind.CLIPPING: (Status.FAULT, Topic.OVERLOAD),
    AlertKind.FLAT_TOPS: (Status.NOTE, Topic.OVERLOAD),
    AlertKind.DEAD_CHANNEL: (Status.FAULT, Topic.DEAD_CHANNEL),
    AlertKind.AUDIO_LOST: (Status.FAULT, Topic.DEVICE),
}


def judge_levels(
    audio: Block, layout: Layout, config: Config
) -> tuple[dict[Tap, TapLevels], list[Finding]]:
    """`audio` has the layout's full width, and lasts at least one reading."""
    meter = Meter(layout, config)
    metered = meter.feed(audio)
    hold_s = max(1.0, DEAD_SHARE * len(audio) / layout.rate)
    alerts = AudioAlerts(layout, replace(config, dead_channel=DeadChannel(hold_s)))
    raised = {fact.subject: fact for fact in alerts.hear(metered) if isinstance(fact, Alert)}
    wired = config.taps.wired
    levels = {
        tap: _levels(metered.readings[:, index], wired[tap].channels if tap in wired else ())
        for index, tap in enumerate(layout.taps)
    }
    master, threshold = levels[Tap.MASTER], config.silence.below_lufs
    first_channel = audio[:, layout.columns[Tap.MASTER][0]]
    findings = [
        *_judge_master(master, threshold),
        _judge_floor(master, threshold, _is_tone(first_channel, layout.rate)),
    ]
    for alert in raised.values():
        if alert.kind in ALERT_FINDINGS:
            status, topic = ALERT_FINDINGS[alert.kind]
            text = describe(replace(alert, end_s=None)) + "."
            findings.append(Finding(status, topic, alert.tap, text, ALERTS[alert.kind].remedy))
    return levels, findings


def _levels(readings: Readings, channels: tuple[int, ...]) -> TapLevels:
    powers = readings["power"][readings["frames"] > 0].astype(float)
    if not len(powers):
        return TapLevels(
            channels=channels, peak_dbfs=None, loudness_lufs=None, noise_floor_lufs=None
        )
    return TapLevels(
        channels=channels,
        peak_dbfs=_rounded(to_db(float(np.nanmax(readings["peak"])))),
        loudness_lufs=_rounded(to_lufs(powers.mean())),
        noise_floor_lufs=_rounded(_noise_floor(powers[1:])),  # the filters settle in the first
    )


def _rounded(level: float | None) -> float | None:
    return None if level is None else round(level, 1)


def _noise_floor(powers: Readings) -> float | None:
    """The quietest stretch, if it is at rest. Music hides the floor."""
    if len(powers) < REST_READINGS:
        return None
    stretches = np.lib.stride_tricks.sliding_window_view(powers, REST_READINGS)
    quietest = stretches[np.median(stretches, axis=1).argmin()]
    low, middle, high = np.percentile(to_lufs_array(quietest), [10, 50, 90])
    at_rest = high < FAINT_LUFS or high - low < STEADY_DB
    # A held note in the middle of louder music is steady too.
    alone = np.percentile(to_lufs_array(powers), 90) - middle < STEADY_DB
    return float(middle) if at_rest and (alone or middle < 2 * MAX_NOISE_LUFS) else None


def _is_tone(signal: Block, rate: int) -> bool:
    """A note or a test tone, as against hiss or the mains."""
    size = rate // READINGS_PER_S
    frames = signal[: len(signal) // size * size].reshape(-1, size)
    frames = np.nan_to_num(frames, posinf=0, neginf=0).astype(float)
    powers = (np.abs(np.fft.rfft(frames * np.hanning(size))) ** 2).sum(axis=0)
    return bool(powers[HUM_HZ // READINGS_PER_S :].max() > TONE_SHARE * powers.sum())


def _judge_master(master: TapLevels, threshold: float) -> Iterator[Finding]:
    if master.loudness_lufs is None or master.loudness_lufs >= threshold:
        return
    text = "Whether music reaches the master: it was silent, and would raise the silence alert."
    advice = "Play something, and check again."
    if master.peak_dbfs == FLOOR_DB:
        advice += " If it stays exactly zero, check the routing, and on macOS the microphone"
        advice += " permission."
    yield Finding(Status.CANNOT_TELL, Topic.LEVEL, Tap.MASTER, text, advice)


def _judge_floor(master: TapLevels, threshold: float, tone: bool) -> Finding:
    def finding(status: Status, text: str, advice: str | None = None) -> Finding:
        return Finding(status, Topic.NOISE_FLOOR, Tap.MASTER, text, advice)

    floor = master.noise_floor_lufs
    if floor is None:
        text = "Whether the master's noise would mask a silence: it was never at rest."
        return finding(Status.CANNOT_TELL, text, "Stop every deck, and check again.")
    limit = f"the silence threshold of {threshold:g} LUFS"
    if floor < threshold - MARGIN_DB:
        return finding(Status.OK, f"At rest, the master is safely under {limit}.")
    advice = "Find the hum or hiss"
    if floor < MAX_NOISE_LUFS:
        advice += f", or set below_lufs = {math.ceil(floor) + 2 * MARGIN_DB} in [silence]"
    noise = f"The master's noise floor of {floor:.1f} LUFS"
    if floor < threshold:
        text = f"{noise} is barely under {limit}, so the silence alert may fail to fire."
        return finding(Status.WARNING, text, f"{advice}.")
    if tone or floor >= MAX_NOISE_LUFS or (master.loudness_lufs or floor) > floor + STEADY_DB:
        text = (
            f"The master held steady at {floor:.1f} LUFS. If nothing was playing then, that is "
            f"its noise floor: it is over {limit}, so the silence alert would never fire."
        )
        return finding(Status.WARNING, text, "Stop every deck, and check again.")
    text = f"{noise} is over {limit}, so the silence alert would never fire."
    return finding(Status.FAULT, text, f"{advice}.")
