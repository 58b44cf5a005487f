"""Each tap's level and noise floor, and the faults that the daemon's own alerts find in it."""

import math
from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from monitor.alerts.audio import AudioAlerts
from monitor.meter.meter import Meter
from monitor.model.alerts import ALERTS, Alert, AlertKind, describe
from monitor.model.config import Config, DeadChannelConfig
from monitor.model.levels import to_db, to_lufs
from monitor.model.taps import FLOOR_DB, Block, Layout, Readings, Tap
from monitor.setup.findings import CheckedLevels, CheckStatus, Finding, Topic
from monitor.setup.likeness import STEADY_DB, Series, is_tone, noise_floor, power_spectra

MAX_NOISE_LUFS = -20.0
MARGIN_DB = 3
DEAD_SHARE = 0.8
"""Of the time listened, in place of the dead channel alert's longer hold."""

ALERT_FINDINGS = {
    AlertKind.CLIPPING: (CheckStatus.FAULT, Topic.OVERLOAD),
    AlertKind.FLAT_TOPS: (CheckStatus.NOTE, Topic.OVERLOAD),
    AlertKind.DEAD_CHANNEL: (CheckStatus.FAULT, Topic.DEAD_CHANNEL),
    AlertKind.AUDIO_LOST: (CheckStatus.FAULT, Topic.DEVICE),
}


def judge_levels(
    audio: Block, layout: Layout, config: Config
) -> tuple[dict[Tap, CheckedLevels], list[Finding]]:
    """`audio` has the layout's full width, and lasts at least one reading."""
    meter = Meter(layout, config)
    metered = meter.feed(audio)
    hold_s = max(1.0, DEAD_SHARE * len(audio) / layout.rate)
    alerts = AudioAlerts(layout, replace(config, dead_channel=DeadChannelConfig(hold_s)))
    raised = {fact.subject: fact for fact in alerts.hear(metered) if isinstance(fact, Alert)}
    wired = config.taps.wired
    spectra = {
        tap: power_spectra(audio[:, columns[0]], layout.rate)
        for tap, columns in layout.columns.items()
    }
    levels = {
        tap: _levels(
            metered.readings[:, index], spectra[tap], wired[tap].channels if tap in wired else ()
        )
        for index, tap in enumerate(layout.taps)
    }
    master, threshold = levels[Tap.MASTER], config.silence.below_lufs
    findings = [
        *_judge_master(master, threshold),
        _judge_floor(master, threshold, is_tone(spectra[Tap.MASTER])),
        *_judge_deck_floors(levels, config),
    ]
    for alert in raised.values():
        if alert.kind in ALERT_FINDINGS:
            status, topic = ALERT_FINDINGS[alert.kind]
            if alert.kind is AlertKind.CLIPPING and not alert.severe:
                status = CheckStatus.NOTE
            text = describe(replace(alert, end_s=None)) + "."
            findings.append(Finding(status, topic, alert.tap, text, ALERTS[alert.kind].remedy))
    return levels, findings


def _levels(readings: Readings, spectra: Series, channels: tuple[int, ...]) -> CheckedLevels:
    heard = readings["frames"] > 0
    if not heard.any():
        return CheckedLevels(
            channels=channels, peak_dbfs=None, loudness_lufs=None, noise_floor_lufs=None
        )
    powers = readings["power"].astype(float)
    return CheckedLevels(
        channels=channels,
        peak_dbfs=_rounded(to_db(float(np.nanmax(readings["peak"])))),
        loudness_lufs=_rounded(to_lufs(powers[heard].mean())),
        noise_floor_lufs=_rounded(noise_floor(powers, spectra)) if heard.all() else None,
    )


def _rounded(level: float | None) -> float | None:
    return None if level is None else round(level, 1)


def _judge_master(master: CheckedLevels, threshold: float) -> Iterator[Finding]:
    if master.loudness_lufs is None or master.loudness_lufs >= threshold:
        return
    text = "Whether music reaches the master: it was silent, and would raise the silence alert."
    advice = "Play something, and check again."
    if master.peak_dbfs == FLOOR_DB:
        advice += " If it stays exactly zero, check the routing, and on macOS the microphone"
        advice += " permission."
    yield Finding(CheckStatus.CANNOT_TELL, Topic.LEVEL, Tap.MASTER, text, advice)


def _judge_deck_floors(levels: dict[Tap, CheckedLevels], config: Config) -> Iterator[Finding]:
    audible = config.mix.audible_lufs
    for deck in config.taps.decks:
        floor = levels[deck].noise_floor_lufs
        if floor is None or deck in config.taps.pre_fader or not _always_at_rest(levels[deck]):
            continue
        if audible <= floor < MAX_NOISE_LUFS:
            text = (
                f"The noise floor of {deck}, {floor:.1f} LUFS, is over the {audible:g} LUFS at "
                "which a deck counts as audible, so its transitions would never end."
            )
            advice = "Find the hum or hiss, or raise `audible_lufs` in [mix]."
            yield Finding(CheckStatus.WARNING, Topic.NOISE_FLOOR, deck, text, advice)


def _always_at_rest(levels: CheckedLevels) -> bool:
    floor, loudness = levels.noise_floor_lufs, levels.loudness_lufs
    return floor is not None and loudness is not None and loudness < floor + STEADY_DB


def _judge_floor(master: CheckedLevels, threshold: float, tone: bool) -> Finding:
    def finding(status: CheckStatus, text: str, advice: str | None = None) -> Finding:
        return Finding(status, Topic.NOISE_FLOOR, Tap.MASTER, text, advice)

    floor = master.noise_floor_lufs
    if floor is None:
        text = "Whether the master's noise would mask a silence: it was never at rest."
        return finding(CheckStatus.CANNOT_TELL, text, "Stop every deck, and check again.")
    limit = f"the silence threshold of {threshold:g} LUFS"
    if floor < threshold - MARGIN_DB:
        return finding(CheckStatus.OK, f"At rest, the master is safely under {limit}.")
    advice = "Find the hum or hiss"
    if floor < MAX_NOISE_LUFS:
        advice += f", or set below_lufs = {math.ceil(floor) + 2 * MARGIN_DB} in [silence]"
    noise = f"The master's noise floor of {floor:.1f} LUFS"
    if floor < threshold:
        text = f"{noise} is barely under {limit}, so the silence alert may fail to fire."
        return finding(CheckStatus.WARNING, text, f"{advice}.")
    if tone or floor >= MAX_NOISE_LUFS or not _always_at_rest(master):
        text = (
            f"The master held steady at {floor:.1f} LUFS. If nothing was playing then, that is "
            f"its noise floor: it is over {limit}, so the silence alert would never fire."
        )
        return finding(CheckStatus.WARNING, text, "Stop every deck, and check again.")
    text = f"{noise} is over {limit}, so the silence alert would never fire."
    return finding(CheckStatus.FAULT, text, f"{advice}.")
