"""The commands on stored runs: `runs`, `report` and `note`."""

import sys
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from monitor.cli.options import AsJson, ConfigFile, Only, RunName, find_run_folder, print_json
from monitor.model.errors import InputError, RunError

# `setwatch runs`: lists the stored runs.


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
    since: Annotated[datetime | None, typer.Option(help="Only runs made from then on.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the stored runs, oldest first."""
    from monitor.model.alerts import AlertKind
    from monitor.model.config import Split
    from monitor.model.config_file import load_config, runs_folder
    from monitor.model.documents import convert
    from monitor.report.listing import listed, listing
    from monitor.store.folders import list_runs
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
    found = [
        run
        for run in map(listed, list_runs(folder))
        if all(value in (None, getattr(run.labels, name)) for name, value in labels.items())
        and (not status or run.status == RunStatus(status))
        and (not alert or AlertKind(alert) in (run.alerts or {}))
        and (not since or (run.created_at or "") >= since.isoformat())
    ]
    if as_json:
        print_json(found)
    else:
        print(listing(found) if found else f"No such runs in {folder}.")


# `setwatch report`: shows a run's result.


def report(
    name: RunName,
    config_file: ConfigFile = None,
    as_json: AsJson = False,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a page that works offline.")
    ] = None,
    csv: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Write the transitions, takeovers and alerts as CSV."),
    ] = None,
) -> None:
    """Show the result of a stored run, whether finished, running or killed."""
    from monitor.report.result import compute_result
    from monitor.store.run import Run

    written = []
    with Run(find_run_folder(name, config_file)) as run:
        result = compute_result(run)
        if html:
            from monitor.report.html import report_page
            from monitor.report.pages import write_page

            write_page(html, report_page(result, run))
            written.append(html)
    if csv:
        from monitor.report.export import write_csv

        written += write_csv(result, csv)
    for path in written:
        print(f"Wrote {path}", file=sys.stderr)
    if as_json:
        print_json(result)
    elif not written:
        from monitor.report.text import print_result

        print_result(result)


# `setwatch note`: annotates a takeover.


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
