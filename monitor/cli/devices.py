"""`setwatch devices`: the audio inputs and MIDI ports that a config can name."""

from collections.abc import Callable
from typing import Annotated, TypeVar

import typer

Found = TypeVar("Found")


def devices(
    json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """List the audio inputs and MIDI ports of this machine."""
    import msgspec

    from drivers.midi import list_ports
    from drivers.soundcard import list_devices

    problems: list[str] = []
    audio, midi = _search(list_devices, problems), _search(list_ports, problems)
    if json:
        typer.echo(msgspec.json.encode({"audio": audio, "midi": midi, "problems": problems}))
    else:
        if audio is not None:
            _show(
                ["Audio input", "Host API", "Channels", "Rate (Hz)"],
                [msgspec.structs.astuple(device) for device in audio],
                "No audio inputs. A JACK source is listed only while it runs, "
                "and an ALSA card only while no other program holds it.",
            )
        if midi is not None:
            _show(
                ["MIDI port", "API"],
                [msgspec.structs.astuple(port) for port in midi],
                "No MIDI ports. A controller that speaks only HID has none.",
            )
    if problems:
        from monitor.errors import RunError

        raise RunError("; ".join(problems))


def _search(search: Callable[[], list[Found]], problems: list[str]) -> list[Found] | None:
    """None if the search failed, which must not hide what the other search finds."""
    from drivers.child import DriverError

    try:
        return search()
    except DriverError as error:
        problems.append(str(error))
        return None


def _show(headings: list[str], rows: list[tuple[object, ...]], if_empty: str) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    table = Table(*(Column(heading, overflow="fold") for heading in headings), box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*(Text(_printable(str(cell))) for cell in row))
    Console().print(table if rows else if_empty)


def _printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else "?" for letter in text)
