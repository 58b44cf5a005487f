"""The listening test's routes. Nothing that they send names a system, a run or a track."""

import asyncio
import socket
import sys
import traceback
import unicodedata
from datetime import datetime
from functools import lru_cache
from pathlib import Path

import msgspec
import soundfile
from aiohttp import web
from aiohttp.typedefs import Handler

from monitor.experiment.listen.trials import ExcerptWindow, Trial, Turn, excerpts, schedule
from monitor.experiment.listen.votes import FORMAT, Answer, Vote, VotedExcerpt, ballots, read_votes
from monitor.model.config import HttpConfig
from monitor.model.documents import append_json
from monitor.model.errors import InputError, RunError
from monitor.model.schema import Record
from monitor.model.words import printable
from monitor.outputs.web.server import AccessControl, Connections
from monitor.report.pages import render

MAX_NAME = 64
MAX_BODY_BYTES = 4096
CACHED_TRIALS = 4
HEADERS = {"Cache-Control": "no-store", "X-Frame-Options": "DENY"}
SEE_TERMINAL = "The cause is in setwatch's terminal."

_gate = AccessControl(
    HttpConfig()
)  # with no token: loopback's names and this page's own requests only


class Ballot(Record, frozen=True):
    listener: str
    trial: str
    answer: Answer


class ListeningTest:
    def __init__(self, windows: dict[Trial, ExcerptWindow], seed: int, votes_file: Path) -> None:
        self._windows = windows
        self._seed = seed
        self._votes_file = votes_file
        self._page = render("experiment/listen.html", max_name=MAX_NAME)
        self._excerpts = lru_cache(CACHED_TRIALS)(lambda trial: excerpts(trial, windows[trial]))
        self._cutting = asyncio.Lock()
        self._connections = Connections()

    async def serve(self, listener: socket.socket) -> None:
        app = web.Application(client_max_size=MAX_BODY_BYTES, middlewares=[self._guard])
        app.router.add_get("/", self._show_page)
        app.router.add_get("/api/trials", self._list_trials)
        app.router.add_get("/audio/{trial}/{side:[12]}.wav", self._send_audio)
        app.router.add_post("/api/votes", self._take_vote)
        await self._connections.serve(app, listener)

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        _gate.check(request)
        self._connections.note(request.transport)
        try:
            response = await handler(request)
        except (web.HTTPException, web.RequestPayloadError):
            raise
        except Exception as error:
            # The cause names a run, so it goes to the terminal and not to the listener.
            if isinstance(error, InputError | RunError | OSError | soundfile.LibsndfileError):
                print(f"setwatch: {printable(str(error))}", file=sys.stderr, flush=True)
            else:
                traceback.print_exc()
            raise web.HTTPInternalServerError(text=SEE_TERMINAL) from error
        self._connections.note(request.transport)  # the time taken to cut is not the page's
        response.headers.update(HEADERS)
        return response

    async def _show_page(self, _: web.Request) -> web.Response:
        return web.Response(text=self._page, content_type="text/html")

    async def _list_trials(self, request: web.Request) -> web.Response:
        listener = _listener(request.query.get("listener", ""))
        cast, _ = ballots(read_votes(self._votes_file)[0], list(self._windows))
        return web.json_response(
            [
                {"id": turn.token, "voted": listener in cast.get(turn.trial, {})}
                for turn in self._turns(listener)
            ]
        )

    async def _send_audio(self, request: web.Request) -> web.Response:
        listener = _listener(request.query.get("listener", ""))
        turn = self._turn(listener, request.match_info["trial"])
        async with self._cutting:
            files = await asyncio.to_thread(self._excerpts, turn.trial)
        take = turn.sides[int(request.match_info["side"]) - 1]
        return web.Response(body=files[take.system], content_type="audio/wav")

    async def _take_vote(self, request: web.Request) -> web.Response:
        try:
            ballot = msgspec.json.decode(await request.read(), type=Ballot)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise web.HTTPBadRequest(text=f"That is not a vote: {error}") from error
        listener = _listener(ballot.listener)
        first, second = map(VotedExcerpt.of, self._turn(listener, ballot.trial).sides)
        now = datetime.now().astimezone().isoformat(timespec="seconds")
        vote = Vote(FORMAT, now, listener, self._seed, first, second, ballot.answer)
        await asyncio.to_thread(append_json, self._votes_file, vote)
        return web.json_response({"stored": True})

    def _turns(self, listener: str) -> list[Turn]:
        return schedule(list(self._windows), self._seed, listener)

    def _turn(self, listener: str, token: str) -> Turn:
        for turn in self._turns(listener):
            if turn.token == token:
                return turn
        raise web.HTTPNotFound(text="The test has changed. Reload the page.")


def _listener(text: str) -> str:
    """One name, however it is typed on coming back."""
    name = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    if not 0 < len(name) <= MAX_NAME or not name.isprintable():
        raise web.HTTPBadRequest(text=f"Give a name of up to {MAX_NAME} characters.")
    return name
