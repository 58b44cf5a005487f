"""The commands on stored runs: `runs`, `report`, `note` and `prune`."""

import sys
import time
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from monitor.cli.options import (
    AsJson,
    ConfigFile,
    Only,
    Require,
    RunName,
    enforce,
    find_run_folder,
    print_json,
)
from monitor.model.errors import InputError, RunError
from monitor.model.words import columns

if TYPE_CHECKING:
    from monitor.report.result import Result


def runs(
    config_file: ConfigFile = None,
    system: Only = None,
    scenario: Only = None,
    seed: Annotated[int | None, typer.Option(help="Only runs with this label.")] = None,
    track_pool: Only = None,
    split: Only = None,
    status: Annotated[
        str | None, typer.Option(help="Only `finished`, `running`, `killed` or `failed` runs.")
    ] = None,
    alert: Annotated[str | None, typer.Option(help="Only runs with this kind of alert.")] = None,
    since: Annotated[
        str | None, typer.Option(metavar="WHEN", help="Only runs from then on: 7d, or a date.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List the stored runs, oldest first."""
    from monitor.model.alerts import AlertKind
    from monitor.model.config import Split
    from monitor.model.config_file import load_config, runs_folder
    from monitor.model.documents import convert
    from monitor.report.listing import listed, listing
    from monitor.report.nights import parse_time
    from monitor.store.folders import began_at, list_runs
    from monitor.store.run import RunStatus

    for option, word, choices in (
        ("--split", split, Split),
        ("--status", status, RunStatus),
        ("--alert", alert, AlertKind),
    ):
        try:
            convert(word or next(iter(choices)), choices)
        except ValueError as error:
            raise InputError(f"{option}: {error}") from error

    labels = {
        "system": system,
        "scenario": scenario,
        "seed": seed,
        "track_pool": track_pool,
        "split": split and Split(split),
    }
    folder = runs_folder(load_config(config_file))
    start = parse_time("--since", since, datetime.now().astimezone()) if since else None
    folders = [each for each in list_runs(folder) if not start or began_at(each) >= start]
    found = [
        run
        for run in map(listed, folders)
        if all(value in (None, getattr(run.labels, name)) for name, value in labels.items())
        and (not status or run.status == RunStatus(status))
        and (not alert or AlertKind(alert) in (run.alerts or {}))
    ]
    if as_json:
        print_json(found)
    else:
        print(listing(found) if found else f"No such runs in {folder}.")


def report(
    name: Annotated[
        str | None,
        typer.Argument(metavar="RUN", help="A run's folder, its id or `latest`. None: last night."),
    ] = None,
    config_file: ConfigFile = None,
    since: Annotated[
        str | None, typer.Option(metavar="WHEN", help="All live runs from then: 7d, or a date.")
    ] = None,
    until: Annotated[
        str | None, typer.Option(metavar="WHEN", help="Up to then. A date includes its day.")
    ] = None,
    require: Require = None,
    as_json: AsJson = False,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a page that works offline.")
    ] = None,
    csv: Annotated[
        Path | None,
        typer.Option(
            metavar="FOLDER",
            help="Write transitions.csv, takeovers.csv, alerts.csv and any tracklist.csv.",
        ),
    ] = None,
    cue: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the track list as a cue sheet.")
    ] = None,
) -> None:
    """Show last night, several nights, or one run. It may be finished, running or killed."""
    from monitor.report.export import write_csv, write_cue_sheet
    from monitor.report.gate import parse_rule
    from monitor.report.nights import findings_of

    rules = [parse_rule(text) for text in require or ()]
    result, folder = _reported(name, config_file, since, until)
    written = []
    if cue:
        write_cue_sheet(result, cue)
        written.append(cue)
    if html:
        from monitor.report.html import report_page
        from monitor.report.pages import write_page

        write_page(html, report_page(result, folder, findings_of(result, folder)))
        written.append(html)
    if csv:
        written += write_csv(result, csv)
    for path in written:
        print(f"Wrote {path}", file=sys.stderr)
    if as_json:
        print_json(result)
    elif not written:
        from monitor.report.text import print_result

        print_result(result, findings_of(result, folder))
    enforce(rule.check(result) for rule in rules)


def _reported(
    name: str | None, config_file: Path | None, since: str | None, until: str | None
) -> "tuple[Result, Path]":
    """With the run's folder, or with the folder of all runs."""
    from monitor.model.config_file import load_config, runs_folder
    from monitor.report.nights import last_night, nights_between, parse_time
    from monitor.report.result import load_result
    from monitor.store.booth import BoothIdentity
    from monitor.store.format import Mode
    from monitor.store.run import Run

    if name:
        if since or until:
            raise InputError("give a run, or --since and --until, but not both")
        with Run(find_run_folder(name, config_file)) as run:
            return load_result(run.folder), run.folder
    config, now = load_config(config_file), datetime.now().astimezone()
    folder, hour = runs_folder(config), config.storage.rollover_hour
    booth = BoothIdentity.of(config, Mode.LIVE)
    if not (since or until):
        return last_night(folder, hour, now, booth), folder
    start = parse_time("--since", since, now) if since else None
    end = parse_time("--until", until, now, day_end=True) if until else now
    return nights_between(folder, hour, start, min(end, now), booth), folder


def note(
    name: RunName,
    takeover: Annotated[int, typer.Argument(help="Its number, as `setwatch report` shows it.")],
    text: Annotated[str | None, typer.Argument(help="What happened.")] = None,
    planned: Annotated[
        bool | None,
        typer.Option("--planned/--unplanned", help="A planned one leaves the count and the rate."),
    ] = None,
    config_file: ConfigFile = None,
) -> None:
    """Add a note to a takeover, or mark it planned. The original entry stays."""
    from monitor.model.ownership import Note
    from monitor.model.schema import MAX_TEXT
    from monitor.report.result import load_result
    from monitor.store.run import add_note

    if not text and planned is None:
        raise InputError("give the note's text, --planned or --unplanned")
    if text and (len(text) > MAX_TEXT or not text.isprintable()):
        raise InputError(f"a note is one line of at most {MAX_TEXT} printable characters")
    folder = find_run_folder(name, config_file)
    takeovers = load_result(folder).takeovers
    if not 1 <= takeover <= len(takeovers):
        raise InputError(
            f"{folder.name} has no takeover {takeover}: it has {len(takeovers)}, which "
            "`setwatch report` lists"
        )
    now = datetime.now().astimezone().isoformat(timespec="seconds")
    start_s = takeovers[takeover - 1].start_s
    entry = Note(
        takeover=takeover, text=text or "", planned=planned, written_at=now, start_s=start_s
    )
    try:
        add_note(folder, entry)
    except OSError as error:
        raise RunError(f"cannot write the note in {folder}: {error.strerror}") from error
    print(f"Noted on takeover {takeover} of {folder.name}.")


def prune(
    config_file: ConfigFile = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what would go.")] = False,
    as_json: AsJson = False,
) -> None:
    """Delete the old audio and runs that the config says not to keep. `run` does so too."""
    from monitor.model.config_file import load_config, runs_folder
    from monitor.store.retention import carry_out, plan_deletions

    config = load_config(config_file)
    if not config.storage.prunes:
        raise InputError(
            "nothing is deleted unless a config asks: give one with -c that sets keep_audio_days, "
            "keep_runs_days or max_total_gb under [storage]"
        )
    runs = runs_folder(config)
    done, failures = [], []
    for deletion in plan_deletions(runs, config.storage, time.time()):
        try:
            if not dry_run:
                carry_out(runs, deletion)
            done.append(deletion)
        except OSError as error:
            failures.append(f"{deletion.run_id}: {error.strerror}")
    if as_json:
        print_json(done)
    elif done:
        rows = [[d.run_id, d.deletes, f"{d.freed_bytes / 1e6:.1f}", d.reason] for d in done]
        print(
            columns([["Run", "Would delete" if dry_run else "Deleted", "MB", "Because of"], *rows])
        )
        freed_gb = sum(deletion.freed_bytes for deletion in done) / 1e9
        print(f"\n{'That would free' if dry_run else 'That freed'} {freed_gb:.2f} GB in {runs}.")
    elif not failures:
        print(f"Nothing in {runs} is due to be deleted.")
    if failures:
        raise RunError(f"cannot delete from {len(failures)} of the runs, such as {failures[0]}")
