"""Whether audio that has not been delivered yet may decide an alert, and so cannot wait.

Live audio comes in batches, because waking up costs more than the analysis does. This is the quick
look between two batches. It changes no state, so it affects only how soon an alert goes out.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, cast

import numpy as np
from numba import typeof
from numpy.typing import NDArray

from monitor.alerts.episodes import CLIPPING, FLAT_TOPS, SILENCE
from monitor.meter.hops import HOPS_PER_S
from monitor.meter.jit import kernel, step
from monitor.meter.lanes import SINGLES, any_positive, load_singles, store
from monitor.meter.peaks import LOOK_AHEAD, SHORT_RUN, corner_at
from monitor.model.taps import Block

Preview = Callable[[Block, NDArray[np.int64]], bool]
"""Takes a ring of frames, and two indices: where its audio ends, and how far that has been fed."""
JUST_UNDER = 0.9999


def previewer(meter: Any, watch: Any, taps: int) -> Preview:
    """For the states of the meter's and the alerts' kernels. No Python runs in a call."""
    like = meter, watch, taps, np.zeros((1, 1), np.float32), np.zeros(2, np.int64)
    direct = cast(Any, _is_urgent).compile(tuple(map(typeof, like)))
    return partial(direct, meter, watch, taps)


@kernel
def _is_urgent(meters: Any, watches: Any, taps: int, ring: Any, indices: Any) -> bool:
    meter, watch = meters[0], watches[0]
    size, width = ring.shape
    fed = indices[1] % size + size
    frames = (indices[0] - fed) % size
    if frames == 0:
        return False
    if meter.frame % meter.rate + frames >= meter.rate:  # the slower alerts are judged each second
        return True

    clipped = flat = 0  # a bit for each column whose alert is active already
    for tap in range(taps):
        episodes, columns = watch.episodes[tap], meter.taps[tap].columns
        if _is_suspected(episodes):
            return True
        bits = 1 << columns[0] | 1 << columns[1]
        clipped |= bits * episodes[CLIPPING].raised
        flat |= bits * (episodes[CLIPPING].raised or episodes[FLAT_TOPS].raised)
    limit = meter.ceiling * JUST_UNDER
    if width < meter.width:  # the master is the decks' sum
        limit /= taps - 1
    if watch.episodes[0, SILENCE].raised:
        limit = min(limit, math.sqrt(watch.threshold))

    # The meter has yet to judge the last hop that it was fed.
    start, stop = (fed - meter.rate // HOPS_PER_S - LOOK_AHEAD) * width, (fed + frames) * width
    index = start // SINGLES * SINGLES % ring.size
    for place in range(start // SINGLES * SINGLES, stop, SINGLES):
        if _shows(meter, abs(load_singles(ring, index)) - limit, index, width, clipped):
            return True
        inside = SHORT_RUN * width <= index <= ring.size - SINGLES - width
        if inside and place + SINGLES + width <= stop:  # noqa: SIM102
            if _shows(meter, corner_at(ring, index, width), index, width, flat):
                return True
        index = index + SINGLES if index + SINGLES < ring.size else 0
    return False


@step
def _is_suspected(episodes: Any) -> bool:
    """Whether time alone may raise an alert or turn it severe. Those about peaks need a peak."""
    for topic in range(len(episodes)):
        episode = episodes[topic]
        waits = episode.score > 0 and (episode.minor or not episode.raised)
        if waits and topic != CLIPPING and topic != FLAT_TOPS:
            return True
    return False


@step
def _shows(meter: Any, lanes: Any, index: int, width: int, ignored: int) -> bool:
    """Whether a lane is positive, but for those of the `ignored` columns."""
    if any_positive(lanes):
        store(meter.found, 0, lanes)
        for lane in range(SINGLES):
            if meter.found[lane] > 0 and not ignored >> (index + lane) % width & 1:
                return True
    return False
