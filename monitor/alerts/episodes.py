"""What the audio alerts' kernel remembers, and how evidence of a fault becomes an alert."""

import math
from typing import Any

import numpy as np

from monitor.meter.hops import HOPS_PER_S, MOMENTARY_HOPS
from monitor.meter.jit import step
from monitor.model.taps import Tap

# What an episode or an edge is about. GAP and SILENCE are kept with the master. REVIVAL gathers
# the signs that a dead channel is back. PAUSE has edges but no episode, so it counts the others.
SILENCE, CLIPPING, FLAT_TOPS, DEAD_CHANNEL, GARBLED, GAP, REVIVAL, PAUSE = range(8)
# An episode's variant.
PLAIN, LEFT, RIGHT, CHOPPY, ONLY_ZEROS = range(5)

MAX_WINDOWS = 64
MAX_EDGES = 256
EDGES_PER_HOP = 2 * PAUSE * len(Tap)
EPSILON_S = 1e-6  # absorbs rounding in sums of hops

EPISODE = np.dtype(
    [
        ("topic", "i8"),
        ("tap", "i8"),
        ("first_s", "f8"),
        ("last_s", "f8"),
        ("score", "f8"),  # how much evidence there is; 0 between episodes
        ("variant", "i8"),
        ("raised", "?"),
        ("minor", "?"),  # so far, music could explain it
    ],
    align=True,
)

# A change in an alert or a pause, which the kernel leaves for Python to state as a fact.
EDGE = np.dtype(
    [
        ("topic", "i8"),
        ("tap", "i8"),
        ("variant", "i8"),
        ("minor", "?"),
        ("t", "f8"),
        ("start_s", "f8"),
        ("end_s", "f8"),  # NaN when it begins, or turns severe
    ],
    align=True,
)

# The left or right channel of a tap. See `sides.py`.
SIDE = np.dtype(
    [
        ("recent", "f8"),  # a power, as are the next two
        ("total", "f8"),  # of the 100 ms under way
        ("level", "f8"),
        ("since_s", "f8"),  # when it took that level
        ("jumped_s", "f8"),
    ]
)

# The master's pause, and the bursts of sound inside it. See `silence.py`.
QUIET = np.dtype(
    [
        ("paused", "?"),
        ("stated", "?"),
        ("start_s", "f8"),
        ("heard_s", "f8"),
        ("uncounted_s", "f8"),  # unplanned, but sound may yet prove to have begun in it
        ("total_s", "f8"),
        ("powers", "f8", (MOMENTARY_HOPS,)),  # the pause's latest hops, without clicks and pops
        ("last_peak", "f8"),  # of the hop before
        ("last_power", "f8"),
        ("dying_hops", "i8"),
        ("burst_hops", "i8"),
        ("burst_start_s", "f8"),
        ("burst_power", "f8"),
        ("burst_low_power", "f8"),
        ("first_pulse_s", "f8"),
        ("last_pulse_s", "f8"),
        ("rhythm", "i8"),  # the weight of its ticks so far
        ("first_tick_s", "f8"),  # in this pause
        ("last_tick_s", "f8"),
        ("last_thump_s", "f8"),
        ("faded", "?"),  # the sound died away into this pause
        ("faint_level", "f8"),
        ("faint_s", "f8"),  # when that last moved, as music's does
    ],
    align=True,
)

# The kernel's whole state, as one record, so that a call has few arguments.
WATCH = np.dtype(
    [
        ("rate", "i8"),
        ("stereo", "u1", (len(Tap),)),
        ("threshold", "f8"),  # of silence, as a K-weighted power
        ("silence_hold_s", "f8"),
        ("min_pause_s", "f8"),
        ("dead_hold_s", "f8"),
        ("window_count", "i8"),
        ("windows", "f8", (MAX_WINDOWS, 2)),
        # The hop being judged.
        ("hop", "i8"),
        ("hop_start_s", "f8"),
        ("now_s", "f8"),
        ("heard_signal", "?"),
        ("stereo_s", "f8", (len(Tap),)),  # when each tap last played on both sides
        ("not_music", "?"),  # an alert says so, and the master's peaks and balance are no news
        # The second under way.
        ("second_frames", "i8"),
        ("second_powers", "f4", (2, HOPS_PER_S)),  # the master's: bass, and K-weighted
        ("second_overloads", "i8", (len(Tap),)),
        ("quiet", QUIET),
        ("sides", SIDE, (len(Tap), 2)),
        ("episodes", EPISODE, (len(Tap), PAUSE)),
        ("edge_count", "i8"),
        ("edges", EDGE, (MAX_EDGES,)),
    ],
    align=True,
)


# An episode: evidence of one fault that builds up, is raised as an alert, and ends.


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
        _state(watch, episode, math.nan)


@step
def turn_severe(watch: Any, episode: Any) -> None:
    if episode.minor:
        episode.minor = False
        if episode.raised:
            _state(watch, episode, math.nan)


@step
def end(watch: Any, episode: Any, end_s: float) -> None:
    """Recover, or forget evidence that never came to an alert."""
    if episode.raised:
        _state(watch, episode, max(end_s, episode.first_s))
    episode.raised, episode.minor, episode.score, episode.variant = False, False, 0.0, PLAIN


@step
def end_after(watch: Any, episode: Any, release_s: float) -> None:
    """End at the last evidence, if there has been none for so long."""
    if episode.score > 0 and watch.now_s - episode.last_s >= release_s - EPSILON_S:
        end(watch, episode, episode.last_s)


@step
def _state(watch: Any, episode: Any, end_s: float) -> None:
    edge = report(watch, episode.topic, episode.first_s, end_s)
    edge.tap, edge.variant, edge.minor = episode.tap, episode.variant, episode.minor


@step
def report(watch: Any, topic: int, start_s: float, end_s: float) -> Any:
    edge = watch.edges[watch.edge_count]
    edge.topic, edge.t, edge.start_s, edge.end_s = topic, watch.now_s, start_s, end_s
    watch.edge_count += 1
    return edge
