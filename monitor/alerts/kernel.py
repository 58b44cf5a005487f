"""Puts the meter's hops through the alerts' rules, so that Python sees only the edges."""

from typing import Any

from monitor.alerts.episodes import (
    CHOPPY,
    CLIPPING,
    DEAD_CHANNEL,
    EDGES_PER_HOP,
    EPSILON_S,
    FLAT_TOPS,
    GAP,
    GARBLED,
    LEFT,
    MAX_EDGES,
    REVIVAL,
    RIGHT,
    SILENCE,
    end,
    end_after,
    note,
    raise_at,
    turn_severe,
)
from monitor.alerts.sides import STEADY_S, follow_sides, is_steady
from monitor.alerts.silence import MIN_SOUND_HOPS, RHYTHM_S, is_click, judge_silence
from monitor.meter.hops import HOPS_PER_S
from monitor.meter.jit import kernel, step

# The rules of clipping, flat tops, a dead channel and lost audio, one hop at a time.

RELEASE_S = 4.0  # overloads closer than this are one loud passage
OVERLOAD_S = 0.00025  # so much overload in all is no stray
MIN_OVERLOADS = 6  # samples, at low sample rates
MIN_FLAT_TOPS = 8
STATIC_WAIT_S = 25.0  # an overload by static waits for the `noise` alert, which says more
TURNED_DOWN_S = 1.0  # flat tops that outlast an overload by this are a fault of their own

DEAD_RATIO = 10 ** (15 / 10)  # how far the working channel must be above the dead one
CROSSTALK = 10 ** (-25 / 10)  # of the working channel: a loud one leaks past the threshold
DEAD_SHARE = 0.15  # of the hold: sparse music shows the fault only while a note sounds
DEAD_FORGET_S = 2.0
SUDDEN, SUDDEN_S = 100.0, 0.06  # no note dies away by so much so soon
ALIKE = 10.0  # a side that comes this close to the other sounds, however quiet the music
OVER_HUM = 10 ** (8 / 10)
PANNED_S = 32.0  # an instrument may play alone on one side for sixteen bars
CONTACT_HOPS = 25  # a cable that has failed may touch again for a moment, which is no recovery

LOST_S = 0.5
HEARD_CREDIT = 0.5  # so gaps add up only while they take more than a third of the time
BACK_S = 0.1
CHOPPY_BACK_S = 1.0


@step
def judge_peaks(watch: Any, hop: Any, clipping: Any, flat_tops: Any) -> None:
    if hop.overloads:
        note(watch, clipping, hop.overloads / max(OVERLOAD_S * watch.rate, MIN_OVERLOADS))
    if clipping.tap or not hop.scattered or watch.now_s - clipping.first_s > STATIC_WAIT_S:
        raise_at(watch, clipping, 1.0)
    if hop.overloads:
        if clipping.raised and not flat_tops.raised:
            end(watch, flat_tops, watch.now_s)
    elif hop.flat_tops:
        note(watch, flat_tops, float(hop.flat_tops))
        if not clipping.raised or watch.now_s - clipping.last_s >= TURNED_DOWN_S:
            raise_at(watch, flat_tops, float(MIN_FLAT_TOPS))
    end_after(watch, clipping, RELEASE_S)
    end_after(watch, flat_tops, RELEASE_S)


