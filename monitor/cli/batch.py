"""`setwatch batch`: scores a manifest's recordings on all cores."""

import signal
import sys
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from monitor.cli.options import AsJson, print_json
from monitor.errors import RunError
from monitor.words import printable

if TYPE_CHECKING:
    from monitor.wiring.replay.batch_job import Outcome


def batch(
    manifest: Annotated[
        Path, typer.Argument(metavar="MANIFEST", help="A TOML file that lists the recordings.")
    ],
    runs: Annotated[
        Path | None, typer.Option(help="Keep the runs here, whatever the manifest says.")
    ] = None,
    jobs: Annotated[
        int | None,
        typer.Option("-j", "--jobs", min=1, max=4096, help="How many at once. Default: all cores."),
    ] = None,
    backend: Annotated[str, typer.Option(help="joblib's: loky, threading or dask.")] = "loky",
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="The Dask cluster's scheduler.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Score again what is done.")] = False,
    as_json: AsJson = False,
) -> None:
    """Score many recordings on all cores. A bad one fails alone; a rerun skips what is done."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from monitor.experiment.pool import Pool
    from monitor.wiring.replay.batch import Batch
    from monitor.wiring.replay.batch_job import State

    work = Batch(manifest, runs)
    outcomes = {job.number: job.outcome(State.INTERRUPTED) for job in work.jobs}
    bar = Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
        refresh_per_second=2,
        disable=not sys.stderr.isatty(),
    )
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the workers end too
    try:
        with Pool(backend, jobs, scheduler) as pool, bar:
            task = bar.add_task("Scoring", total=len(outcomes))
            for outcome in work.run(pool, force=force):
                outcomes[outcome.number] = outcome
                bar.advance(task)
                if not as_json and outcome.status is not State.SKIPPED:
                    _print_outcome(outcome)
    except KeyboardInterrupt:
        pass  # what is left stays marked as interrupted

    counts = Counter(outcome.status for outcome in outcomes.values())
    if as_json:
        totals = {state.value: counts[state] for state in State}
        print_json({"runs": str(work.runs), **totals, "recordings": list(outcomes.values())})
    else:
        totals_text = ", ".join(f"{counts[state]} {state}" for state in State if counts[state])
        print(printable(f"{totals_text}. The runs are in {work.runs}"))
    if left := counts[State.INTERRUPTED]:
        raise RunError(f"interrupted with {left} to go; the same command carries on from here")
    if failures := [outcome.failure for outcome in outcomes.values() if outcome.failure]:
        raise RunError(
            printable(f"{len(failures)} of {len(outcomes)} failed. The first: {failures[0]}")
        )


def _print_outcome(outcome: "Outcome") -> None:
    from monitor.experiment.attempts import describe

    name = describe(outcome.labels) or outcome.audio
    print(printable(f"{outcome.status:8}{outcome.run_id or '':22}{name}"), flush=True)
    for line in filter(None, (outcome.failure, *outcome.warnings)):
        print(f"{'':8}{printable(line)}", flush=True)
