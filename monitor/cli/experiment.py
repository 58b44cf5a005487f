"""The commands of an experiment: `simulate`, `batch`, `compare` and `listen`."""

import re
import signal
import socket
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from monitor.cli.options import (
    ANALYSING,
    AsJson,
    ConfigFile,
    Only,
    enforce,
    print_json,
    progress_bar,
    stop_on_signals,
)
from monitor.model.errors import InputError, RunError
from monitor.model.words import counted, printable

if TYPE_CHECKING:
    from monitor.experiment.pairing import Pairing
    from monitor.runtime.batch import Outcome

CHECK_EVERY_S = 0.5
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
    """Write simulated sets, and add them to a manifest. Each has audio, events, config and truth.

    A seed fixes the tracks and the timing, so two systems play the same sets, each in its own way.
    """
    from soundfile import LibsndfileError

    from monitor.experiment.samples import MANIFEST, write_sample
    from monitor.model.config import Labels
    from monitor.model.documents import convert
    from monitor.simulate.plan import Scenario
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
    """Score many recordings on all cores. A bad one fails alone; a rerun skips what is done.

    To use a cluster, add `--backend dask --scheduler tcp://HOST:8786`. Every machine needs
    setwatch, Dask and the same paths.
    """
    from monitor.runtime.batch import Batch, JobStatus
    from monitor.workers import Workers

    with progress_bar() as step:
        work = Batch(manifest, runs, step(ANALYSING))
    outcomes = {job.number: job.outcome(JobStatus.INTERRUPTED) for job in work.jobs}
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the workers end too
    try:
        with Workers(backend, jobs, scheduler) as pool, progress_bar() as step:
            on_progress = step("Scoring") or (lambda *_: None)
            on_progress(0, len(outcomes))
            for done, outcome in enumerate(work.run(pool, force=force), 1):
                outcomes[outcome.number] = outcome
                on_progress(done, len(outcomes))
                if not as_json and outcome.status is not JobStatus.SKIPPED:
                    _print_outcome(outcome)
    except KeyboardInterrupt:
        pass  # what is left stays marked as interrupted

    counts = Counter(outcome.status for outcome in outcomes.values())
    if as_json:
        totals = {state.value: counts[state] for state in JobStatus}
        print_json({"runs": str(work.runs), **totals, "recordings": list(outcomes.values())})
    else:
        totals_text = ", ".join(f"{counts[state]} {state}" for state in JobStatus if counts[state])
        print(printable(f"{totals_text}. The runs are in {work.runs}"))
    if left := counts[JobStatus.INTERRUPTED]:
        raise RunError(f"interrupted with {left} to go; the same command carries on from here")
    if failures := [outcome.failure for outcome in outcomes.values() if outcome.failure]:
        raise RunError(
            printable(f"{len(failures)} of {len(outcomes)} failed. The first: {failures[0]}")
        )


def _print_outcome(outcome: "Outcome") -> None:
    from monitor.experiment.pairing import describe

    name = describe(outcome.labels) or outcome.audio
    print(printable(f"{outcome.status:8}{outcome.run_id or '':22}{name}"), flush=True)
    for line in filter(None, (outcome.failure, *outcome.warnings)):
        print(f"{'':8}{printable(line)}", flush=True)


SystemA = Annotated[str, typer.Argument(metavar="A", help="A `system` label: the baseline.")]
SystemB = Annotated[str, typer.Argument(metavar="B", help="The system to set against it.")]
RunsFolder = Annotated[
    Path | None, typer.Option("--runs", help="The folder of runs, if no config names it.")
]


def compare(
    a: SystemA,
    b: SystemB,
    config_file: ConfigFile = None,
    runs: RunsFolder = None,
    split: Only = None,
    scenario: Only = None,
    track_pool: Only = None,
    starting_conditions: Only = None,
    metric: Annotated[
        list[str] | None, typer.Option(help="Only this metric, such as beat_error. Repeatable.")
    ] = None,
    bootstrap_seed: Annotated[int, typer.Option(min=0, help="Seeds the resampling.")] = 0,
    fail_on_regression: Annotated[
        bool,
        typer.Option("--fail-on-regression", help="Exit 3 if B is worse, or that is not known."),
    ] = False,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write a page.")] = None,
    as_json: AsJson = False,
) -> None:
    """Compare two systems. Their runs are paired by scenario and seed.

    A run that is left out is listed as `failed`, `killed`, `running`, `unreadable`, `unpaired`,
    `unlabelled`, `superseded` (by a later run) or `repeated` (with the same audio as another pair).
    """
    from monitor.experiment import comparison
    from monitor.experiment.views import WORSE, comparison_text, regressions
    from monitor.report.measures import MEASURES

    chosen = {name.strip().lower() for name in metric or MEASURES}
    if unknown := chosen - set(MEASURES):
        raise InputError(f"--metric {min(unknown)!r}: use one of {', '.join(MEASURES)}")
    if fail_on_regression and metric and (neutral := chosen - WORSE.keys()):
        raise InputError(f"{min(neutral)} has no worse direction, so it cannot regress")
    folder = experiment_folder(runs, config_file)
    pairing = find_pairs(folder, (a, b), split, scenario, track_pool, starting_conditions)
    names = [name for name in MEASURES if name in chosen]
    outcome = comparison.compare(pairing, names, bootstrap_seed)
    if html:
        from monitor.experiment.page import comparison_page
        from monitor.report.pages import write_page

        write_page(html, [comparison_page(outcome).encode()])
    if as_json:
        print_json(outcome)
    else:
        print(comparison_text(outcome))
    if fail_on_regression:
        enforce(regressions(outcome, chosen=bool(metric)))