@step
def judge_balance(watch: Any, hop: Any, sides: Any, dead: Any, revival: Any) -> None:
    """Only sound on the dead channel is a recovery: silence and gaps say nothing about it."""
    weak, strong = min(hop.left, hop.right), max(hop.left, hop.right)
    side = LEFT if hop.left < hop.right else RIGHT
    floor = max(watch.threshold, strong * CROSSTALK)
    lopsided, hums = weak < floor <= strong and strong > weak * DEAD_RATIO, False
    for one in range(2):
        suspected = dead.score == 0 or dead.variant == LEFT + one
        if suspected and _hums(watch, sides[one]) and _plays(watch, sides[1 - one]):
            side, lopsided, hums = LEFT + one, True, True
    shows_fault = lopsided and (dead.score == 0 or side == dead.variant)
    if strong >= watch.threshold and not (lopsided or is_click(watch, hop)):
        watch.stereo_s[dead.tap] = watch.now_s

    # A bad cable crackles, but between the crackles the other side plays alone.
    end_after(watch, revival, 0.0 if shows_fault else RHYTHM_S)
    if dead.score > 0:
        suspect = hop.left if dead.variant == LEFT else hop.right
        sounds = suspect >= floor or ALIKE * suspect >= strong >= floor
        own = sides[dead.variant - LEFT]
        as_before = is_steady(watch, own) and suspect < ALIKE * own.level
        if sounds and not as_before and not is_click(watch, hop):
            note(watch, revival, 1.0)
        if revival.score >= (MIN_SOUND_HOPS if dead.minor else CONTACT_HOPS):
            end(watch, dead, revival.first_s)
            end(watch, revival, watch.now_s)
        elif shows_fault and watch.now_s - dead.first_s >= PANNED_S:
            turn_severe(watch, dead)
    if dead.raised:
        return

    end_after(watch, dead, DEAD_FORGET_S)
    if shows_fault:
        if dead.score == 0:  # music is panned hard within a track, but does not open that way
            dead.minor, dead.variant = watch.now_s - watch.stereo_s[dead.tap] < PANNED_S, side
        note(watch, dead, hop.frames / watch.rate)
        if hums:
            since_s = max(sides[side - LEFT].since_s, watch.now_s - DEAD_FORGET_S)
            dead.first_s = min(dead.first_s, since_s)
            # A fast roll can hold one side as steady as hum, but about as loud as the other.
            dead.minor &= sides[RIGHT - side].level < OVER_HUM * sides[side - LEFT].level
        elif watch.now_s - dead.first_s < SUDDEN_S:
            # A cable fails in mid-sound, while music that is panned hard dies away.
            dead.minor &= sides[side - LEFT].recent < SUDDEN * max(weak, watch.threshold / 1000)
        if watch.now_s - dead.first_s >= watch.dead_hold_s - EPSILON_S:
            raise_at(watch, dead, DEAD_SHARE * watch.dead_hold_s)


@step
def _hums(watch: Any, side: Any) -> Any:
    """Or hisses, too loudly to pass for dead by its level alone."""
    return side.level > watch.threshold / 2 and is_steady(watch, side)


@step
def _plays(watch: Any, side: Any) -> Any:
    """It has moved since the other side became steady."""
    return side.recent > watch.threshold and watch.now_s - side.jumped_s < 0.75 * STEADY_S


@step
def judge_loss(watch: Any, lost_s: float, heard_s: float, loss: Any) -> None:
    """The score is the time lost, less a credit for the audio that came in between."""
    if lost_s > 0:
        if loss.score == 0:
            loss.first_s = loss.last_s = watch.now_s - lost_s
        elif watch.hop_start_s - loss.last_s > EPSILON_S:
            loss.variant = CHOPPY
        loss.last_s = min(max(loss.last_s, watch.hop_start_s) + lost_s, watch.now_s)
        loss.score += lost_s
    if loss.score == 0:
        return
    if loss.raised:
        end_after(watch, loss, CHOPPY_BACK_S if loss.variant == CHOPPY else BACK_S)
        return
    raise_at(watch, loss, LOST_S)
    # The audio before a gap, in the hop where it starts, earns nothing.
    if not loss.raised and loss.first_s <= watch.hop_start_s:
        loss.score -= HEARD_CREDIT * heard_s
        if loss.score <= 0:
            end(watch, loss, watch.now_s)


# The pass over a block's hops.


@kernel
def judge(state: Any, hops: Any, row: int, first_hop: int, end_frame: int) -> tuple[int, int]:
    """Judge from `row` on, to a second's end at most. Returns the next row and the edge count."""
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
            hop, episodes, sides = hops[row, tap], watch.episodes[tap], watch.sides[tap]
            follow_sides(watch, hop, sides)
            watch.heard_signal |= hop.peak > 0
            if came:
                judge_loss(watch, hop.garbled / rate, hop.frames / rate, episodes[GARBLED])
            if tap == 0 and watch.not_music:
                end(watch, episodes[CLIPPING], episodes[CLIPPING].last_s)
                end(watch, episodes[FLAT_TOPS], episodes[FLAT_TOPS].last_s)
                continue
            watch.second_overloads[tap] += hop.overloads
            judge_peaks(watch, hop, episodes[CLIPPING], episodes[FLAT_TOPS])
            if watch.stereo[tap]:
                judge_balance(watch, hop, sides, episodes[DEAD_CHANNEL], episodes[REVIVAL])
        lost = master[GAP].raised or master[GARBLED].raised
        judge_silence(watch, hops[row, 0], master[SILENCE], lost)
        slot = watch.hop % HOPS_PER_S
        watch.second_frames += hops[row, 0].frames
        watch.second_powers[0, slot] = hops[row, 0].low_power
        watch.second_powers[1, slot] = hops[row, 0].power
        row += 1
        if slot == HOPS_PER_S - 1:
            break
    return row, watch.edge_count
