"""The morning-after page: one HTML file that needs nothing else."""

import base64
import io
import math
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
import soundfile

from monitor.model.alerts import AlertKind
from monitor.report import charts, text
from monitor.report.measures import MEASURES
from monitor.report.pages import render
from monitor.report.result import Result, when
from monitor.report.verdict import findings, period
from monitor.store.format import Clip
from monitor.store.run import Run

# Small copies of a run's clips, to play inside its report.

MAX_PREVIEWS = 50
# FLAC of a reduced signal encodes ten times as fast as MP3 or Vorbis, at about twice their size.
MIN_RATE = 16_000
BITS = 12


def previews(folder: Path, clips: list[Clip]) -> dict[str, str]:
    """Data URLs by clip file. Past the limit, each kind keeps its share, and notices go last."""
    seen: dict[str, int] = {}

    def rank(clip: Clip) -> tuple[bool, int]:
        seen[clip.incident] = seen.get(clip.incident, 0) + 1
        return clip.incident == AlertKind.FLAT_TOPS, seen[clip.incident]

    chosen = sorted(clips, key=rank)[:MAX_PREVIEWS]
    with ThreadPoolExecutor() as pool:
        encoded = pool.map(lambda clip: _preview(folder, clip), chosen)
        return {
            clip.file: "data:audio/flac;base64," + base64.b64encode(data).decode()
            for clip, data in zip(chosen, encoded, strict=True)
            if data
        }


def _preview(folder: Path, clip: Clip) -> bytes | None:
    path = folder / clip.file
    if not path.resolve().is_relative_to(folder.resolve()):  # the run may be someone else's
        return None
    try:
        audio, rate = soundfile.read(bytes(path), dtype="float32", always_2d=True)
    except soundfile.SoundFileError:
        return None
    step = max(1, rate // MIN_RATE)
    audio = audio[: len(audio) // step * step]
    sides = [audio[:, 0], audio[:, -1]]
    with np.errstate(all="ignore"):
        if clip.incident != AlertKind.DEAD_CHANNEL:
            sides = [(sides[0] + sides[1]) / 2]
        small = np.stack([sum(side[n::step] for n in range(step)) for side in sides], axis=1) / step
    levels = np.clip(np.nan_to_num(small, copy=False), -1, 1) * (2 ** (BITS - 1) - 1)
    data = io.BytesIO()
    soundfile.write(
        data, levels.round().astype(np.int16) << (16 - BITS), rate // step, format="FLAC"
    )
    return data.getvalue()


# The morning-after page: one HTML file that needs nothing else.

HOUR_S = 3600
MAX_HOURS = 48


def report_page(result: Result, run: Run) -> str:
    powers = np.concatenate([charts.master_powers(readings) for readings in run.readings()])
    end_s = result.run.duration_s
    hours = min(math.ceil(end_s / HOUR_S), MAX_HOURS) if end_s > 1.5 * HOUR_S else 0
    step_s = end_s / hours if hours else 0
    return render(
        "report/report.html",
        result=result,
        period=period(result),
        findings=findings(result),
        when=partial(when, result.run.clock),
        charts=charts,
        overview=charts.timeline(result, powers, 0, end_s),
        hours=[charts.timeline(result, powers, n * step_s, (n + 1) * step_s) for n in range(hours)],
        previews=previews(run.folder, result.clips),
        text=text,
        measures=MEASURES,
        histograms=_histograms(result),
        labels={k: v for k, v in msgspec.to_builtins(result.run.labels).items() if v is not None},
    )


def _histograms(result: Result) -> dict[str, charts.Histogram]:
    found = {}
    for name, measure in MEASURES.items():
        values = [getattr(t, measure.per_transition or "", None) for t in result.transitions]
        if known := [value for value in values if isinstance(value, float)]:
            found[name] = charts.histogram(known)
    return found