def experiment_folder(runs: Path | None, config_file: Path | None) -> Path:
    from monitor.model.config_file import load_config, runs_folder

    return runs or runs_folder(load_config(config_file))


def find_pairs(
    folder: Path,
    systems: tuple[str, str],
    split: str | None,
    scenario: str | None,
    track_pool: str | None,
    starting_conditions: str | None,
) -> "Pairing":
    from monitor.experiment.manifest import given
    from monitor.experiment.pairing import pair_runs
    from monitor.model.config import Config
    from monitor.model.config_file import with_labels

    wanted = {"split": split, "scenario": scenario, "track_pool": track_pool}
    labels = with_labels(Config(), wanted | {"starting_conditions": starting_conditions}).labels
    return pair_runs(folder, systems, given(labels))


def listen(
    a: SystemA,
    b: SystemB,
    config_file: ConfigFile = None,
    runs: RunsFolder = None,
    split: Only = None,
    scenario: Only = None,
    track_pool: Only = None,
    starting_conditions: Only = None,
    order_seed: Annotated[
        int, typer.Option(min=0, max=2**63 - 1, help="Seeds each listener's order and sides.")
    ] = 0,
    host: Annotated[
        str, typer.Option(help="0.0.0.0 lets other devices in, given a token and --listener.")
    ] = "127.0.0.1",
    listener: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Print this listener's own link. Repeatable."),
    ] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free one.")] = 9480,
    summary: Annotated[
        bool, typer.Option("--summary", help="Count the votes so far, and serve nothing.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Serve a blind listening test, or sum up its votes.

    Each vote is a line of `votes.jsonl` in the runs folder, with `format` (1), `at`, `listener`,
    `order_seed`, `answer`, and the `first` and `second` excerpts.
    """
    from monitor.experiment.listen.preference import summarise, summary_text
    from monitor.experiment.listen.votes import VOTES

    if as_json and not summary:
        raise InputError("--json prints the summary; add --summary")
    folder = experiment_folder(runs, config_file)
    pairing = find_pairs(folder, (a, b), split, scenario, track_pool, starting_conditions)
    if not summary:
        address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        token = _listening_token(address, config_file, listener)
        _serve(pairing, folder / VOTES, order_seed, address, token, listener or [])
    elif as_json:
        print_json(summarise(pairing, folder / VOTES))
    else:
        print(summary_text(summarise(pairing, folder / VOTES)))


def _listening_token(
    address: str, config_file: Path | None, listeners: list[str] | None
) -> str | None:
    """As for the daemon, nothing is served beyond loopback without one."""
    from monitor.model.config_file import load_config
    from monitor.outputs.sockets import inet_is_local

    token = load_config(config_file).http.token
    if inet_is_local("--host", address):
        return token if listeners else None
    if not token or not listeners:
        raise InputError(
            f"{address} is beyond loopback, so give each listener with --listener NAME, and with "
            "-c a config that has `token` under [http]; `setwatch keys` makes one"
        )
    return token


def _serve(
    pairing: "Pairing",
    votes_file: Path,
    seed: int,
    address: str,
    token: str | None,
    listeners: list[str],
) -> None:
    stop = stop_on_signals()

    from monitor.experiment.listen.routes import ListeningTest
    from monitor.experiment.listen.trials import match_trials, window
    from monitor.experiment.listen.votes import read_votes
    from monitor.experiment.views import left_out_text
    from monitor.model.config import HttpConfig
    from monitor.outputs.outputs import Network
    from monitor.outputs.sockets import bind_inet
    from monitor.outputs.web.server import page_links

    trials, unmatched = match_trials(pairing.pairs)
    windows = {trial: span for trial in trials if (span := window(trial))}
    unrecorded = len(trials) - len(windows)
    if pairing.left_out:
        print(left_out_text(pairing.left_out))
    if not windows:
        advice = "score them again with storage.record = true"
        lack = (
            f"the runs' recordings are missing; {advice}" if trials else "no pair has transitions"
        )
        raise InputError(f"nothing to listen to in {counted(len(pairing.pairs), 'pair')}: {lack}")
    if unmatched:
        print(f"Left out: {counted(unmatched, 'transition')} with no counterpart.")
    if unrecorded:
        print(f"Left out: {counted(unrecorded, 'trial')} that a recording does not cover.")
    try:
        votes_file.open("ab").close()
    except OSError as error:
        raise InputError(f"cannot keep votes in {votes_file}: {error.strerror}") from error
    read_votes(votes_file)  # refuses a later format now, and not at the first vote

    test = ListeningTest(windows, seed, votes_file, token)
    try:
        queries = {name: test.invite(name) for name in listeners}
    except ValueError as error:
        raise InputError(f"--listener: {error}") from error

    with ExitStack() as held:
        link = bind_inet(socket.SOCK_STREAM, "--host and --port", address, held)
        network = Network([lambda: test.serve(link)])
        held.callback(network.close)
        pages, _ = page_links(HttpConfig(f"{address.rpartition(':')[0]}:{link.getsockname()[1]}"))
        where = "for each listener" if listeners else f"at {pages[0]}"
        links = [f"{name}: {page}?{query}" for name, query in queries.items() for page in pages]
        opening = f"{counted(len(windows), 'trial')} {where} (Ctrl-C stops it)"
        print(opening, *map(printable, links), sep="\n", flush=True)
        while not stop.wait(CHECK_EVERY_S):
            if not network.alive:
                raise RunError("the page's server stopped")
    print("The votes are saved. Add --summary to count them.")
