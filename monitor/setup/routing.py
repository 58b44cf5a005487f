"""Whether the taps are what the config says: which is the master, and where the faders are."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from monitor.decks.aligner import MAX_LAG_S, MAX_LEAD_S
from monitor.model.config import Taps
from monitor.model.taps import Block, Layout, Tap
from monitor.setup.findings import CheckStatus, Finding, Topic
from monitor.setup.likeness import Flags, Likeness, Series

MASTER = Tap.MASTER
MIN_S = 2.0
ENOUGH = 3
"""Windows that must agree before anything is concluded."""
PLAYING_DBFS, STEADY_PLAYING_DBFS = -45.0, -30.0
STEADY_DB = 1.0
MUTED_DB = 50.0
BURIED_DB = 6.0
FADED_DB = 9.0
"""A steady difference under this may be the two inputs' gains."""
MOVED_DB = 6.0
FADE_TOP_DB, FADE_BOTTOM_DB = 10.0, 40.0

TO_TELL_SWAP = "Play different tracks on two tapped decks, both faders up, and check again."
TO_TELL_FADER = (
    "Play two decks, and check with --seconds 15 while you slowly pull this one's fader right "
    "down. Leave the master volume alone."
)


def judge_routing(audio: Block, layout: Layout, taps: Taps) -> list[Finding]:
    if taps.master is None or not taps.decks:
        return []
    if len(audio) < MIN_S * layout.rate:
        text = f"Under {MIN_S:g} s of audio is too little to compare the decks with the master."
        return [Finding(CheckStatus.CANNOT_TELL, Topic.SWAP, None, text, "Give more --seconds.")]
    likeness = Likeness(audio, layout)
    swap = _judge_swap(likeness, taps)
    if swap.status is CheckStatus.FAULT:
        return [swap]
    if len(taps.decks) > 1 and _only_master_plays(likeness, taps):
        text = "The master played while every deck's tap was silent."
        advice = "Unless that was an untapped source, check the decks' `channels` and routing."
        return [Finding(CheckStatus.WARNING, Topic.LEVEL, None, text, advice)]
    faders = [_judge_fader(likeness, deck, taps) for deck in taps.decks]
    return [swap, *faders, *_judge_latency(likeness, taps)]


def _enough(windows: Flags) -> bool:
    return int(windows.sum()) >= ENOUGH


def _playing(level_db: Series) -> Flags:
    """An idle input's hum or hiss is in no master, and must not pass for a cued track."""
    steady = np.ptp(level_db) < STEADY_DB
    return level_db > (STEADY_PLAYING_DBFS if steady else PLAYING_DBFS)


def _only_master_plays(likeness: Likeness, taps: Taps) -> bool:
    silent = not any(likeness.sounding[deck].any() for deck in taps.decks)
    return silent and _enough(_playing(likeness.level_db[MASTER]))


def _judge_swap(likeness: Likeness, taps: Taps) -> Finding:
    """The master is the one tap that shares music with two others that share none."""
    pairs = list(combinations(taps.decks, 2))
    for pair in pairs:
        alike = likeness.shared(*pair)
        if any(_enough(alike & likeness.apart(MASTER, deck)) for deck in pair):
            return _swapped(likeness, pair)
    heard = [deck for deck in taps.decks if _enough(likeness.shared(MASTER, deck))]
    for one, other in combinations(heard, 2):
        if not _enough(likeness.shared(one, other)):
            text = f"The master carries both {one} and {other}, so it is not swapped with a deck."
            return Finding(CheckStatus.OK, Topic.SWAP, MASTER, text)
    why = "no deck was heard in it"
    if heard:
        why = f"only {heard[0]} was heard in it" if len(heard) == 1 else "the decks sound alike"
    text = f"Whether the master is swapped with a deck: {why}."
    advice = TO_TELL_SWAP if pairs else "Play only an untapped deck: its tap should stay silent."
    return Finding(CheckStatus.CANNOT_TELL, Topic.SWAP, MASTER, text, advice)


def _swapped(likeness: Likeness, pair: tuple[Tap, Tap]) -> Finding:
    mixes = [deck for deck in pair if _enough(likeness.shared(MASTER, deck))]
    if len(mixes) == 1:
        mix, other = pair if mixes[0] is pair[0] else pair[::-1]
        text = f"{mix} and the master are swapped: {mix} carries {other}, and the master does not."
        advice = f"Exchange the `channels` of [taps.master] and [taps.{mix}]."
        return Finding(CheckStatus.FAULT, Topic.SWAP, mix, text, advice)
    text = (
        f"{pair[0]} and {pair[1]} carry the same music, and the master does not: one of them "
        "is probably swapped with the master."
    )
    return Finding(CheckStatus.FAULT, Topic.SWAP, None, text, TO_TELL_SWAP)


