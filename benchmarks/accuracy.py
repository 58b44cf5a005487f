"""How close the mix metrics come to the truth from deck audio alone.

    python -m benchmarks.accuracy MUSIC [--only FILE ...] [--parts PART ...] [--mixxx FLAC]

Every figure is read from the result of a replay. benchmarks/README.md explains the rows.
"""

import argparse
import json
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
import soundfile
from rich import box
from rich.console import Console
from rich.table import Table

from benchmarks import listeners, moves, sets, truth
from benchmarks.sets import RATE, Blend, Track
from monitor.decks.estimated.tempo import in_octave_of
from monitor.decks.keys import parse_key
from monitor.model.config import Config
from monitor.model.config_file import with_tracks
from monitor.model.mix import Transition
from monitor.report.result import Result
from monitor.runtime.replay import replay_files

Line = tuple[str, ...]
PARTS = ("blends", "aubio", "moves", "ramps", "keys")
EDGE_S = 1.5
BLENDS_PER_MOVE = 5
"""Each move is tried on one in this many of the blends."""
MIN_RAMPS = 12
SHIFTS = (-2, -1, 1, 2)


class Booth:
    """Replays sets of stereo decks and their master."""

    def __init__(self, folder: Path, pool: Sequence[Path] = ()) -> None:
        self.folder, self.pool = folder, pool

    def mix(self, master: np.ndarray, decks: list[np.ndarray], fader: str = "post") -> Result:
        path = self.folder / "set.wav"
        soundfile.write(path, np.hstack([master, *decks]), RATE, "FLOAT")
        return self.replay(path, fader, len(decks))

    def both_ways(self, pre: list[np.ndarray], post: list[np.ndarray]) -> tuple[Result, Result]:
        """With the decks tapped after their faders, and before them."""
        return self.mix(sum(post), post), self.mix(sum(post), pre, "pre")

    def replay(self, path: Path, fader: str = "post", decks: int = 2) -> Result:
        taps = {"master": {"channels": [1, 2]}} | {
            f"deck{n}": {"channels": [2 * n + 1, 2 * n + 2], "fader": fader}
            for n in range(1, decks + 1)
        }
        settings = {"taps": taps, "storage": {"dir": str(self.folder / "runs")}}
        return replay_files(path, with_tracks(msgspec.convert(settings, Config), self.pool))


class Heard(NamedTuple):
    """What one listener made of one blend."""

    blend: Blend
    beat_error_ms: float | None
    bpms: list[float | None]
    found: Transition | None = None
    invented: int = 0
    tempo_changes: int = 0


def read_result(blend: Blend, result: Result) -> Heard:
    real = (
        each
        for each in result.transitions
        if (each.outgoing, each.incoming) == ("deck1", "deck2")
        and each.start_s < blend.end_s
        and (each.end_s or 0) > blend.start_s
    )
    found = next(real, None)
    invented = len(result.transitions) - (found is not None)
    if found is None:
        return Heard(blend, None, [None, None], invented=invented)
    bpms = [found.bpm_from, found.bpm_to]
    return Heard(blend, found.beat_error_ms, bpms, found, invented, tempo_changes(result))


def tempo_changes(result: Result) -> int:
    return (result.metrics["tempo_change"].value or {}).get("count", 0)


def share(outcomes: Iterable[object]) -> str:
    counted = [bool(outcome) for outcome in outcomes]
    return f"{sum(counted)} of {len(counted)} ({np.mean(counted):.0%})" if counted else "none"


def beat_scores(heard: list[Heard]) -> dict[str, str]:
    misses = np.array([each.beat_error_ms for each in heard], float)  # NaN where there is none
    misses = np.abs(misses - [abs(each.blend.offset_ms) for each in heard])
    return {
        "Beat error: median miss": f"{np.nanmedian(misses):.1f} ms",
        "Beat error: within 10 ms": share(misses <= 10),
        "Beat error: reported, over 25 ms wrong": share(misses > 25),
        "Beat error: not reported": share(np.isnan(misses)),
        "Tempo: within 0.1 BPM": share(
            bpm and abs(in_octave_of(bpm, each.blend.bpm) - each.blend.bpm) <= 0.1
            for each in heard
            for bpm in each.bpms
        ),
    }


def edges_near(found: Transition, true: Blend | truth.Transition) -> bool:
    return max(abs(found.start_s - true.start_s), abs(found.end_s - true.end_s)) <= EDGE_S


