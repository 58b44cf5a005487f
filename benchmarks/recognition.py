"""Score `replay --tracks` on limited, lossy masters whose truth is known, and print the table.

    python -m benchmarks.recognition FOLDER --music MUSIC [--others MORE]... [--audfprint COMMAND]

Sets are mixed into FOLDER from MUSIC, which has a tracks.csv, and kept for the next run. The pool
is MUSIC, filled up from the others. Each set is scored twice: with setwatch's own analysis of the
tracks, and with their true grids, bars and phrases, and a key, in JSON files.
"""

import argparse
import json
import re
import resource
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np

from benchmarks import masters
from benchmarks.masters import Change, Play, Song, Truth
from monitor.decks.keys import Key

SETWATCH = [sys.executable, "-m", "monitor"]
PHRASE_BEATS = 32
KEY = Key(9, minor=True)
"""No track has a trusted key, so each is said to be in this one."""
EXCERPT_S = 12
SMALLEST_BYTES = 300_000  # a game's smaller files are its sound effects

Scores = defaultdict[str, list]


def pool_of(music: Path, others: list[Path], size: int) -> list[Path]:
    """All of `music`, then the others' files, smallest first. Copies are left out, and so is a
    file that a track of `music` was cut from, since either name would be right."""

    def files(folder: Path) -> list[Path]:
        found = (p for p in folder.resolve().rglob("*") if p.suffix in (".flac", ".ogg", ".mp3"))
        sizes = sorted((path.stat().st_size, path) for path in found if path.is_file())
        return [path for size, path in sizes if size >= SMALLEST_BYTES]

    def letters(path: Path) -> str:
        return re.sub(r"[\W_]", "", path.stem)

    pool = files(music)
    names = [letters(path) for path in pool]
    by_size = {path.stat().st_size: path for folder in others for path in files(folder)}
    pool += [p for p in by_size.values() if not any(name.endswith(letters(p)) for name in names)]
    return pool[:size]


def with_grids(songs: list[Song], folder: Path) -> dict[Path, Path]:
    """A link to each song, with a JSON file beside it."""
    folder.mkdir(exist_ok=True)
    links = {}
    for song in songs:
        link = links[Path(song.path)] = folder / Path(song.path).name
        if not link.is_symlink():
            link.symlink_to(song.path)
        beats = range(0, round(song.length_s * song.bpm / 60) + PHRASE_BEATS, PHRASE_BEATS)
        given = {"bpm": song.bpm, "first_beat_s": song.beat_s, "first_downbeat": 0}
        given |= {"phrases": [{"beat": beat} for beat in beats], "key": str(KEY)}
        link.with_suffix(".json").write_text(json.dumps(given))
    return links


def replay(parts: list[Path], pool: list[Path]) -> tuple[dict, float]:
    """The result, and the CPU time of the whole command."""
    with tempfile.TemporaryDirectory() as folder:
        playlist, config = Path(folder, "pool.m3u"), Path(folder, "config.toml")
        playlist.write_text("".join(f"{path}\n" for path in pool))
        config.write_text('[storage]\ndir = "runs"\n')
        command = [*SETWATCH, "replay", *parts, "--tracks", playlist, "-c", config, "--json"]
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        output = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return json.loads(output), sum(after[:2]) - sum(before[:2])


def name_of(path: str | None) -> str | None:
    return path and Path(path).name


def true_name(play: Play) -> str | None:
    return name_of(play.song.path) if play.in_pool else None


def score_plays(truth: Truth, result: dict, scores: Scores, where: str) -> None:
    entries = list(result["tracklist"])
    for play in truth.plays:
        found = [
            entry
            for entry in entries
            if name_of(entry["path"]) == true_name(play)
            and entry["start_s"] < play.end_s
            and entry["end_s"] > play.start_s
        ]
        note(scores, "named" if play.in_pool else "unknown", bool(found), where, play.start_s)
        if found and play.in_pool:
            entries.remove(entry := found[0])
            apart_s = entry["position_s"] - play.position(entry["start_s"])
            bar_s = 240 / play.song.bpm
            in_bar_s = (apart_s + bar_s / 2) % bar_s - bar_s / 2
            note(scores, "in bar", abs(in_bar_s) <= 0.005, where, play.start_s, apart_s)
            scores["playhead"].append(abs(apart_s) <= 0.005)
            score_ramp(play, entry, result, scores, where)
    for entry in (entry for entry in entries if entry["path"]):
        note(scores, "false names", False, where, entry["start_s"], entry["path"])


def score_ramp(play: Play, entry: dict, result: dict, scores: Scores, where: str) -> None:
    changes = [
        change
        for change in (result["metrics"]["tempo_change"]["value"] or {}).get("changes", ())
        if change["deck"] == entry["deck"] and play.start_s - 2 < change["end_s"] < play.end_s + 2
    ]
    sizes = [change["change_percent"] for change in changes]
    if play.ramp:
        right = len(sizes) == 1 and abs(sizes[0] - 100 * (play.last_rate / play.rate - 1)) < 0.3
        note(scores, "ramps", right, where, play.ramp[0], sizes)
    else:
        note(scores, "steady", not sizes, where, play.start_s, changes)


