"""Where the master pauses, and when a pause becomes the silence alert.

A pause starts at the first hop under the threshold. Hops over it form bursts, and a burst ends the
pause, from its own start, only if it lifts the momentary loudness to the threshold and either
lasts or is one of a rhythm of ticks. So edges are true to a hop, yet clicks and pops are silence.

The alert is minor for as long as the pause could be a rest in the music.
"""

import math
from typing import Any

from monitor.alerts.episodes import (
    EPSILON_S,
    ONLY_ZEROS,
    PAUSE,
    PLAIN,
    end,
    note,
    raise_at,
    report,
    turn_severe,
)
from monitor.alerts.sides import STEADY, differ
from monitor.meter.hops import HOPS_PER_S, MOMENTARY_HOPS
from monitor.meter.jit import step

CLICK_S = 0.0002  # a click's energy fits in this time at its peak
MAX_GAIN = 5.0  # of K-weighted power over a stereo peak's square; any more is the filter ringing
RING_DOWN = 0.2  # of the last hop's power: ringing dies faster than this
RING_HOPS = 2  # a low square wave rings for one between its edges
SAME_PEAK = 0.02  # of the peak
MIN_SOUND_HOPS = 5  # the K-weighting rings for up to four after a step of DC
DRUM_HOPS = 3  # a burst this long is a drum, which counts as two ticks and may wait twice as long
POP_LOW_SHARE = 0.02  # a pop has more of its power in the low band than this, and a hi-hat less
POP_POWER = 10.0  # times the threshold; weaker bursts may be the crests of a quiet bass note
PULSE_GAP_S = 0.035  # the longest wait between the pulses of a note: about 25 Hz
MIN_NOTE_S = 0.2
RHYTHM_S = 0.8  # the longest wait between ticks of a rhythm: 75 BPM
RHYTHM_TICKS = 3
THUMP_HOPS = 30  # bass alone that lasts longer is a note
THUMP_WAIT_S = 1.2  # the longest wait between the beats of a bare kick drum
# K-weighted power for each channel, over that of the low band.
BASS_ONLY, SUBSONIC = 0.8, 0.2  # as of tones under 100 Hz, and under 35 Hz
CUT = 10 ** (13 / 10)  # times the threshold, three hops before the sound is under it
NEAR, WANDER = 10 ** (-13 / 10), 10 ** (2 / 10)
SUDDEN = 10.0  # times the threshold: sound that was this loud a moment ago has not died away
FAINTEST = 10 ** (-30 / 10)  # of the threshold, on one side: nobody hears music under this
DIED = 2 / 3  # of the hold: with no trace of music for so long, a rest has become dead air
LONGEST_REST_S = 20.0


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
    level = max(watch.sides[0, 0].level, watch.sides[0, 1].level, FAINTEST * watch.threshold)
    # An input's own noise wanders too, but it is seldom near the threshold.
    least = STEADY if level > NEAR * watch.threshold else WANDER
    if quiet.faded and differ(level, quiet.faint_level, least):
        quiet.faint_level, quiet.faint_s = level, max(watch.now_s, quiet.faint_s)
    if _after_thump(watch):
        return
    if not quiet.stated and quiet.heard_s >= watch.min_pause_s - EPSILON_S:
        quiet.stated = True
        report(watch, PAUSE, quiet.start_s, math.nan)
    if quiet.stated:
        quiet.total_s += quiet.uncounted_s
        quiet.uncounted_s = 0.0
    silence.variant = PLAIN if watch.heard_signal else ONLY_ZEROS
    rests = quiet.faint_s > max(quiet.start_s, 0.0, watch.now_s - DIED * watch.silence_hold_s)
    if not rests or silence.score >= LONGEST_REST_S:
        turn_severe(watch, silence)
    elif not silence.raised:
        silence.minor = True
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
    ringing = _rings(quiet, hop)
    if hop.power > POP_POWER * watch.threshold and not ringing:
        _pulse(watch, silence)
    if not quiet.paused:
        if not loud:
            recent = watch.sides[0, 0].recent + watch.sides[0, 1].recent
            quiet.rhythm, quiet.faded = 0, recent < SUDDEN * watch.threshold
            _begin_pause(watch)
        return

    stray = is_click(watch, hop) or ringing
    quiet.powers[watch.hop % MOMENTARY_HOPS] = 0.0 if stray else hop.power
    if quiet.burst_hops == 0:
        quiet.burst_start_s = watch.hop_start_s
        quiet.burst_power = quiet.burst_low_power = 0.0
    quiet.burst_power += hop.power
    quiet.burst_low_power += hop.low_power
    if loud and not stray:
        quiet.burst_hops += 1
        needed = THUMP_HOPS if _thumps(watch) else MIN_SOUND_HOPS
        if quiet.burst_hops >= needed and _audible(watch):
            sound_s = quiet.first_tick_s if _after_thump(watch) else quiet.burst_start_s
            _end_pause(watch, silence, sound_s)
    elif quiet.burst_hops:
        _end_burst(watch, silence)


