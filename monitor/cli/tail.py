"""`setwatch tail`: follows a running daemon."""

import contextlib
import sys
from typing import Annotated

import typer

from monitor.cli.options import ConfigFile


def tail(
    config_file: ConfigFile = None,
    connect: Annotated[
        str | None, typer.Option(help="The daemon's zmq.publish address, in place of a config.")
    ] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print each message as a line of JSON.")
    ] = False,
) -> None:
    """Watch a running daemon in the terminal."""
    from monitor.config.load import load_config
    from monitor.serve.subscriber import subscribe
    from monitor.serve.tail import print_json_lines, print_lines, show_live

    config = load_config(config_file)
    address = connect or config.zmq.publish
    messages = subscribe(address, config.zmq)
    with contextlib.suppress(KeyboardInterrupt):
        if as_json:
            print_json_lines(messages)
        elif sys.stdout.isatty():
            show_live(messages, address)
        else:
            print_lines(messages, address)
