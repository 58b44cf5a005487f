"""Bass overlap and energy continuity of one transition."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from monitor.decks.evidence import Answer, BandLevels
from monitor.decks.track import USUAL_BPM, Series
from monitor.model.config import MixConfig
from monitor.model.levels import from_lufs, to_lufs
from monitor.model.metric import Evidence
from monitor.model.mix import MissingReason
from monitor.model.taps import READINGS_PER_S, Tap
from monitor.transitions.finished import FinishedTransition, Measurement

# Bass overlap of one transition. Every level is relative, so quiet music counts as loud does.

MAX_UNHEARD = 0.1
"""The share of a transition that may lie in gaps in capture."""
FULL_PERCENTILE = 75
"""A deck's bass is at its full level in the top quarter of the time around a transition."""
CONTEXT_S = 8.0
CONTEXT = round(CONTEXT_S * READINGS_PER_S)
REST = 2 * READINGS_PER_S
"""A bass line plays on through a rest of this many readings, which is about a bar."""
NO_REST_DB = 18.0
"""A bass this far under its track's own has been killed, and is not resting."""
SUDDEN, SWAP = 15, 6
"""In readings: how soon a step in the bass must show, and how long a swap takes."""
MAIN_STEP = 0.25
"""A step under this share of a nearby one, in dB, is the music's and not the EQ's."""
KILL_DB = 12.0
"""A bass this far down is as good as killed."""
FADED_DB = 30.0
"""A deck this far under its loudest shows nothing of its EQ."""


class _Deck(NamedTuple):
    power: Series
    low: Series
    own: BandLevels | None
    """The track's, before fader and EQ, if it is known."""


