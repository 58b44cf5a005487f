"""Counts the takeovers that are found, and those that are made up, on real Mixxx.

python -m benchmarks.takeovers record FOLDER auto-dj TRACK...           # an hour, hands off
python -m benchmarks.takeovers record FOLDER ai TRACK... --moves        # 20 moves by xdotool
python -m benchmarks.takeovers score FOLDER

Recording needs the Mixxx rig that the tests use, and keeps the MIDI as an events file. A move is
found if a takeover starts within 2 s of it, and any other takeover is false. For Mixxx 2.5, run
benchmarks/unpack-mixxx and put its `bin` first on the PATH.
"""

import argparse
import json
from pathlib import Path
from typing import NamedTuple

import msgspec

from benchmarks import mixxx_sets
from monitor.engine import Engine
from monitor.model.config import Config
from monitor.model.documents import convert
from monitor.model.events import Midi, Port
from monitor.model.inputs import Start, Tick
from monitor.ownership.summary import Takeover, takeover_metric, takeovers

RELEASE_S = 1.0
"""Short, so that one takeover cannot hide the next."""
APART_S, MOVE_S = 8.0, 2.0


class Score(NamedTuple):
    watched_ai_minutes: float
    made: int
    missed: list[tuple[float, str]]
    false: list[Takeover]
    late_s: float
    """The longest from the start of xdotool to the start of its takeover."""


def record(path: Path, options: argparse.Namespace) -> None:
    with mixxx_sets.running_mixxx(options.rig, options.tracks):
        recorder = mixxx_sets.Recorder(path)
        if options.moves:
            recorder.hand = mixxx_sets.Hand(list(mixxx_sets.MOVES), APART_S)
        if options.dj == "ai":
            mixxx_sets.play_ai(recorder, len(options.tracks), options.seconds, options.seed)
        else:
            mixxx_sets.play_auto_dj(recorder, len(options.tracks), options.seconds)
        recorder.close()
    if recorder.hand:
        path.with_suffix(".moves").write_text(json.dumps(recorder.hand.made))


def score(path: Path) -> Score:
    events = msgspec.json.Decoder(Midi | Port).decode_lines(path.read_bytes())
    roles = {mixxx_sets.AI_PORT: "ai", mixxx_sets.TELEMETRY_PORT: "telemetry"}
    ports = [{"port": one.port, "role": roles[one.port]} for one in events if isinstance(one, Port)]
    config = convert({"midi": ports, "ownership": {"release_s": RELEASE_S}}, Config)
    engine, end_s = Engine(config, 48_000), events[-1].t
    facts = [fact for event in (Start(), *events, Tick(t=end_s)) for fact in engine.apply(event)]
    found = takeovers(facts, end_s)
    truth = path.with_suffix(".moves")
    made = json.loads(truth.read_text()) if truth.exists() else []
    lates = [
        min((one.start_s - t for one in found if 0 <= one.start_s - t <= MOVE_S), default=None)
        for t, _ in made
    ]
    return Score(
        watched_ai_minutes=takeover_metric(facts, end_s, config).eligible["ai_minutes"],
        made=len(made),
        missed=[move for move, late in zip(made, lates, strict=True) if late is None],
        false=[one for one in found if not any(0 <= one.start_s - t <= MOVE_S for t, _ in made)],
        late_s=max((late for late in lates if late is not None), default=0.0),
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("score").add_argument("folder", type=Path)
    recording = commands.add_parser("record")
    recording.add_argument("folder", type=Path)
    recording.add_argument("dj", choices=["auto-dj", "ai"])
    recording.add_argument("tracks", type=Path, nargs="+")
    recording.add_argument("--moves", action="store_true", help="make the moves, and then stop")
    recording.add_argument("--seconds", type=float, default=3600)
    recording.add_argument("--seed", type=int, default=7)
    recording.add_argument(
        "--rig", type=Path, default=mixxx_sets.ROOT.parent / "shared/rig/mixxx-rig"
    )
    options = parser.parse_args()
    if options.command == "record":
        options.folder.mkdir(parents=True, exist_ok=True)
        record(options.folder / f"{options.dj}{'-moves' * options.moves}.jsonl", options)
        return
    for path in sorted(options.folder.glob("*.jsonl")):
        result = score(path)
        print(
            f"{path.stem}: {result.made - len(result.missed)} of {result.made} found, dated "
            f"at most {result.late_s:.2f} s late; {len(result.false)} false in "
            f"{result.watched_ai_minutes:.1f} watched AI minutes"
        )
        for t, name in result.missed:
            print(f"  missed at {t:.1f} s: {name}")
        for takeover in result.false:
            print(f"  false at {takeover.start_s:.1f} s: {', '.join(takeover.controls)}")


if __name__ == "__main__":
    main()
