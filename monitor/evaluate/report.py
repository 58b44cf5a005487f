"""The morning-after page: one HTML file that needs nothing else."""

import math
from functools import partial

import msgspec
import numpy as np

from monitor.evaluate import charts, tables
from monitor.evaluate.local_time import when
from monitor.evaluate.measures import MEASURES
from monitor.evaluate.pages import render
from monitor.evaluate.previews import previews
from monitor.evaluate.result import Result
from monitor.evaluate.verdict import findings, period
from monitor.store.run import Run

HOUR_S = 3600
MAX_HOURS = 48


def report_page(result: Result, run: Run) -> str:
    powers = np.concatenate([charts.master_powers(readings) for readings in run.readings()])
    end_s = result.run.duration_s
    hours = min(math.ceil(end_s / HOUR_S), MAX_HOURS) if end_s > 1.5 * HOUR_S else 0
    step_s = end_s / hours if hours else 0
    return render(
        "evaluate/report.html",
        result=result,
        period=period(result),
        findings=findings(result),
        when=partial(when, result.run.clock),
        charts=charts,
        overview=charts.timeline(result, powers, 0, end_s),
        hours=[charts.timeline(result, powers, n * step_s, (n + 1) * step_s) for n in range(hours)],
        previews=previews(run.folder, result.clips),
        tables=tables,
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
