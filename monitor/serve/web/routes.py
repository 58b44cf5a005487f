"""The HTTP routes."""

import asyncio
from importlib.resources import files
from pathlib import PurePath
from typing import Annotated, TypeVar

import msgspec
import structlog
from aiohttp import web
from aiohttp.typedefs import Handler, Middleware
from msgspec import Meta
from prometheus_client import CollectorRegistry
from prometheus_client.aiohttp import make_aiohttp_handler

from monitor.documents import convert
from monitor.event_json import MAX_EVENT_BYTES
from monitor.events import DAY_S
from monitor.notify.notifier import Notifier
from monitor.schema import Section
from monitor.serve.inbox import Inbox, Overloaded, Refused
from monitor.serve.web.board import Board
from monitor.serve.web.connections import REQUEST_S, Connections
from monitor.serve.web.feed import Feed
from monitor.serve.web.gate import Gate

log = structlog.get_logger()

T = TypeVar("T")

FILE_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
    "Server": "setwatch",
}


class Acknowledgement(Section, frozen=True):
    alerts: Annotated[tuple[int, ...], Meta(max_length=1000)] | None = None
    """The numbers that the page showed, so that none is acknowledged unseen. Unset: all."""


class Mute(Section, frozen=True):
    duration_s: Annotated[float, Meta(ge=0, le=DAY_S)]


def make_app(gate: Gate, connections: Connections, routes: list[web.RouteDef]) -> web.Application:
    async def add_headers(_: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(HEADERS)

    app = web.Application(client_max_size=MAX_EVENT_BYTES, middlewares=[_guard(gate, connections)])
    app.on_response_prepare.append(add_headers)
    app.add_routes(routes)
    return app


def api_routes(board: Board, inbox: Inbox, registry: CollectorRegistry) -> list[web.RouteDef]:
    async def state(_: web.Request) -> web.Response:
        return json_response(board.state)

    async def events(request: web.Request) -> web.Response:
        try:
            inbox.submit(await _body(request))
        except web.HTTPRequestEntityTooLarge:
            refusal = inbox.refuse(f"an event may hold {MAX_EVENT_BYTES} bytes at most")
            return json_response({"error": str(refusal)}, 413)
        except Refused as refusal:
            status = 429 if isinstance(refusal, Overloaded) else 400
            return json_response({"error": str(refusal)}, status)
        return json_response({"accepted": True})

    return [
        web.get("/metrics", make_aiohttp_handler(registry, disable_compression=True)),
        web.get("/api/state", state),
        web.post("/api/events", events),
    ]


def page_routes(feed: Feed, notifier: Notifier) -> list[web.RouteDef]:
    async def acknowledge(request: web.Request) -> web.Response:
        notifier.acknowledge((await _order(request, Acknowledgement)).alerts)
        log.info("alerts acknowledged")
        return json_response({"accepted": True})

    async def mute(request: web.Request) -> web.Response:
        seconds = (await _order(request, Mute)).duration_s
        notifier.mute(seconds)
        log.info("notifications muted" if seconds else "notifications unmuted", duration_s=seconds)
        return json_response({"accepted": True})

    return [
        *_files(),
        web.get("/api/live", feed.join),
        web.post("/api/acknowledge", acknowledge),
        web.post("/api/mute", mute),
    ]


def json_response(body: object, status: int = 200) -> web.Response:
    return web.Response(
        body=msgspec.json.encode(body), status=status, content_type="application/json"
    )


def _guard(gate: Gate, connections: Connections) -> Middleware:
    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        gate.check(request)
        connections.note(request.transport)
        try:
            return await handler(request)
        except (web.HTTPException, web.RequestPayloadError, ConnectionError):
            raise
        except Exception:
            log.exception("a request failed", path=request.path)
            raise

    return guard


def _files() -> list[web.RouteDef]:
    def route(name: str, body: bytes, kind: str) -> web.RouteDef:
        async def answer(_: web.Request) -> web.Response:
            return web.Response(body=body, content_type=kind, charset="utf-8")

        return web.get("/" if name == "index.html" else f"/page/{name}", answer)

    return [
        route(file.name, file.read_bytes(), kind)
        for file in (files("monitor.serve.web") / "page").iterdir()
        if (kind := FILE_TYPES.get(PurePath(file.name).suffix))
    ]


async def _body(request: web.Request) -> bytes:
    try:
        return await asyncio.wait_for(request.read(), REQUEST_S)
    except TimeoutError:
        raise web.HTTPRequestTimeout from None


async def _order(request: web.Request, schema: type[T]) -> T:
    try:
        return convert(msgspec.json.decode(await _body(request) or b"{}"), schema)
    except (ValueError, RecursionError) as error:
        problem = msgspec.json.encode({"error": str(error)[:300]}).decode()
        raise web.HTTPBadRequest(text=problem, content_type="application/json") from error