def bass_overlap(transition: FinishedTransition, bpm: float | None) -> Measurement:
    if not transition.has_levels:
        return Measurement(MissingReason.NO_DECK_AUDIO)
    if transition.is_cut:
        return Measurement(transition.level_evidence, {"bass_overlap_s": 0.0})
    # A beat at half tempo would smear a swap, and one at double tempo miss the gaps.
    beat_s = min(max(60 / (bpm or USUAL_BPM), 0.4), 0.7)
    beat = math.ceil(beat_s * READINGS_PER_S)
    outgoing, incoming = (_smoothed(transition, each.deck, beat) for each in transition.passages)
    if outgoing is None or incoming is None:
        return Measurement(MissingReason.NOT_HEARD)
    mix = float(outgoing.power.mean() + incoming.power.mean())
    both = _plays(outgoing, mix, transition.rules) & _plays(incoming, mix, transition.rules)
    if (swap := _swap(outgoing, incoming, transition.rules)) is not None:
        both[: swap - SWAP // 2] = both[swap + SWAP // 2 :] = False
    readings = int(both[CONTEXT:-CONTEXT].sum())
    seconds = min(readings / READINGS_PER_S, round(transition.end_s - transition.start_s, 3))
    return Measurement(transition.level_evidence, {"bass_overlap_s": seconds})


def _smoothed(transition: FinishedTransition, deck: Tap, beat: int) -> _Deck | None:
    """Over a beat, through the transition and its context. None if capture failed, or if the deck
    was never audible, as when its tap is dead."""
    span_s = transition.start_s - CONTEXT_S, transition.end_s + CONTEXT_S
    power, low = _levels(transition, deck, *span_s)
    unheard = np.isnan(low[CONTEXT:-CONTEXT])
    audible = (power > from_lufs(transition.rules.audible_lufs)).any()
    if not audible or unheard.sum() > MAX_UNHEARD * len(unheard):
        return None

    def smooth(level: Series) -> Series:
        return np.convolve(np.nan_to_num(level), np.full(beat, 1 / beat), "same")

    own = transition.decks.own_levels(deck, *span_s)
    return _Deck(smooth(power), smooth(low), own and BandLevels(*map(smooth, own)))


def _plays(deck: _Deck, mix: float, rules: MixConfig) -> NDArray[np.bool_]:
    power, low, own = deck
    full = low >= np.percentile(low, FULL_PERCENTILE)
    if low[full].sum() < power[full].sum() * _ratio(rules.bass_faint_db):
        return np.zeros(len(low), bool)
    not_faded = low > np.median(low[full]) * _ratio(rules.bass_faded_db)
    not_cut = low * power[full].sum() > power * low[full].sum() * _ratio(rules.bass_cut_db)
    not_buried = low > mix * _ratio(rules.bass_buried_db)
    sounds = not_faded & not_cut & not_buried
    plays = ~_highest_near(~_highest_near(sounds, REST // 2), REST // 2)
    if own:
        plays &= sounds | (low * own.power >= power * own.low * _ratio(NO_REST_DB))
    return plays


def _swap(outgoing: _Deck, incoming: _Deck, rules: MixConfig) -> int | None:
    """The reading at which the basses were traded.

    A gentle filter lowers the bass no more than an arrangement does. But two arrangements seldom
    trade their basses at one moment. A track with hardly any bass cannot show its EQ at all, so
    beside one, the other deck's kill is enough.
    """
    falls_db, rises_db = _steps_db(outgoing, -1), _steps_db(incoming, 1)
    traded_db = np.minimum(falls_db, rises_db)
    if traded_db.max() > rules.bass_swap_db:
        return int(traded_db.argmax())
    fall, rise = int(falls_db.argmax()), int(rises_db.argmax())
    for at, step_db, deck, other, shared in (
        (fall, falls_db[fall], outgoing, incoming, slice(CONTEXT, fall)),
        (rise, rises_db[rise], incoming, outgoing, slice(rise, -CONTEXT)),
    ):
        if step_db > KILL_DB and other.low[shared].sum() < deck.low[shared].sum() * _ratio(KILL_DB):
            return at
    return None


def _steps_db(deck: _Deck, direction: int) -> Series:
    """How far the bass steps up, or down, at each reading of the transition; 0 in its context.

    A step is sudden and it lasts. It shows against the rest of the deck, unlike a fader's move,
    and by itself, unlike an instrument that joins in. If the track is known, it is not the track's.
    """
    up = deck.power > deck.power.max() * _ratio(FADED_DB)

    def against_rest(levels: _Deck | BandLevels, readings: int) -> Series:
        return _change_db(levels.low, up, readings) - _change_db(levels.power, up, readings)

    sudden = against_rest(deck, SUDDEN)
    changes = [_change_db(deck.low, up, SUDDEN), sudden, against_rest(deck, CONTEXT)]
    if deck.own:
        changes.append(sudden - against_rest(deck.own, SUDDEN))
    steps = np.pad(np.nan_to_num(np.min(direction * np.array(changes), axis=0)), CONTEXT)
    return np.where(steps >= MAIN_STEP * _highest_near(steps, CONTEXT), steps, 0)


def _change_db(level: Series, up: NDArray[np.bool_], readings: int) -> Series:
    """At each reading of the transition, the mean of those after against the mean of those before.
    NaN unless the deck is up for long enough on both sides."""
    totals, counts = (np.convolve(each, np.ones(readings)) for each in (level * up, up))
    usable = (counts > min(readings / 3, SUDDEN)) & (totals > 0)
    means_db = 10 * np.log10(np.where(usable, totals, np.nan) / np.maximum(counts, 1))
    before = np.arange(CONTEXT, len(level) - CONTEXT) - 1
    return np.asarray(means_db[before + readings] - means_db[before])


def _highest_near(values: NDArray[Any], reach: int) -> NDArray[Any]:
    shifted = sliding_window_view(np.pad(values, reach), len(values))  # a few long rows are quick
    return np.asarray(shifted.max(axis=0))


def _ratio(db_down: float) -> float:
    return math.pow(10, -db_down / 10)


# Energy continuity of one transition.

MIN_HEARD = 0.5
"""The share of a window that must have been captured."""
SILENT_LUFS = -70.0
DIP_READINGS = 10


def energy_continuity(transition: FinishedTransition) -> Measurement:
    window_s, left_s = transition.rules.energy_window_s, transition.left_s
    before = _lufs(_levels(transition, Tap.MASTER, left_s - window_s, left_s).power)
    after = _lufs(
        _levels(transition, Tap.MASTER, transition.end_s, transition.end_s + window_s).power
    )
    if before is None or after is None:
        return Measurement(MissingReason.NOT_HEARD)
    if min(before, after) <= SILENT_LUFS:
        return Measurement(MissingReason.SILENT_WINDOW)
    margin_s = DIP_READINGS / READINGS_PER_S / 2
    between = _levels(transition, Tap.MASTER, left_s - margin_s, transition.end_s + margin_s).power
    seconds = sliding_window_view(between, min(DIP_READINGS, len(between))).mean(axis=1)
    lowest = to_lufs(float(np.fmin.reduce(seconds)))
    dip = None if lowest is None else max(0.0, min(before, after) - max(lowest, SILENT_LUFS))
    return Measurement(
        Evidence.MEASURED,
        {
            "loudness_before_lufs": round(before, 2),
            "loudness_after_lufs": round(after, 2),
            "loudness_change_lu": round(after - before, 2) + 0.0,  # never -0.0
            "loudness_dip_lu": dip and round(dip, 2),
        },
    )


def _lufs(power: Series) -> float | None:
    heard = power[~np.isnan(power)]
    enough = len(heard) and len(heard) >= MIN_HEARD * len(power)
    return to_lufs(float(heard.mean())) if enough else None


def _levels(transition: FinishedTransition, tap: Tap, start_s: float, end_s: float) -> BandLevels:
    found = transition.decks.levels(tap, start_s, end_s)
    assert isinstance(found, Answer)
    return found.value
