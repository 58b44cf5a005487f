"""How each side of a tap moves: music keeps changing its level, while hum and hiss hold theirs."""

from typing import Any

from monitor.meter.hops import HOPS_PER_READING, HOPS_PER_S
from monitor.meter.jit import step

RECENT_SHARE = 0.3  # of each hop in the recent power, which so outlives a cut but follows a decay
STEADY = 10 ** (0.4 / 10)
JUMP = 10 ** (1 / 10)
STEADY_S = 1.0


@step
def follow_sides(watch: Any, hop: Any, sides: Any) -> None:
    """Levels are taken over 100 ms, which is a whole number of waves of either mains."""
    for index in range(2):
        side, power = sides[index], hop.right if index else hop.left
        side.recent += RECENT_SHARE * (power + 1e-20 - side.recent)  # never a slow denormal
        side.total += power
        if (watch.hop + 1) % HOPS_PER_READING == 0:
            level, side.total = side.total / HOPS_PER_READING, 0.0
            if differ(level, side.level, JUMP):
                side.jumped_s = watch.now_s
            if differ(level, side.level, STEADY):
                side.level, side.since_s = level, watch.now_s - HOPS_PER_READING / HOPS_PER_S


@step
def differ(one: float, other: float, ratio: float) -> bool:
    return one > ratio * other or other > ratio * one


@step
def is_steady(watch: Any, side: Any) -> Any:
    return watch.now_s - side.since_s >= STEADY_S