def follows_rule(result: Result, true: list[truth.Transition]) -> bool:
    """The same transitions as the stated rule gives, with their edges, and no others."""
    return len(result.transitions) == len(true) and all(
        (found.outgoing, found.incoming) == (each.outgoing, each.incoming)
        and edges_near(found, each)
        for found, each in zip(result.transitions, true, strict=True)
    )


def blend_scores(heard: list[Heard], ruled: list[bool], basses: list[float]) -> dict[str, str]:
    """`basses` is the share of each blend in which both tracks have bass."""
    swaps, plain = [], []
    for each, both in zip(heard, basses, strict=True):
        seconds = each.found.bass_overlap_s if each.found else None
        if each.blend.bass_swap:
            swaps.append(seconds is not None and seconds < 1.5)
        else:
            plain.append((both, (seconds or 0) > (each.blend.end_s - each.blend.start_s) / 2))
    return {
        "Transitions: found": share(each.found for each in heard),
        "Transitions: invented": str(sum(each.invented for each in heard)),
        "Both edges within 1.5 s of the stated rule": share(ruled),
        "Both edges within 1.5 s of the fader's move": share(
            each.found and edges_near(each.found, each.blend) for each in heard
        ),
        **beat_scores(heard),
        "Tempo changes invented": str(sum(each.tempo_changes for each in heard)),
        "Bass swap: overlap under 1.5 s": share(swaps),
        "No swap: overlap most of the blend": share(most for _, most in plain),
        "  where both have bass for 3/4 of it": share(most for both, most in plain if both >= 0.75),
        "Both have bass for under 1/4: overlap under half": share(
            not most for both, most in plain if both < 0.25
        ),
    }


def blend_lines(booth: Booth, blends: list[Blend], with_aubio: bool = True) -> Iterator[Line]:
    heard, ruled, basses, aubio = ([], []), ([], []), [], []
    for blend in blends:
        pre, post = sets.mix_blend(blend)
        true = truth.transitions(post)
        basses.append(truth.both_basses(pre, blend.start_s, blend.end_s))
        for column, result in enumerate(booth.both_ways(pre, post)):
            heard[column].append(read_result(blend, result))
            ruled[column].append(follows_rule(result, true))
        if with_aubio:
            theirs = listeners.aubio(post, blend.start_s, blend.end_s, booth.folder)
            aubio.append(Heard(blend, *theirs))
    columns = [blend_scores(*column, basses) for column in zip(heard, ruled, strict=True)]
    columns.append(beat_scores(aubio) if aubio else {})
    return ((name, *(column.get(name, "") for column in columns)) for name in columns[0])


