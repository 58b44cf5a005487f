"""An episode: evidence of one fault that builds up, is raised as an alert, and ends."""

import math
from typing import Any

from monitor.alerts.state import EPSILON_S, PLAIN
from monitor.dsp.jit import step


@step
def note(watch: Any, episode: Any, weight: float) -> None:
    """This hop shows the fault."""
    if episode.score == 0:
        episode.first_s = watch.hop_start_s
    episode.last_s = watch.now_s
    episode.score += weight


@step
def raise_at(watch: Any, episode: Any, score: float) -> None:
    if not episode.raised and episode.score >= score - EPSILON_S:
        episode.raised = True
        report(watch, episode.topic, episode.tap, episode.variant, episode.first_s, math.nan)


@step
def end(watch: Any, episode: Any, end_s: float) -> None:
    """Recover, or forget evidence that never came to an alert."""
    if episode.raised:
        end_s = max(end_s, episode.first_s)
        report(watch, episode.topic, episode.tap, episode.variant, episode.first_s, end_s)
    episode.raised, episode.score, episode.variant = False, 0.0, PLAIN


@step
def end_after(watch: Any, episode: Any, release_s: float) -> None:
    """End at the last evidence, if there has been none for so long."""
    if episode.score > 0 and watch.now_s - episode.last_s >= release_s - EPSILON_S:
        end(watch, episode, episode.last_s)


@step
def report(watch: Any, topic: int, tap: int, variant: int, start_s: float, end_s: float) -> None:
    edge = watch.edges[watch.edge_count]
    edge.topic, edge.tap, edge.variant = topic, tap, variant
    edge.t, edge.start_s, edge.end_s = watch.now_s, start_s, end_s
    watch.edge_count += 1
