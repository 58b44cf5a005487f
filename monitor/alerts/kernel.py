"""Puts the meter's hops through the rules, so that Python sees only the edges."""

from typing import Any

from monitor.alerts.faults import judge_balance, judge_loss, judge_peaks
from monitor.alerts.silence import judge_silence
from monitor.alerts.state import (
    CLIPPING,
    DEAD_CHANNEL,
    EDGES_PER_HOP,
    FLAT_TOPS,
    GAP,
    GARBLED,
    MAX_EDGES,
    REVIVAL,
    SILENCE,
)
from monitor.dsp.hops import HOPS_PER_S
from monitor.dsp.jit import kernel


@kernel
def judge(state: Any, hops: Any, row: int, first_hop: int, end_frame: int) -> tuple[int, int]:
    """Judge from `row` on, while there is room for edges. Returns the next row and their count."""
    watch = state[0]
    rate, master = watch.rate, watch.episodes[0]
    watch.edge_count = 0
    while row < len(hops) and watch.edge_count + EDGES_PER_HOP <= MAX_EDGES:
        watch.hop = first_hop + row
        start = watch.hop * rate // HOPS_PER_S
        stop = min((watch.hop + 1) * rate // HOPS_PER_S, end_frame)
        watch.hop_start_s, watch.now_s = start / rate, stop / rate

        came = hops[row, 0].frames + hops[row, 0].garbled
        judge_loss(watch, (stop - start - came) / rate, came / rate, master[GAP])
        for tap in range(hops.shape[1]):
            hop, episodes = hops[row, tap], watch.episodes[tap]
            watch.heard_signal |= hop.peak > 0
            if came:
                judge_loss(watch, hop.garbled / rate, hop.frames / rate, episodes[GARBLED])
            judge_peaks(watch, hop, episodes[CLIPPING], episodes[FLAT_TOPS])
            if watch.stereo[tap]:
                judge_balance(watch, hop, episodes[DEAD_CHANNEL], episodes[REVIVAL])
        lost = master[GAP].raised or master[GARBLED].raised
        judge_silence(watch, hops[row, 0], master[SILENCE], lost)
        row += 1
    return row, watch.edge_count
