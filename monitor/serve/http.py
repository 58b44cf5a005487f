"""The HTTP routes."""

import msgspec
from aiohttp import web
from prometheus_client import CollectorRegistry
from prometheus_client.aiohttp import make_aiohttp_handler

from monitor.event_json import MAX_EVENT_BYTES
from monitor.serve.board import Board
from monitor.serve.inbox import Inbox, Overloaded, Refused


def make_app(board: Board, inbox: Inbox, registry: CollectorRegistry) -> web.Application:
    async def state(_: web.Request) -> web.Response:
        return json_response(board.state)

    async def events(request: web.Request) -> web.Response:
        try:
            inbox.submit(await request.read())
        except web.HTTPRequestEntityTooLarge:
            refusal = inbox.refuse(f"an event may hold {MAX_EVENT_BYTES} bytes at most")
            return json_response({"error": str(refusal)}, 413)
        except Refused as refusal:
            status = 429 if isinstance(refusal, Overloaded) else 400
            return json_response({"error": str(refusal)}, status)
        return json_response({"accepted": True})

    app = web.Application(client_max_size=MAX_EVENT_BYTES)
    app.router.add_get("/metrics", make_aiohttp_handler(registry, disable_compression=True))
    app.router.add_get("/api/state", state)
    app.router.add_post("/api/events", events)
    return app


def json_response(body: object, status: int = 200) -> web.Response:
    return web.Response(
        body=msgspec.json.encode(body), status=status, content_type="application/json"
    )
