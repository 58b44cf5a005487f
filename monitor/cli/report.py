from monitor.cli.options import AsJson, ConfigFile, RunName, find_run_folder, print_json


def report(name: RunName, config_file: ConfigFile = None, as_json: AsJson = False) -> None:
    """Show the result of a stored run, whether finished, running or killed."""
    from monitor.evaluate.result import compute_result
    from monitor.evaluate.terminal import print_result
    from monitor.store.run import Run

    with Run(find_run_folder(name, config_file)) as run:
        result = compute_result(run)
    if as_json:
        print_json(result)
    else:
        print_result(result)
