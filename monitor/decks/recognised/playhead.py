"""Draws a playhead through a play's measurements: as few steady stretches and ramps as fit."""

import math

import numpy as np
from msgspec.structs import replace

from monitor.decks.recognised.bands import COLUMNS_PER_S, Doubles
from monitor.decks.recognised.follower import Step
from monitor.decks.recognised.matching import STEP
from monitor.meter.jit import compiled
from monitor.model.recognition import Stretch

LEAST_NOISE_S = 0.0015
"""Under key lock, a playhead wanders by this much, too slowly for it to show as noise."""
BIAS_S = 0.001
"""What no number of measurements averages out."""
STEADY_COST, RAMP_COST, OUTLIER_COST, KNOT_COST = 30.0, 42.0, 12.0, 3.0
"""In squared standard errors."""
FEWEST = 4
EDGE_POINTS, KNOTS = 3, 20
"""The fewest points in a ramp's steady end, and how many places are tried for its ends."""
CENTRE_S = (STEP - 1) / 2 / COLUMNS_PER_S


def draw(steps: dict[int, Step]) -> list[Stretch]:
    numbers = sorted(steps)
    smooth = _travel([(n + CENTRE_S, steps[n]) for n in numbers])
    jumped = np.concatenate([steps[n].jumped for n in numbers]) / COLUMNS_PER_S
    jumps_s = numbers[0] + (np.flatnonzero(np.diff(jumped)) + 1) / COLUMNS_PER_S
    stretches = []
    for t in sorted({numbers[0], *jumps_s.tolist(), *(each.start_s for each in smooth[1:])}):
        on = next((each for each in reversed(smooth) if each.start_s <= t), smooth[0])
        position_s = on.position_at(t) + float(jumped[round((t - numbers[0]) * COLUMNS_PER_S)])
        values = position_s, on.rate_at(t), on.slope, on.error_s
        stretches.append(Stretch(round(float(t), 2), *(round(value, 6) for value in values)))
    return stretches


def _travel(steps: list[tuple[float, Step]]) -> list[Stretch]:
    """The playhead without its jumps."""
    rows = [(t, step.measured / COLUMNS_PER_S, step.match) for t, step in steps]
    times, places, matches = np.array(rows).T
    kept = ~np.isnan(places)
    times, places, matches = times[kept], places[kept], matches[kept]
    if len(times) >= FEWEST:
        doubt = np.maximum(1, 0.45 / np.maximum(matches, 0.1))
        bends = np.abs(np.diff(np.diff(places) / np.diff(times))) / doubt[1:-1]
        noise_s = max(LEAST_NOISE_S, 0.6 * float(np.median(bends)))
        weights = (noise_s * doubt) ** -2
        off_line = places - places[0] - (times - times[0]) * steps[len(steps) // 2][1].rate
        pieces = _split(times, off_line, weights)[::-1]
        stretches, before = [], 0
        for first, last, degree in pieces:
            start_s = float(times[before] + times[first]) / 2
            span, before = slice(first, last), last - 1
            stretches += _fit(start_s, times[span], places[span], weights[span], degree > 1)
        if stretches and stretches[0].slope:
            # Nothing shows that a ramp was under way before its first measurement.
            ramp, t = stretches[0], float(times[pieces[0][0]]) - 0.5
            ramp = Stretch(t, ramp.position_at(t), ramp.rate_at(t), ramp.slope, ramp.error_s)
            stretches[:1] = replace(ramp, slope=0.0), ramp
        if stretches:
            return stretches
    t, best = max(steps, key=lambda each: each[1].match)
    return [Stretch(t, best.travelled / COLUMNS_PER_S, best.rate, 0.0, 10 * BIAS_S)]


def _fit(
    start_s: float, times: Doubles, places: Doubles, weights: Doubles, ramp: bool
) -> list[Stretch]:
    """One piece. A ramp may have steady ends that are too short to be pieces of their own."""
    since_s, root = times - start_s, np.sqrt(weights)
    terms, ends_s = np.vander(since_s, 2, increasing=True), (0.0, math.inf)
    if ramp:
        inner = np.unique(np.linspace(EDGE_POINTS, len(times) - 1 - EDGE_POINTS, KNOTS).round())
        knots = since_s[inner.astype(int)] if len(times) > 2 * EDGE_POINTS else since_s[:0]
        firsts, lasts = np.meshgrid([0, *knots], [math.inf, *knots])
        firsts, lasts = firsts[firsts < lasts], lasts[firsts < lasts]
        inside = np.clip(since_s[:, None], firsts, lasts) - firsts
        gained = inside * (since_s[:, None] - firsts - inside / 2)
        line = np.linalg.qr(terms * root[:, None])[0]
        bends = gained * root[:, None]
        bends -= line @ (line.T @ bends)
        explained = np.square((places - places[0]) * root @ bends) / np.square(bends).sum(axis=0)
        best = int((explained - KNOT_COST * (firsts > 0) - KNOT_COST * (lasts < math.inf)).argmax())
        terms, ends_s = np.column_stack([terms, gained[:, best]]), (firsts[best], lasts[best])
    weighted = terms.T * weights
    position_s, rate, *slope = np.linalg.solve(weighted @ terms, weighted @ places).tolist()
    error_s = float(np.hypot(BIAS_S, 2 * weights.sum() ** -0.5))
    stretches = [Stretch(start_s, position_s, rate, 0.0, error_s)]
    for after_s, next_slope in zip(ends_s, (*slope, 0.0), strict=True) if ramp else ():
        if (t := start_s + float(after_s)) < math.inf:
            on = stretches[-1] if after_s else stretches.pop()
            stretches.append(Stretch(t, on.position_at(t), on.rate_at(t), next_slope, error_s))
    return stretches


@compiled(error_model="numpy")
def _split(times: Doubles, places: Doubles, weights: Doubles) -> list[tuple[int, int, int]]:
    """The first point, the end and the degree of each piece of the cheapest fit, last first."""
    count = len(times)
    costs, starts = np.zeros(count + 1), np.zeros(count + 1, np.int64)
    degrees = np.zeros(count + 1, np.int64)
    for end in range(1, count + 1):
        costs[end], starts[end] = costs[end - 1] + OUTLIER_COST, end - 1
        s0 = s1 = s2 = s3 = s4 = y0 = y1 = y2 = yy = 0.0
        for first in range(end - 1, -1, -1):
            x, y, w = times[first] - times[end - 1], places[first] - places[end - 1], weights[first]
            s0, s1, s2, s3, s4 = s0 + w, s1 + w * x, s2 + w * x**2, s3 + w * x**3, s4 + w * x**4
            y0, y1, y2, yy = y0 + w * y, y1 + w * x * y, y2 + w * x * x * y, yy + w * y * y
            if end - first < FEWEST:
                continue
            # The line's and then the parabola's share of the variance, by Gram-Schmidt.
            xx, xy, xq = s2 - s1 * s1 / s0, y1 - s1 * y0 / s0, s3 - s1 * s2 / s0
            qq, qy = s4 - s2 * s2 / s0 - xq * xq / xx, y2 - s2 * y0 / s0 - xq * xy / xx
            left = yy - y0 * y0 / s0 - xy * xy / xx
            steady, ramp = left + STEADY_COST, left - qy * qy / qq + RAMP_COST
            cost = costs[first] + min(steady, ramp)
            if cost < costs[end]:
                costs[end], starts[end], degrees[end] = cost, first, 1 + (ramp < steady)
    pieces, end = [], count
    while end:
        if degrees[end]:
            pieces.append((int(starts[end]), int(end), int(degrees[end])))
        end = starts[end]
    return pieces
