"""Follows a running daemon's ZeroMQ stream, and shows it on a terminal."""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
import zmq
from rich.console import Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from monitor.model.alerts import Alert, describe
from monitor.model.config import ZmqConfig
from monitor.model.errors import InputError
from monitor.model.words import clock, number, printable
from monitor.outputs.sockets import present_key

QUIET_MS = 1000

Message = tuple[str, dict[str, Any]]


def subscribe(address: str, settings: ZmqConfig) -> Iterator[Message | None]:
    """Each topic and body, and None for every second that brings nothing."""
    context: zmq.Context[zmq.Socket[bytes]] = zmq.Context()
    with context, context.socket(zmq.SUB) as link:
        link.linger = 0
        link.subscribe(b"")
        link.ipv6 = "[" in address
        present_key(link, address, settings)
        try:
            link.connect(
                re.sub(r"//(\*|0\.0\.0\.0):", "//127.0.0.1:", address).replace("[::]", "[::1]")
            )
        except zmq.ZMQError as error:
            raise InputError(
                f"cannot connect to {address}: {error.strerror}; give it as tcp://HOST:PORT"
            ) from error
        while True:
            if not link.poll(QUIET_MS):
                yield None
                continue
            try:
                topic, body = link.recv_multipart()
                yield topic.decode(), msgspec.json.decode(body, type=dict[str, Any])
            except ValueError as error:
                raise InputError(f"{address} is not setwatch's zmq.publish address") from error


METER_RANGE_DB = 60
RECENT_LINES = 8
STATUS_EVERY_S = 10
OWNER_STYLES = {"ai": "bold green", "human": "bold yellow", "none": "bold"}


def print_json_lines(messages: Iterable[Message | None]) -> None:
    for topic, body in filter(None, messages):
        print(msgspec.json.encode({"topic": topic} | body).decode(), flush=True)


def print_lines(messages: Iterable[Message | None], address: str) -> None:
    """For a pipe or a file: a line for each fact, and the state now and then."""
    shown: object = ()
    for message in messages:
        if message and message[0] != "state":
            print(_line(*message), flush=True)
            continue
        state = message and message[1]
        period = state and (state["run_id"], state["t"] // STATUS_EVERY_S)
        if period != shown:
            shown = period
            print(_status(state) if state else _waiting(address), flush=True)


def show_live(messages: Iterable[Message | None], address: str) -> None:
    recent: deque[str] = deque(maxlen=RECENT_LINES)
    with Live(Text(f"Connecting to {address}"), auto_refresh=False) as live:
        for message in messages:
            if message is None:
                view: RenderableType = Text(_waiting(address), "bold red")
            elif message[0] == "state":
                view = _view(message[1])
            else:
                recent.append(_line(*message))
                continue
            live.update(Group(view, "", *map(Text, recent)), refresh=True)


def _waiting(address: str) -> str:
    return f"No word from the daemon at {address}; waiting for it."


def _view(state: dict[str, Any]) -> RenderableType:
    meters = Table("Tap", "Level", box=None, pad_edge=False)
    for heading in ("Peak dBFS", "LUFS", "Clipped", "BPM", "Key"):
        meters.add_column(heading, justify="right", min_width=5)
    for tap, levels in state["taps"].items():
        peak, deck = levels["peak_dbfs"], state["mix"]["decks"].get(tap, {})
        filled = 0 if peak is None else METER_RANGE_DB + peak
        meters.add_row(
            tap,
            ProgressBar(METER_RANGE_DB, filled, 24, complete_style="green", finished_style="red"),
            number(peak),
            number(levels["momentary_lufs"]),
            str(levels["clipped_samples"]),
            number(deck["bpm"]) if deck else "",
            deck.get("key") or "",
        )
    blend = state["mix"]["transition"]
    offset = number(state["beat_offset_ms"], unit="ms", signed=True)
    return Group(
        Text(_control(state), OWNER_STYLES[state["owner"]]),
        "",
        meters,
        Text(f"Mixing {blend['from']} into {blend['to']}, beat offset {offset}" if blend else ""),
        *([Text(f"ALERT {_alert(a)}", "bold red") for a in state["alerts"]] or [Text("No alerts")]),
    )


def _control(state: dict[str, Any]) -> str:
    control = state["control"]
    return (
        f"{clock(state['t'])}  owner {state['owner']}, takeovers {number(state['takeovers'], 0)} "
        f"in {control['ai_seconds'] / 60:.1f} AI minutes "
        f"({number(control['per_ai_minute'], 2)} a minute)"
    )


def _status(state: dict[str, Any]) -> str:
    loudness = number(state["taps"]["master"]["momentary_lufs"], unit="LUFS")
    alerts = ", ".join(alert["kind"] for alert in state["alerts"]) or "none"
    return f"{_control(state)}, master {loudness}, alerts: {alerts}"


def _line(topic: str, body: dict[str, Any]) -> str:
    if topic == "alert":
        text = _alert(body)
    elif topic == "ownership":
        control = f", {body['control']}" if body.get("control") else ""
        text = f"Owner {body['owner']} ({body['cause']}{control})"
    else:
        text = f"Transition {body['from']} to {body['to']} {body['status']}"
        if body["status"] == "measured":
            text += (
                f": {number(body['duration_s'], unit='s')}, "
                f"beat error {number(body['beat_error_ms'], unit='ms')}, "
                f"phrase error {number(body['phrase_error_beats'], 2, 'beats')}, "
                f"bass overlap {number(body['bass_overlap_s'], unit='s')}, "
                f"loudness {number(body['loudness_change_lu'], unit='LU', signed=True)}, "
                f"keys {body['key_from'] or '?'} to {body['key_to'] or '?'}"
            )
    return printable(f"{clock(body['t'])}  {text}")


def _alert(body: dict[str, Any]) -> str:
    return printable(describe(msgspec.convert(body, Alert)))
