"""The routes that look back: tonight's list, its clips, and the night's report."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache
from typing import Any, TypeVar

from aiohttp import web

from monitor.model.errors import RunError
from monitor.outputs.night_report import Form, NightReports, last_night
from monitor.outputs.web.server import Connections
from monitor.outputs.web.state import PageState
from monitor.outputs.web.tonight import Tonight
from monitor.store.audio import playable_clip

T = TypeVar("T")

AUDIO_TYPES = {".flac": "audio/flac", ".wav": "audio/wav"}
# The report carries its own policy. This adds what only a header can say.
REPORT_HEADERS = {
    "Content-Type": "text/html; charset=utf-8",
    "Content-Security-Policy": "base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
}


def history_routes(
    tonight: Tonight, reports: NightReports, page_state: PageState, connections: Connections
) -> list[web.RouteDef]:
    # One thread of its own, so that a slow disk holds up no button.
    reader = ThreadPoolExecutor(1, "tonight")
    as_wav = lru_cache(1)(playable_clip)  # a player asks for one clip in several ranges

    async def read(method: Callable[..., T], *arguments: Any) -> T:
        run_id = page_state.state.run_id
        return await asyncio.wrap_future(reader.submit(method, run_id, *arguments))

    async def listing(_: web.Request) -> web.Response:
        return web.Response(body=await read(tonight.encoded), content_type="application/json")

    async def clip(request: web.Request) -> web.StreamResponse:
        path = await read(tonight.clip_file, request.match_info["clip"])
        if path and path.suffix == ".wv":
            with suppress(OSError, RunError):
                wav = await asyncio.wrap_future(reader.submit(as_wav, path))
                return _ranged(request, wav, AUDIO_TYPES[".wav"])
        if path is None or path.suffix not in AUDIO_TYPES:
            raise web.HTTPNotFound(text="That is none of tonight's clips.\n")
        return web.FileResponse(path, headers={"Content-Type": AUDIO_TYPES[path.suffix]})

    async def report(request: web.Request) -> web.StreamResponse:
        night = last_night() if request.query.get("night") == "last" else await read(tonight.night)
        try:
            chunks = await reports.make(Form.PAGE, night)
        except RunError as error:
            raise web.HTTPServiceUnavailable(text=f"There is no report: {error}.\n") from None
        return await connections.send(request, chunks, REPORT_HEADERS)

    return [
        web.get("/api/tonight", listing),
        web.get("/clips/{clip:.+}", clip),
        web.get("/report", report, allow_head=False),
    ]


def _ranged(request: web.Request, body: bytes, content_type: str) -> web.Response:
    """Without ranges a browser cannot seek, and Safari does not play at all."""
    headers = {"Content-Type": content_type, "Accept-Ranges": "bytes"}
    if "Range" not in request.headers:
        return web.Response(body=body, headers=headers)
    with suppress(ValueError):
        first, end, _ = request.http_range.indices(len(body))
        if first < end:
            headers["Content-Range"] = f"bytes {first}-{end - 1}/{len(body)}"
            return web.Response(status=206, body=body[first:end], headers=headers)
    raise web.HTTPRequestRangeNotSatisfiable(headers={"Content-Range": f"bytes */{len(body)}"})