def move_lines(booth: Booth, blends: list[Blend]) -> Iterator[Line]:
    count = max(1, len(blends) // BLENDS_PER_MOVE)
    turns = cycle(blends)
    for name, move in moves.MOVES.items():
        right = []
        for blend in islice(turns, count):
            pre, post = moves.mix_move(move, blend)
            true = truth.transitions(post)
            right.append([_as_moved(move, each, true) for each in booth.both_ways(pre, post)])
        yield f"{name}: follows the rule", *map(share, zip(*right, strict=True))


def _as_moved(move: moves.Move, result: Result, true: list[truth.Transition]) -> bool:
    """Beyond the rule's transitions, a cut must last 0 and an abandoned blend be counted."""
    if not true:
        excluded = result.metrics["transition_duration"].exclusions["abandoned"]
        return follows_rule(result, true) and excluded == 1
    lasts = any(each.duration_frames for each in result.transitions)
    return follows_rule(result, true) and lasts != move.is_cut


def ramp_lines(booth: Booth, tracks: list[Track], seed: int) -> Iterator[Line]:
    random = np.random.default_rng(seed)
    for name, lengths_s in (("A step", (0.01,)), ("A ramp of 4 to 16 s", (4, 8, 16))):
        found = []
        for track in islice(cycle(tracks), max(MIN_RAMPS, len(tracks))):
            length_s = random.choice(lengths_s)
            bpms = random.choice([-1, 1]) * random.uniform(2, 6)
            steady = sets.play(track, 1, 30 + length_s, random)
            deck = sets.bend(steady, 15, 15 + length_s, 1 + bpms / track.bpm)
            value = booth.mix(deck, [deck, 0 * deck]).metrics["tempo_change"].value or {}
            found.append(value.get("count") == 1 and abs(value["max_change_bpm"] - abs(bpms)) < 0.3)
        yield f"{name}: one change, within 0.3 BPM", share(found)


def key_lines(
    booth: Booth, tracks: list[Track], seed: int, essentia: Path | None
) -> Iterator[Line]:
    """Each track at its own pitch and at four others, always the same passage."""
    ours, theirs = [], []
    for track in tracks:
        passages = [
            sets.play(track, 2 ** (n / 12), 40 / 2 ** (n / 12), np.random.default_rng(seed))
            for n in (0, *SHIFTS)
        ]
        ours.append([_key_of(booth, passage) for passage in passages])
        theirs.append(listeners.essentia(essentia, passages, booth.folder) if essentia else [])

    def followed(estimates: list[list]) -> str:
        return share(
            keys[0].transposed(n) == key
            for keys in estimates
            for n, key in zip(SHIFTS, keys[1:], strict=False)
            if keys[0] and key
        )

    yield "Key: confident", share(key for keys in ours for key in keys)
    yield "Key: follows a pitch shift", followed(ours), "", followed(theirs) if essentia else ""
    if essentia:
        both = [
            (a, b) for x, y in zip(ours, theirs, strict=True) for a, b in zip(x, y, strict=True)
        ]
        yield "Key: the same as Essentia's", share(a == b for a, b in both if a)
        yield "Key: or one that mixes with it", share(a.compatible(b) for a, b in both if a)


def _key_of(booth: Booth, passage: np.ndarray):
    """Keys are reported for transitions, so the passage ends in a cut to the other deck."""
    tail = passage[: 8 * RATE]
    decks = [np.vstack([passage, 0 * tail]), np.vstack([0 * passage, tail])]
    keys = [each.key_from for each in booth.mix(sum(decks), decks).transitions]
    return parse_key(keys[-1]) if keys and keys[-1] else None


def recording_lines(booth: Booth, path: Path) -> Iterator[Line]:
    truths = json.loads(path.with_suffix(".truth.json").read_text())["transitions"]
    for true, found in zip(truths, booth.replay(path).transitions, strict=True):
        yield (
            f"{found.start_s:.1f} to {found.end_s:.1f} "
            f"({true['start_s']:.1f} to {true['end_s']:.1f})",
            f"{found.beat_error_ms} ({true['beat_error_ms']})",
            f"{found.bpm_from}, {found.bpm_to} ({true['bpm']})",
            f"{found.bass_overlap_s} ({'swap' if true['bass_swap'] else 'no swap'})",
        )


def show(headings: Line, lines: Iterable[Line]) -> None:
    table = Table(*headings, box=box.MARKDOWN)
    for line in lines:
        table.add_row(*line)
    Console(width=160).print(table)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("music", type=Path, help="a folder of tracks with a tracks.csv")
    parser.add_argument("--only", nargs="+", default=[""], help="parts of the file names to use")
    parser.add_argument("--parts", nargs="*", choices=PARTS, default=PARTS, help="what to run")
    parser.add_argument("--blends", type=int, default=60)
    parser.add_argument("--tracks", action="store_true", help="give the music as the pool")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--mixxx", type=Path, help="a recording, with its .truth.json beside it")
    parser.add_argument("--essentia", type=Path, help="a Python that can import essentia")
    options = parser.parse_args()
    tracks = [
        t for t in sets.read_tracks(options.music) if any(x in t.path.name for x in options.only)
    ]
    with tempfile.TemporaryDirectory() as folder:
        booth = Booth(Path(folder), [options.music] if options.tracks else [])
        blends, parts = sets.plan_blends(tracks, options.blends, options.seed), options.parts
        lines: list[Line] = []
        if "blends" in parts or "aubio" in parts:
            lines += blend_lines(booth, blends, "aubio" in parts)
        if "moves" in parts:
            lines += move_lines(booth, blends)
        if "ramps" in parts:
            lines += ramp_lines(booth, tracks, options.seed)
        if "keys" in parts:
            lines += key_lines(booth, tracks, options.seed, options.essentia)
        if lines:
            show((f"{len(tracks)} tracks", "Post-fader", "Pre-fader", "aubio, Essentia"), lines)
        if options.mixxx:
            headings = "Transition, s (truth)", "Beat error, ms", "BPM", "Bass overlap, s"
            show(headings, recording_lines(booth, options.mixxx))


if __name__ == "__main__":
    main()
