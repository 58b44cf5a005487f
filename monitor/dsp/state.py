"""All that the meter's kernel remembers, as one record, so that a call has few arguments."""

import numpy as np

from monitor.dsp.filters import DELAYS, FILTERS
from monitor.dsp.hops import SHORT_TERM_HOPS
from monitor.dsp.lanes import DOUBLES, SINGLES
from monitor.taps import Tap

MAX_COLUMNS = 2 * len(Tap)
BINS_PER_LU = 10
BINS = 100 * BINS_PER_LU  # upwards from the absolute gate

CHANNEL = np.dtype(
    [
        # The hop so far.
        ("energy", "f8"),
        ("low_energy", "f8"),
        ("spike", "f8"),
        ("peak", "f8"),
        ("true_peak", "f8"),
        ("clipped", "i8"),
        ("invalid", "i8"),
        ("overloads", "i8"),
        ("flat_tops", "i8"),
        ("corner", "?"),  # worth a search for flat tops
        # The run at the ceiling that is under way.
        ("run", "i8"),
        ("run_counted", "i8"),
        ("run_step", "f8"),
        ("run_over", "?"),
        ("rails", "f8", (2,)),  # the levels of the last negative and positive flat tops
    ],
    align=True,
)

# What `Meter.levels` shows, linear and NaN where unknown.
LIVE = np.dtype(
    [
        ("peak", "f8"),
        ("true_peak", "f8"),
        ("momentary", "f8"),
        ("short_term", "f8"),
        ("low_power", "f8"),
        ("clipped", "i8"),
        ("invalid", "i8"),
        ("shown", "?"),  # the peaks have been read, so the next hop starts them afresh
    ],
    align=True,
)

TAP = np.dtype(
    [
        ("channels", "i8"),
        ("columns", "i8", (2,)),
        # Rings of the latest hops. Each is stored twice, so that any window is one slice.
        ("frames", "f8", (2 * SHORT_TERM_HOPS,)),
        ("energy", "f8", (2 * SHORT_TERM_HOPS,)),
        ("low_energy", "f8", (2 * SHORT_TERM_HOPS,)),
        # Histograms of momentary and short-term power, for gating in constant memory.
        ("counts", "f8", (2, BINS)),
        ("powers", "f8", (2, BINS)),
    ],
    align=True,
)

METER = np.dtype(
    [
        ("rate", "i8"),
        ("width", "i8"),
        ("period", "i8"),  # the fewest samples that are both whole frames and whole vectors
        ("ceiling", "f8"),
        ("frame", "i8"),  # frames taken, gaps included
        ("hop", "i8"),  # the hop under way
        ("heard", "i8"),  # its frames that have been measured
        # Positions in the buffer of interleaved samples.
        ("history", "i8"),  # how many stay behind those not yet measured
        ("measured", "i8"),
        ("filled", "i8"),
        ("joined", "i8"),  # from here on, interpolation does not reach back into a gap
        ("filters", FILTERS),
        ("delays", "f8", (-(-MAX_COLUMNS // DOUBLES), DELAYS * DOUBLES)),
        ("sums", "f8", (3, SINGLES)),
        ("maxima", "f4", (3, SINGLES)),
        ("channels", CHANNEL, (MAX_COLUMNS,)),
        ("live", LIVE, (len(Tap),)),
        ("taps", TAP, (len(Tap),)),
    ],
    align=True,
)