def pair_transitions(truth: Truth, result: dict) -> tuple[list, list[dict]]:
    """Each true transition with the one found for it, or None; and those that are left over."""
    left, pairs = list(result["transitions"]), []
    for change, outgoing, incoming in zip(
        truth.changes, truth.plays, truth.plays[1:], strict=False
    ):
        names = true_name(outgoing), true_name(incoming)
        found = [
            each
            for each in left
            if (name_of(each["path_from"]), name_of(each["path_to"])) == names
            and each["start_s"] < change.end_s + 5
            and each["end_s"] > change.start_s - 5
        ]
        left = [each for each in left if each not in found[:1]]
        if any(names):
            pairs.append((change, outgoing, incoming, found[0] if found else None))
    return pairs, left


def score_transitions(truth: Truth, result: dict, scores: Scores, where: str) -> None:
    pairs, invented = pair_transitions(truth, result)
    for each in invented:
        note(scores, "invented", False, where, each["start_s"])
    for change, outgoing, incoming, found in pairs:
        at = where, change.start_s
        if not (outgoing.in_pool and incoming.in_pool):
            counted = found and found["missing"].get("beat_error") == "unknown_track"
            note(scores, "counted", bool(counted), *at)
            continue
        note(scores, "found", bool(found), *at)
        if not found:
            continue
        for play, rate, end in (
            (outgoing, outgoing.last_rate, "from"),
            (incoming, incoming.rate, "to"),
        ):
            if shift := round(12 * np.log2(rate)):
                key = str(KEY if play.stretcher else KEY.transposed(shift))
                name = "key locked" if play.stretcher else "key shifted"
                note(scores, name, found[f"key_{end}"] == key, *at, found[f"key_{end}"], key)
        errors_s = found["start_s"] - change.start_s, found["end_s"] - change.end_s
        beat = outgoing.beat(change.start_s) % PHRASE_BEATS
        if found["phrase_error_beats"] is not None:
            miss = abs(found["phrase_error_beats"] - min(beat, PHRASE_BEATS - beat))
            scores["phrase"].append(miss)
            scores["phrase stated"].append(miss <= 2 * found["uncertainty"]["phrase_error"])
        if change.end_s == change.start_s:
            note(scores, "cuts", not found["duration_s"] and abs(errors_s[0]) < 0.2, *at, errors_s)
            continue
        note(scores, "edges", max(map(abs, errors_s)) <= 2, *at, errors_s)
        overlap_s, length_s = found["bass_overlap_s"], change.end_s - change.start_s
        right = overlap_s is not None and (
            overlap_s < 2 if change.bass_swap else overlap_s > length_s / 2
        )
        details = *at, overlap_s, length_s, change.both_basses
        note(scores, "swaps" if change.bass_swap else "no swaps", right, *details)
        if not change.bass_swap and change.both_basses >= 0.75:
            scores["two basses"].append(right)
        elif not change.bass_swap and change.both_basses < 0.25:
            note(scores, "one bass", overlap_s is not None and not right, *details)


def score_beats(truth: Truth, result: dict, scores: Scores, where: str, given: bool) -> None:
    """A value that is left out counts as a miss."""
    grids = "given" if given else "own"
    for change, outgoing, incoming, found in pair_transitions(truth, result)[0]:
        if not (found and is_beatmatched(change, outgoing, incoming)):
            continue
        at, error_ms = (where, change.start_s), found["beat_error_ms"]
        miss_ms = np.nan if error_ms is None else abs(error_ms - abs(change.offset_ms))
        note(scores, f"beat {grids}", miss_ms <= (5 if given else 10), *at, miss_ms)
        scores[f"beat {grids} wrong"].append(miss_ms > 25)
        if given or (outgoing.song.has_bars and incoming.song.has_bars):
            bars = found["bar_error_beats"]
            note(scores, f"bar {grids}", bars == change.bar_beats, *at, bars, change.bar_beats)


def is_beatmatched(change: Change, outgoing: Play, incoming: Play) -> bool:
    known = outgoing.in_pool and incoming.in_pool
    return known and change.offset_ms is not None and change.end_s > change.start_s


def note(scores: Scores, name: str, right: bool, where: str, t: float, *details: object) -> None:
    scores[name].append(bool(right))
    if not right:
        print(f"missed: {name}, {where} at {t:.0f} s", *details, file=sys.stderr)


