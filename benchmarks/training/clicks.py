"""Click tracks and bare drum patterns, which people test a booth with and no song sounds like."""

import numpy as np

from benchmarks.corpus import Song
from benchmarks.sets import RATE

BEATS = 72


def hit(random: np.random.Generator, beat: int, kind: str) -> np.ndarray:
    """One beat's worth of a sound that dies away or is cut off."""
    time = np.arange(beat) / RATE
    noise = random.standard_normal(beat)
    sweep = random.uniform(0, 4) * (1 - np.exp(-40 * time)) * (random.random() < 0.6)
    sound = {
        "thump": np.sin(2 * np.pi * (random.uniform(45, 110) * time + sweep)),
        "beep": np.sin(2 * np.pi * 2 ** random.uniform(7, 12) * time),
        "burst": noise / 2,
        "hat": np.diff(noise, prepend=0) / 3,
    }[kind]
    length_s = 2 ** random.uniform(*((-5, -2.5) if kind == "thump" else (-9, -2.5)))
    return sound * (np.exp(-time / length_s) if random.random() < 0.6 else time < 1.4 * length_s)


def click_track(random: np.random.Generator) -> Song:
    beat = round(60 / random.uniform(92, 184) * RATE)
    kind = random.choice(["thump", "thump", "beep", "burst"])
    pulse = hit(random, beat, "hat" if random.random() < 0.05 else kind)
    bar = np.tile(pulse, (4, 1))
    if random.random() < 0.3:
        bar[0] = hit(random, beat, kind) * random.uniform(1, 2)
    if random.random() < 0.3:
        bar[1::2] += hit(random, beat, "burst") * random.uniform(0.2, 1)
    if random.random() < 0.6:
        swung = random.uniform(0.53, 0.75)
        places = [[0.5], [swung], [swung], [0, swung], [0, 0.25, 0.5, 0.75], [1 / 3, 2 / 3]]
        between = hit(random, beat, "hat") * random.uniform(0.05, 1.5 if kind == "thump" else 0.4)
        for place in places[random.integers(len(places))]:
            bar += np.roll(between, round(place * beat))
    audio = np.tile(np.float32(bar.ravel()), BEATS // 4)
    for _ in range(random.choice([0, 0, 1, 3])):
        step = 2 * np.pi * 2 ** random.uniform(5.5, 10) / RATE
        audio += random.uniform(0, 0.4) * np.sin(step * np.arange(len(audio)))
    if random.random() < 0.3:
        audio += random.uniform(0, 0.08) * random.standard_normal(len(audio), np.float32)
    return audio[:, None], 60 * RATE / beat
