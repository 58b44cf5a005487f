"""`setwatch report`: shows a run's result."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from monitor.cli.options import AsJson, ConfigFile, RunName, find_run_folder, print_json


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
    from monitor.evaluate.result import compute_result
    from monitor.store.run import Run

    written = []
    with Run(find_run_folder(name, config_file)) as run:
        result = compute_result(run)
        if html:
            from monitor.evaluate.pages import write_page
            from monitor.evaluate.report import report_page

            write_page(html, report_page(result, run))
            written.append(html)
    if csv:
        from monitor.evaluate.export import write_csv

        written += write_csv(result, csv)
    for path in written:
        print(f"Wrote {path}", file=sys.stderr)
    if as_json:
        print_json(result)
    elif not written:
        from monitor.evaluate.terminal import print_result

        print_result(result)
