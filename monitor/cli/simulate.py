"""`setwatch simulate`: writes simulated sets as files."""

import re
from pathlib import Path
from typing import Annotated

import typer

from monitor.errors import InputError, RunError

MAX_SEEDS = 10_000
MAX_SECONDS = 86_400


def simulate(
    folder: Annotated[
        Path, typer.Argument(metavar="FOLDER", help="Gets the sets and their manifest.toml.")
    ],
    system: Annotated[str, typer.Option(help="The simulated AI's name.")] = "simulated",
    seeds: Annotated[
        str, typer.Option(help="One set for each, such as 3, 1-6 or 1,2,7-9.")
    ] = "1-6",
    beat_error_ms: Annotated[float, typer.Option(help="The AI's typical beat error.")] = 4.0,
    seconds: Annotated[float, typer.Option(help="The length of each set.")] = 120.0,
    rate: Annotated[int, typer.Option(help="The sample rate.")] = 48_000,
    scenario: Annotated[str, typer.Option(help="The sets' scenario label.")] = "blends",
    split: Annotated[
        str | None, typer.Option(metavar="tuning|held-out", help="The sets' split label.")
    ] = None,
    incidents: Annotated[bool, typer.Option(help="Takeovers, overloads and silences.")] = False,
    declared: Annotated[
        bool, typer.Option(help="The AI sends its tracks, positions and transitions.")
    ] = True,
) -> None:
    """Write simulated sets (audio, events, config and truth), and add them to a manifest.

    A seed fixes the tracks and the timing, so two systems play the same sets, each in its own way.
    """
    from soundfile import LibsndfileError

    from monitor.config.runs import Labels
    from monitor.documents import convert
    from monitor.experiment.samples import MANIFEST, write_sample
    from monitor.simulate.scenario import Scenario
    from monitor.simulate.set import SimulatedSet

    if not 1 <= seconds <= MAX_SECONDS:
        raise InputError(f"--seconds: use a number from 1 to {MAX_SECONDS}")
    if folder.is_file():
        raise InputError(f"{folder} is a file; give a folder for the sets")
    chosen = _seeds(seeds)
    play = {"rate": rate, "beat_error_ms": beat_error_ms}
    play |= {"declared": declared, "incidents": incidents}
    for seed in chosen:
        which = {"system": system, "seed": seed}
        try:
            simulated = SimulatedSet(convert(which | play, Scenario))
            tags = {"scenario": scenario, "track_pool": "simulated", "split": split}
            labels = convert(which | tags, Labels)
        except ValueError as error:
            raise InputError(str(error)) from error
        try:
            print(write_sample(folder, simulated, seconds, labels))
        except (OSError, LibsndfileError) as error:
            raise RunError(f"cannot write the sets in {folder}: {error}") from error
    print(f"Listed in {folder / MANIFEST}, for `setwatch batch`.")


def _seeds(text: str) -> list[int]:
    seeds: list[int] = []
    for part in text.split(","):
        span = re.fullmatch(r"\s*(\d{1,18})(?:-(\d{1,18}))?\s*", part)
        numbers = range(int(span[1]), int(span[2] or span[1]) + 1) if span else range(0)
        if not numbers or len(seeds) + len(numbers) > MAX_SEEDS:
            raise InputError(f"--seeds: give up to {MAX_SEEDS}, written like 3, 1-6 or 1,2,7-9")
        seeds += numbers
    return list(dict.fromkeys(seeds))
