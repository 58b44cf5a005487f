"""`setwatch prune`: applies the config's retention now."""

import time
from typing import Annotated

import typer

from monitor.cli.options import AsJson, ConfigFile, print_json
from monitor.model.errors import InputError, RunError
from monitor.model.words import columns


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