@step
def _rings(quiet: Any, hop: Any) -> Any:
    """After a step of DC the power is the filter's: too high for the peak, or dying without it."""
    held = abs(hop.peak - quiet.last_peak) < SAME_PEAK * hop.peak
    dying = hop.power < RING_DOWN * quiet.last_power
    quiet.dying_hops = quiet.dying_hops + 1 if held and dying else 0
    quiet.last_peak, quiet.last_power = hop.peak, hop.power
    return hop.power > MAX_GAIN * hop.peak * hop.peak or quiet.dying_hops >= RING_HOPS


@step
def _pulse(watch: Any, silence: Any) -> None:
    """Clicks or pops in quick succession are a note, such as a low pulse wave."""
    quiet = watch.quiet
    if watch.hop_start_s - quiet.last_pulse_s > PULSE_GAP_S:
        quiet.first_pulse_s = watch.hop_start_s
    quiet.last_pulse_s = watch.now_s
    if quiet.paused and watch.now_s - quiet.first_pulse_s >= MIN_NOTE_S:
        _end_pause(watch, silence, max(quiet.first_pulse_s, quiet.start_s))


@step
def _thumps(watch: Any) -> Any:
    """The burst is bass alone, and either too deep or too long after any sound for a kick drum."""
    quiet = watch.quiet
    lone = quiet.burst_start_s - quiet.start_s > THUMP_WAIT_S
    return _as_deep_as(watch, BASS_ONLY if lone else SUBSONIC)


@step
def _as_deep_as(watch: Any, ratio: float) -> Any:
    return watch.quiet.burst_power < ratio * (1 + watch.stereo[0]) * watch.quiet.burst_low_power


@step
def _was_cut(watch: Any) -> Any:
    """A thump dies away, but a scrap of music between two dropouts is cut off."""
    before = watch.second_powers[1, (watch.hop - 3) % HOPS_PER_S]
    return before > CUT * watch.threshold and not _as_deep_as(watch, SUBSONIC)


@step
def _after_thump(watch: Any) -> Any:
    """It may yet prove to have been the first beat of the music."""
    return watch.quiet.last_thump_s > max(watch.quiet.start_s, 0.0, watch.now_s - THUMP_WAIT_S)


@step
def _end_burst(watch: Any, silence: Any) -> None:
    """A burst too short to be sound by itself is a drum, a thump, a pop or a tick."""
    quiet = watch.quiet
    hops, quiet.burst_hops = quiet.burst_hops, 0
    if hops >= THUMP_HOPS // 3 and _was_cut(watch) and _audible(watch):
        _end_pause(watch, silence, quiet.burst_start_s)
        _begin_pause(watch)
        quiet.faded = False
        return
    drum = hops >= DRUM_HOPS and quiet.dying_hops < RING_HOPS
    thump = drum and _thumps(watch)
    pop = not drum and quiet.burst_low_power > POP_LOW_SHARE * quiet.burst_power
    if thump and _audible(watch) and not _as_deep_as(watch, SUBSONIC):
        quiet.last_thump_s = quiet.burst_start_s
        quiet.faint_s = quiet.burst_start_s + THUMP_WAIT_S  # it may be a kick on each bar
        _tick(watch, silence, 1, THUMP_WAIT_S)
    if thump or (pop and quiet.burst_power > POP_POWER * watch.threshold):
        for back in range(hops + 1):
            quiet.powers[(watch.hop - back) % MOMENTARY_HOPS] = 0.0
    elif _audible(watch):
        _tick(watch, silence, 1 + drum, (1 + drum) * RHYTHM_S)


@step
def _tick(watch: Any, silence: Any, weight: int, wait_s: float) -> None:
    quiet = watch.quiet
    if quiet.burst_start_s - quiet.last_tick_s > wait_s:
        quiet.rhythm = 0
    if not 0 < quiet.rhythm < RHYTHM_TICKS:
        quiet.first_tick_s = quiet.burst_start_s
    quiet.rhythm += weight
    quiet.last_tick_s = quiet.burst_start_s
    if quiet.rhythm >= RHYTHM_TICKS:
        _end_pause(watch, silence, quiet.first_tick_s)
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
    quiet.heard_s = quiet.uncounted_s = quiet.faint_s = 0.0
    for slot in range(MOMENTARY_HOPS):
        quiet.powers[slot] = 0.0


@step
def _end_pause(watch: Any, silence: Any, sound_s: float) -> None:
    quiet = watch.quiet
    quiet.paused, quiet.burst_hops = False, 0
    end(watch, silence, sound_s)
    if quiet.stated:
        counts = sound_s - quiet.start_s >= watch.min_pause_s - EPSILON_S
        report(watch, PAUSE, quiet.start_s, sound_s if counts else quiet.start_s)
