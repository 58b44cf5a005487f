"""Puts a check together, and words it for the terminal."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from monitor.model.config import Config
from monitor.model.ownership import ControlMap
from monitor.model.taps import FLOOR_DB, READINGS_PER_S, Block, Tap, with_master
from monitor.model.words import columns, number, wrapped
from monitor.ownership.watcher import PortEvent
from monitor.setup.findings import (
    CheckedLevels,
    CheckStatus,
    Checkup,
    Finding,
    Topic,
    supported_metrics,
)
from monitor.setup.ports import OscSample, judge_mappings, judge_mouse, judge_ports

LABEL_WIDTH = 13
METRIC_WIDTH = 37
LOST_SHARE = 0.5


@dataclass
class BoothSample:
    """What the sound card and the ports gave in a few seconds."""

    rate: int
    seconds: float
    blocks: list[Block] = field(default_factory=list)
    events: list[PortEvent] = field(default_factory=list)
    osc: list[OscSample] = field(default_factory=list)
    waited_s: float = 0.0
    """For the first audio."""
    lost_frames: int = 0
    trouble: str | None = None
    """The driver's last word on why there was no audio."""


def check_up(
    config: Config,
    mappings: Mapping[str, ControlMap],
    sample: BoothSample | None,
    more: list[Finding],
) -> Checkup:
    findings = [Finding(CheckStatus.OK, Topic.CONFIG, None, "The config and its files are valid.")]
    taps: dict[Tap, CheckedLevels] = {}
    if sample:
        taps, of_audio = _judge_audio(sample, config)
        ports_s = sample.waited_s + sample.seconds
        findings += [*of_audio, *judge_ports(sample.events, ports_s, config, mappings, sample.osc)]
    mouse = judge_mouse(config, mappings, sample.events if sample else ())
    findings += [*judge_mappings(config, mappings), mouse, *more]
    return Checkup(
        ok=all(finding.status is not CheckStatus.FAULT for finding in findings),
        listened_s=sample.seconds if sample else 0.0,
        taps=taps,
        findings=findings,
        metrics=supported_metrics(config, mappings),
    )


def _judge_audio(
    sample: BoothSample, config: Config
) -> tuple[dict[Tap, CheckedLevels], list[Finding]]:
    # Only listening needs the compiled meter.
    from monitor.setup.levels import judge_levels
    from monitor.setup.routing import judge_routing

    name, frames = config.audio.device or config.audio.public_url, sum(map(len, sample.blocks))
    if frames * READINGS_PER_S <= sample.rate:
        text = f'No audio from "{name}": {sample.trouble or "it delivered nothing"}.'
        advice = "Plug it in, or start its program. `setwatch devices` lists the names."
        advice = "Check the address in a player." if config.audio.url else advice
        return {}, [Finding(CheckStatus.FAULT, Topic.DEVICE, name, text, advice)]
    device = Finding(
        CheckStatus.OK, Topic.DEVICE, name, f'"{name}" delivers {sample.rate} Hz audio.'
    )
    if sample.lost_frames:
        status = (
            CheckStatus.FAULT if sample.lost_frames > LOST_SHARE * frames else CheckStatus.WARNING
        )
        text = f'{sample.lost_frames / sample.rate:.2f} s of audio from "{name}" was lost'
        text += f": {sample.trouble}." if sample.trouble else "."
        device = Finding(status, Topic.DEVICE, name, text, "Check its cable and the CPU's load.")
    layout = config.taps.layout(sample.rate)
    audio = with_master(np.concatenate(sample.blocks), layout)
    taps, findings = judge_levels(audio, layout, config)
    return taps, [device, *findings, *judge_routing(audio, layout, config.taps)]


def describe_checkup(checkup: Checkup, width: int) -> str:
    findings = []
    for finding in checkup.findings:
        label = finding.status.replace("_", " ")
        label = (
            label.upper() if finding.status in (CheckStatus.FAULT, CheckStatus.WARNING) else label
        )
        text = f"{finding.text} {finding.advice or ''}"
        findings.append(wrapped(text, width, label.ljust(LABEL_WIDTH)))
    metrics = [
        wrapped(support.unlock or "", width, f"{name:<24}{support.evidence}".ljust(METRIC_WIDTH))
        for name, support in checkup.metrics.items()
    ]
    parts = [
        _level_table(checkup.taps),
        "\n".join(findings),
        "\n".join(["Metrics that this wiring supports:", *metrics]),
        _verdict(checkup),
    ]
    return "\n\n".join(filter(None, parts))


def _level_table(taps: dict[Tap, CheckedLevels]) -> str:
    def level(value: float | None, unit: str) -> str:
        return "zero" if value == FLOOR_DB else number(value, 1, unit)

    rows = [
        [
            tap,
            ",".join(map(str, levels.channels)) or "sum of decks",
            level(levels.peak_dbfs, "dBFS"),
            level(levels.loudness_lufs, "LUFS"),
            level(levels.noise_floor_lufs, "LUFS"),
        ]
        for tap, levels in taps.items()
    ]
    return columns([["Tap", "Channels", "Peak", "Loudness", "Noise floor"], *rows]) if rows else ""


def _verdict(checkup: Checkup) -> str:
    counts = Counter(finding.status for finding in checkup.findings)
    verdict = f"Faults: {counts[CheckStatus.FAULT]}. Warnings: {counts[CheckStatus.WARNING]}."
    if not checkup.listened_s:
        return f"{verdict} The sound card and the ports were not tried."
    return f"{verdict} Cannot tell: {counts[CheckStatus.CANNOT_TELL]}."