def audfprint(command: str, sets: list[Path], scores: Scores) -> None:
    """It is given only the tracks that were played, and a passage in which each is alone."""
    truths = {master: masters.read_truth(master) for master in sets}
    paths = {play.song.path for truth in truths.values() for play in truth.plays}
    with tempfile.TemporaryDirectory() as folder:
        base = ["--dbase", Path(folder, "tracks.pklz")]
        subprocess.run([command, *base, "new", *sorted(paths)], check=True, capture_output=True)
        excerpts = {}
        for master, truth in truths.items():
            for play, into in zip(truth.plays, [None, *truth.changes], strict=True):
                if play.in_pool:
                    excerpt = Path(folder, f"{len(excerpts)}.wav")
                    span = ["-ss", str(into.end_s if into else 0), "-t", str(EXCERPT_S)]
                    subprocess.run(
                        ["ffmpeg", "-v", "error", *span, "-i", master, excerpt], check=True
                    )
                    excerpts[excerpt] = play
        matching = [command, *base, "--verbose", "match", *excerpts]
        done = subprocess.run(matching, check=True, capture_output=True, text=True)
    for excerpt, play in excerpts.items():
        line = re.search(rf"Matched +{re.escape(str(excerpt))} .*", done.stdout + done.stderr)
        right = bool(line and play.song.path in line[0])
        scores["audfprint"].append(right)
        scores["audfprint wrong"].append(bool(line) and not right)


def table(scores: Scores, pool: int) -> str:
    def share(*names: str) -> str:
        flags = [flag for name in names for flag in scores[name]]
        return f"{sum(flags)} of {len(flags)} ({np.mean(flags):.0%})" if flags else "not measured"

    theirs = scores["audfprint"] and f"{share('audfprint')}; {sum(scores['audfprint wrong'])} wrong"
    rows = [
        (f"Tracks named, in a pool of {pool}", "99%", share("named"), theirs or "not run"),
        ("Tracks named that did not play, or named twice", "0", len(scores["false names"])),
        ("Music outside the pool listed as unknown", "All", share("unknown")),
        ("Its transitions counted as missing", "All", share("counted")),
        ("Transitions found", "All", share("found")),
        ("Transitions invented", "0", len(scores["invented"])),
        ("Blends with both edges within 2 s", "92%", share("edges")),
        ("Cuts within 0.2 s", "", share("cuts")),
        ("Playhead within 5 ms of the place in the bar", "95%", share("in bar")),
        ("Playhead within 5 ms, in the very same bar", "", share("playhead")),
        ("Beat error within 5 ms, given grids", "96%", share("beat given")),
        ("Beat error within 10 ms, own grids", "92%", share("beat own")),
        ("Beat error over 25 ms wrong, own grids", "2%", share("beat own wrong")),
        ("Bar error right, given bars", "96%", share("bar given")),
        ("Bar error right, own bars", "80%", share("bar own")),
        (
            "Phrase error's median miss, given phrases",
            "1.5 beats",
            f"{np.median(scores['phrase']):.2f}",
        ),
        ("That miss within twice its stated uncertainty", "", share("phrase stated")),
        ("Bass overlap under 2 s on a swap", "90%", share("swaps")),
        ("Bass overlap over half of any other blend", "90%", share("no swaps")),
        ("  where both have bass for 3/4 of it", "90%", share("two basses")),
        ("Both have bass for under 1/4: overlap under half", "", share("one bass")),
        ("The key follows the rate, without key lock", "", share("key shifted")),
        ("The key stays, with it", "", share("key locked")),
        ("A ramp is one change, its size within 0.3%", "All", share("ramps")),
        ("A steady play has no tempo change", "All", share("steady")),
        (
            "Times real time on one core, all sets in a row",
            "100",
            f"{np.median(scores['speed']):.0f}",
        ),
    ]
    rows = [("Measure", "Target", "setwatch", "audfprint"), ("---",) * 4, *rows]
    return "\n".join(f"| {' | '.join(map(str, (*row, '')[:4]))} |" for row in rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--music", type=Path, required=True)
    parser.add_argument("--others", type=Path, action="append", default=[])
    parser.add_argument("--pool", type=int, default=1000, help="the most files in it")
    parser.add_argument("--sets", type=int, default=8)
    parser.add_argument("--plays", type=int, default=9, help="in each set")
    parser.add_argument("--seed", type=int, default=7)
    parser.add_argument("--audfprint", help="its command, from the package audfprint2")
    options = parser.parse_args()
    folder, music = options.folder.resolve(), options.music.resolve()
    songs = masters.read_songs(music)
    sets = masters.make(songs, folder, options.sets, options.plays, options.seed)
    links = with_grids(songs, folder / "given")
    pool = pool_of(music, options.others, options.pool)
    subprocess.run([*SETWATCH, "analyse", *pool, *links.values()], stdout=subprocess.DEVNULL)
    scores: Scores = defaultdict(list)
    for master in sets:
        truth = masters.read_truth(master)
        unknown = {Path(play.song.path) for play in truth.plays if not play.in_pool}
        tracks = [path for path in pool if path not in unknown]
        score_beats(truth, replay([master], tracks)[0], scores, master.name, given=False)
        result, _ = replay([master], [links.get(path, path) for path in tracks])
        score_plays(truth, result, scores, master.name)
        score_transitions(truth, result, scores, master.name)
        score_beats(truth, result, scores, master.name, given=True)
    result, cpu_s = replay(sets, pool)
    scores["speed"].append(result["run"]["duration_s"] / cpu_s)
    if options.audfprint:
        audfprint(options.audfprint, sets, scores)
    print(table(scores, len(pool)))


if __name__ == "__main__":
    main()