def _judge_fader(likeness: Likeness, deck: Tap, taps: Taps) -> Finding:
    def finding(status: CheckStatus, text: str, advice: str | None = None) -> Finding:
        return Finding(status, Topic.FADER, deck, text, advice)

    said_pre = deck in taps.pre_fader
    in_master = _enough(likeness.shared(MASTER, deck))
    if sign := _sign_of_pre(likeness, deck, taps):
        if said_pre:
            return finding(
                CheckStatus.OK, f"{deck} is before its fader, as the config says: {sign}."
            )
        advice = f'Set fader = "pre" in [taps.{deck}], or tap it after the fader and crossfader.'
        if not any(_enough(likeness.shared(MASTER, other)) for other in taps.decks):
            advice += " If its fader was up, check the master's volume, and which tap is which."
        text = f'{deck} seems wired before its fader, though the config says "post": {sign}.'
        return finding(CheckStatus.FAULT, text, advice)
    if in_master and _fades(likeness.level_db[deck]):
        if not said_pre:
            return finding(
                CheckStatus.OK, f"{deck} faded on its tap as in the master, so it is post."
            )
        text = (
            f'{deck} seems wired after its fader, though the config says "pre": it faded on its '
            "tap just as in the master."
        )
        advice = f'Unless the track itself faded just then, set fader = "post" in [taps.{deck}].'
        return finding(CheckStatus.WARNING, text, advice)
    why = "its fader was not heard to act" if in_master else "it was not heard in the master"
    text = f"Whether {deck} is before or after its fader: {why}."
    return finding(CheckStatus.CANNOT_TELL, text, TO_TELL_FADER)


def _sign_of_pre(likeness: Likeness, deck: Tap, taps: Taps) -> str | None:
    """After the faders, every deck reaches the master, and all by the same gain."""
    level, master = likeness.level_db[deck], likeness.level_db[MASTER]
    playing = _playing(level)
    if _enough(playing & (master < level - MUTED_DB)):
        return "it played while the master was silent"
    for other in taps.decks:
        if other is deck:
            continue
        gains = likeness.gain_db(deck, other)
        gains = np.sort(gains[playing & ~np.isnan(gains)])
        if len(gains) < ENOUGH:
            continue
        lowest, highest = gains[ENOUGH - 1], gains[-ENOUGH]
        if lowest < -MUTED_DB / 2:
            return f"it played on its tap while the master carried {other} without it"
        if lowest < -FADED_DB or (lowest < -MOVED_DB and highest - lowest > MOVED_DB):
            return f"it reached the master {-lowest:.0f} dB lower than {other} did"
    unrelated = all(likeness.apart(MASTER, other).all() for other in taps.decks)
    if unrelated and not likeness.traced and _enough(playing & (level > master - BURIED_DB)):
        return "it played, and nothing of it was in the master"
    return None


def _fades(level_db: Series) -> bool:
    """Between full level and nothing by degrees, in or out, unlike a deck that starts or stops."""
    for levels in (level_db, level_db[::-1]):
        under = levels.max() - levels
        tail = under[np.flatnonzero(under < FADE_TOP_DB)[-1] + 1 :]
        slope = tail < FADE_BOTTOM_DB
        gone = len(tail) - int(slope.sum())
        if slope[:2].all() and gone >= 2 and not slope[-gone:].any():
            return True
    return False


def _judge_latency(likeness: Likeness, taps: Taps) -> Iterator[Finding]:
    heard = [deck for deck in taps.pre_fader if _enough(likeness.shared(MASTER, deck))]
    for deck in heard:
        lag_s = likeness.lag_s[deck]
        # The playing track, cued again on another deck, looks like a late copy of the master.
        copy = any(_enough(likeness.shared(deck, other)) for other in heard if other is not deck)
        if not copy and not -MAX_LEAD_S <= lag_s <= MAX_LAG_S:
            text = (
                f"The master is {abs(lag_s) * 1000:.0f} ms {'behind' if lag_s > 0 else 'ahead of'} "
                f"{deck}, too far for setwatch to follow that deck's fader."
            )
            advice = (
                f"Tap the master at most {MAX_LAG_S * 1000:.0f} ms behind the decks and "
                f"{MAX_LEAD_S * 1000:.0f} ms ahead, or tap the decks after their faders."
            )
            yield Finding(CheckStatus.WARNING, Topic.LATENCY, deck, text, advice)
