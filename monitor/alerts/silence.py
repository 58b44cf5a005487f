"""Where the master pauses, and when a pause becomes the silence alert.

A pause starts at the first hop under the threshold. Hops over it form bursts, and a burst ends the
pause, from its own start, only if it lifts the momentary loudness to the threshold and either
lasts or is one of a rhythm of ticks. So edges are true to a hop, yet clicks and steps are silence.
"""

import math
from typing import Any

from monitor.alerts.episodes import end, note, raise_at, report
from monitor.alerts.state import EPSILON_S, ONLY_ZEROS, PAUSE, PLAIN
from monitor.dsp.hops import MOMENTARY_HOPS
from monitor.dsp.jit import step

CLICK_S = 0.0002  # a click's energy fits in this time at its peak
MIN_SOUND_HOPS = 5  # the K-weighting rings for up to four after a pop or a step of DC
RHYTHM_S = 0.8  # the longest wait between ticks of a rhythm: 75 BPM
RHYTHM_TICKS = 3


@step
def is_click(watch: Any, hop: Any) -> Any:
    return hop.power * hop.frames < hop.spike * CLICK_S * watch.rate


@step
def judge_silence(watch: Any, hop: Any, silence: Any, lost: bool) -> None:
    """The alert's score is the unplanned time heard since the pause, or the last plan, began."""
    quiet = watch.quiet
    heard_s = hop.frames / watch.rate
    if hop.frames:
        _follow_sound(watch, hop, silence)
        if quiet.paused:
            quiet.heard_s += heard_s
            note(watch, silence, heard_s)
    elif lost and not silence.raised:
        end(watch, silence, watch.now_s)  # nobody knows what played during an outage
    if not quiet.paused:
        return

    if not _excuse(watch, silence):
        quiet.uncounted_s += heard_s
    if quiet.burst_hops or not hop.frames:
        return
    if not quiet.stated and quiet.heard_s >= watch.min_pause_s - EPSILON_S:
        quiet.stated = True
        report(watch, PAUSE, 0, PLAIN, quiet.start_s, math.nan)
    if quiet.stated:
        quiet.total_s += quiet.uncounted_s
        quiet.uncounted_s = 0.0
    silence.variant = PLAIN if watch.heard_signal else ONLY_ZEROS
    raise_at(watch, silence, watch.silence_hold_s)


@step
def _excuse(watch: Any, silence: Any) -> bool:
    """Restart the hold at the end of planned silence. True if this hop is planned."""
    planned = False
    for index in range(watch.window_count):
        start_s, end_s = watch.windows[index, 0], watch.windows[index, 1]
        if start_s >= watch.now_s:
            continue
        if end_s >= watch.now_s - EPSILON_S:
            planned = True
            end(watch, silence, start_s)
        elif end_s > silence.first_s and silence.score > 0 and not silence.raised:
            silence.first_s = end_s
            silence.score = min(silence.score, watch.now_s - end_s)
    return planned


@step
def _follow_sound(watch: Any, hop: Any, silence: Any) -> None:
    quiet = watch.quiet
    loud = hop.power >= watch.threshold
    if not quiet.paused:
        if not loud:
            quiet.ticks = 0
            _begin_pause(watch)
        return

    click = is_click(watch, hop)
    quiet.powers[watch.hop % MOMENTARY_HOPS] = 0.0 if click else hop.power
    if loud and not click:
        if quiet.burst_hops == 0:
            quiet.burst_start_s = watch.hop_start_s
        quiet.burst_hops += 1
        if quiet.burst_hops >= MIN_SOUND_HOPS and _audible(watch):
            _end_pause(watch, silence, quiet.burst_start_s)
    elif quiet.burst_hops:
        quiet.burst_hops = 0
        if _audible(watch):
            _tick(watch, silence)


@step
def _tick(watch: Any, silence: Any) -> None:
    """A burst too short to be sound by itself has just ended."""
    quiet = watch.quiet
    if quiet.ticks == 0 or quiet.burst_start_s - quiet.last_tick_s > RHYTHM_S:
        quiet.ticks, quiet.first_tick_s = 0, quiet.burst_start_s
    quiet.ticks += 1
    quiet.last_tick_s = quiet.burst_start_s
    if quiet.ticks >= RHYTHM_TICKS:
        first = quiet.ticks == RHYTHM_TICKS
        _end_pause(watch, silence, quiet.first_tick_s if first else quiet.burst_start_s)
        _begin_pause(watch)


@step
def _audible(watch: Any) -> Any:
    total = 0.0
    for power in watch.quiet.powers:
        total += power
    return total >= MOMENTARY_HOPS * watch.threshold


@step
def _begin_pause(watch: Any) -> None:
    quiet = watch.quiet
    quiet.paused, quiet.stated, quiet.start_s = True, False, watch.hop_start_s
    quiet.heard_s = quiet.uncounted_s = 0.0
    for slot in range(MOMENTARY_HOPS):
        quiet.powers[slot] = 0.0


@step
def _end_pause(watch: Any, silence: Any, sound_s: float) -> None:
    quiet = watch.quiet
    quiet.paused, quiet.burst_hops = False, 0
    end(watch, silence, sound_s)
    if quiet.stated:
        counts = sound_s - quiet.start_s >= watch.min_pause_s - EPSILON_S
        report(watch, PAUSE, 0, PLAIN, quiet.start_s, sound_s if counts else quiet.start_s)
