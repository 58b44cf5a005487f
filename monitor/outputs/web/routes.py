"""The HTTP routes, and the stream of states that open pages follow."""

import asyncio
import contextlib
import functools
from collections.abc import Callable
from dataclasses import dataclass
from importlib.resources import files
from pathlib import PurePath
from typing import Annotated, TypeVar

import msgspec
import structlog
from aiohttp import WSMsgType, web
from aiohttp.typedefs import Handler, Middleware
from msgspec import Meta
from prometheus_client import CollectorRegistry
from prometheus_client.aiohttp import make_aiohttp_handler

from monitor.model.documents import convert
from monitor.model.event_json import MAX_EVENT_BYTES
from monitor.model.events import DAY_S
from monitor.model.schema import Section
from monitor.outputs.notify.notifier import Notifier
from monitor.outputs.web.server import REQUEST_S, AccessControl, Connections
from monitor.outputs.web.state import EncodedState, PageState
from monitor.sources.inbox import EventRefused, Inbox, Overloaded

log = structlog.get_logger()

MAX_PAGES = 100
AFTER_FAILURE_S = 5
MAX_MESSAGE_BYTES = 256  # a page sends nothing
HIGH_WATER_BYTES = 256 << 10  # above a history and a frame, so that sending them never waits


@dataclass(eq=False)
class _Page:
    socket: web.WebSocketResponse
    transport: asyncio.Transport
    seen: EncodedState | None = None

    def lacks_history(self, encoded_state: EncodedState) -> bool:
        seen = self.seen
        return (
            not seen
            or encoded_state.second > seen.second + 1
            or encoded_state.revision > seen.revision
        )


class Feed:
    """Frames follow the loop's states, so a loop that is stuck sends none."""

    def __init__(self, page_state: PageState, connections: Connections) -> None:
        self.pages: set[_Page] = set()
        self.skipped = 0
        self._page_state = page_state
        self._connections = connections

    async def join(self, request: web.Request) -> web.StreamResponse:
        if len(self.pages) >= MAX_PAGES or request.transport is None:
            raise web.HTTPServiceUnavailable(text=f"{MAX_PAGES} pages are open already.\n")
        socket = web.WebSocketResponse(compress=False, max_msg_size=MAX_MESSAGE_BYTES, timeout=0.1)
        page = _Page(socket, request.transport)
        page.transport.set_write_buffer_limits(HIGH_WATER_BYTES)
        await socket.prepare(request)
        self.pages.add(page)
        try:
            await socket.receive()  # a goodbye, or something that no page of ours would send
        finally:
            self.pages.discard(page)
        return socket

    async def broadcast(self) -> None:
        loop, news = asyncio.get_running_loop(), asyncio.Event()

        def wake() -> None:
            if self.pages:
                loop.call_soon_threadsafe(news.set)

        self._page_state.on_news = wake
        while await news.wait():
            news.clear()
            try:
                await self._send_to_all()
            except Exception:  # the pages show that they are lost, and the alerts go on
                log.exception("the booth page failed")
                await asyncio.sleep(AFTER_FAILURE_S)

    async def _send_to_all(self) -> None:
        encoded_state, history = (
            self._page_state.encoded_state(),
            functools.cache(self._page_state.history),
        )
        for page in list(self.pages):
            if page.transport.get_write_buffer_size():
                self.skipped += 1
            else:
                with contextlib.suppress(ConnectionError):
                    await self._send(page, encoded_state, history)

    async def _send(
        self, page: _Page, encoded_state: EncodedState, history: Callable[[], bytes]
    ) -> None:
        if page.lacks_history(encoded_state):
            await page.socket.send_frame(history(), WSMsgType.TEXT)
        await page.socket.send_frame(encoded_state.frame, WSMsgType.TEXT)
        page.seen = encoded_state
        self._connections.note(page.transport)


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
        "media-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Acknowledgement(Section, frozen=True):
    alerts: Annotated[tuple[int, ...], Meta(max_length=1000)] | None = None
    """The numbers that the page showed, so that none is acknowledged unseen. Unset: all."""


class Mute(Section, frozen=True):
    duration_s: Annotated[float, Meta(ge=0, le=DAY_S)]


def make_app(
    access: AccessControl, connections: Connections, routes: list[web.RouteDef]
) -> web.Application:
    async def add_headers(_: web.Request, response: web.StreamResponse) -> None:
        for name, value in HEADERS.items():
            response.headers.setdefault(name, value)
        response.headers["Server"] = "setwatch"

    app = web.Application(
        client_max_size=MAX_EVENT_BYTES, middlewares=[_guard(access, connections)]
    )
    app.on_response_prepare.append(add_headers)
    app.add_routes(routes)
    return app


def api_routes(
    page_state: PageState, inbox: Inbox, registry: CollectorRegistry
) -> list[web.RouteDef]:
    async def state(_: web.Request) -> web.Response:
        return json_response(page_state.state)

    async def events(request: web.Request) -> web.Response:
        try:
            inbox.submit(await _body(request))
        except web.HTTPRequestEntityTooLarge:
            refusal = inbox.refuse(f"an event may hold {MAX_EVENT_BYTES} bytes at most")
            return json_response({"error": str(refusal)}, 413)
        except EventRefused as refusal:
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
        numbers = (await _parsed_body(request, Acknowledgement)).alerts
        await asyncio.to_thread(notifier.acknowledge, numbers)
        log.info("alerts acknowledged")
        return json_response({"accepted": True})

    async def mute(request: web.Request) -> web.Response:
        seconds = (await _parsed_body(request, Mute)).duration_s
        await asyncio.to_thread(notifier.mute, seconds)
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


def _guard(access: AccessControl, connections: Connections) -> Middleware:
    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        access.check(request)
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
        for file in (files("monitor.outputs.web") / "page").iterdir()
        if (kind := FILE_TYPES.get(PurePath(file.name).suffix))
    ]


async def _body(request: web.Request) -> bytes:
    try:
        return await asyncio.wait_for(request.read(), REQUEST_S)
    except TimeoutError:
        raise web.HTTPRequestTimeout from None


async def _parsed_body(request: web.Request, schema: type[T]) -> T:
    try:
        return convert(msgspec.json.decode(await _body(request) or b"{}"), schema)
    except (ValueError, RecursionError) as error:
        problem = msgspec.json.encode({"error": str(error)[:300]}).decode()
        raise web.HTTPBadRequest(text=problem, content_type="application/json") from error
