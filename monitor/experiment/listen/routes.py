"""The listening test's routes. Nothing that they send names a system, a run or a track."""

import asyncio
import hmac
import socket
import sys
import traceback
import unicodedata
from datetime import datetime
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlencode

import msgspec
import soundfile
from aiohttp import web
from aiohttp.typedefs import Handler

from monitor.experiment.listen.trials import ExcerptWindow, Trial, Turn, excerpts, schedule
from monitor.experiment.listen.votes import (
    FORMAT,
    Vote,
    VoteAnswer,
    VotedExcerpt,
    latest_votes,
    read_votes,
)
from monitor.model.config import HttpConfig
from monitor.model.documents import append_json
from monitor.model.errors import InputError, RunError
from monitor.model.schema import Record
from monitor.model.words import printable
from monitor.outputs.web.server import AccessControl, Connections
from monitor.report.pages import render

MAX_NAME = 64
MAX_BODY_BYTES = 4096
CACHED_TRIALS = 8
HEADERS = {"Cache-Control": "no-store", "X-Frame-Options": "DENY", "Referrer-Policy": "same-origin"}
SEE_TERMINAL = "The cause is in setwatch's terminal."
NEEDS_LINK = "Open the whole link that you were given for this listening test."

T = TypeVar("T")


class VoteRequest(Record, frozen=True):
    trial: str
    answer: VoteAnswer


class JoinRequest(Record, frozen=True):
    name: str


class ListeningTest:
    """With a `token`, each request needs its listener's key, which is made from that token."""

    def __init__(
        self, windows: dict[Trial, ExcerptWindow], seed: int, votes_file: Path, token: str | None
    ) -> None:
        self._windows = windows
        self._seed = seed
        self._votes_file = votes_file
        self._token = token
        self._names: set[str] = set()  # taken, though they may have no vote yet
        self._page = render("experiment/listen.html", max_name=MAX_NAME)
        self._excerpts = lru_cache(CACHED_TRIALS)(lambda trial: excerpts(trial, windows[trial]))
        self._cutting = asyncio.Lock()
        self._connections = Connections()

    def invite(self, name: str) -> str:
        """The query of one listener's own link."""
        listener = listener_name(name)
        if listener in self._names:
            raise ValueError(f"two listeners are called {listener!r}; give each their own name")
        self._names.add(listener)
        key = self._key(listener)
        return urlencode({"listener": listener} | ({"key": key} if key else {}))

    async def serve(self, listener: socket.socket) -> None:
        app = web.Application(client_max_size=MAX_BODY_BYTES, middlewares=[self._guard])
        app.router.add_get("/", self._show_page)
        app.router.add_get("/api/trials", self._list_trials)
        app.router.add_get("/audio/{trial}/{side:[12]}.flac", self._send_audio)
        app.router.add_post("/api/listeners", self._take_name)
        app.router.add_post("/api/votes", self._take_vote)
        await self._connections.serve(app, listener)

    def _key(self, listener: str) -> str | None:
        """It opens neither another listener's answers nor a daemon that has the same token."""
        if self._token is None:
            return None
        message = f"listener {listener}".encode(errors="replace")
        return hmac.new(self._token.encode(), message, "sha256").hexdigest()[:32]

    def _check_access(self, request: web.Request) -> None:
        key = self._key(_folded(request.query.get("listener", "")))
        headers = request.headers.copy()
        headers["Authorization"] = f"Bearer {printable(request.query.get('key', ''))}"
        try:
            AccessControl(HttpConfig(token=key)).check(request.clone(headers=headers))
        except web.HTTPUnauthorized as refusal:
            raise web.HTTPUnauthorized(text=NEEDS_LINK) from refusal

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        self._check_access(request)
        self._connections.note(request.transport)
        try:
            return await handler(request)
        except (web.HTTPException, web.RequestPayloadError, ConnectionError):
            raise
        except Exception as error:
            # The cause names a run, so it goes to the terminal and not to the listener.
            if isinstance(error, InputError | RunError | OSError | soundfile.LibsndfileError):
                print(f"setwatch: {printable(str(error))}", file=sys.stderr, flush=True)
            else:
                traceback.print_exc()
            raise web.HTTPInternalServerError(text=SEE_TERMINAL) from error

    async def _show_page(self, _: web.Request) -> web.Response:
        return web.Response(text=self._page, content_type="text/html", headers=HEADERS)

    async def _take_name(self, request: web.Request) -> web.Response:
        """Reserves a name. If someone has it already, this offers one that nobody has."""
        asked = _listener((await _body(request, JoinRequest)).name)
        self._names |= {vote.listener for vote in read_votes(self._votes_file)[0]}
        numbered = (f"{asked[: MAX_NAME - 8].strip()} {number}" for number in count(2))
        free = asked
        while free in self._names:
            free = next(numbered)
        self._names.add(asked)
        return web.json_response({"asked": asked, "free": free}, headers=HEADERS)

    async def _list_trials(self, request: web.Request) -> web.Response:
        listener = _listener(request.query.get("listener", ""))
        cast, _ = latest_votes(read_votes(self._votes_file)[0], list(self._windows))
        trials = [
            {
                "id": turn.token,
                "answer": _answer(turn, cast.get(turn.trial, {}).get(listener)),
                "transition_s": self._windows[turn.trial].lead_in_s,
            }
            for turn in self._turns(listener)
        ]
        return web.json_response(trials, headers=HEADERS)

    async def _send_audio(self, request: web.Request) -> web.StreamResponse:
        listener = _listener(request.query.get("listener", ""))
        turn = self._turn(listener, request.match_info["trial"])
        async with self._cutting:
            files = await asyncio.to_thread(self._excerpts, turn.trial)
        audio = files[turn.sides[int(request.match_info["side"]) - 1].system]
        headers = HEADERS | {"Content-Type": "audio/flac"}
        return await self._connections.send(request, [audio], headers)

    async def _take_vote(self, request: web.Request) -> web.Response:
        listener = _listener(request.query.get("listener", ""))
        given = await _body(request, VoteRequest)
        first, second = map(VotedExcerpt.of, self._turn(listener, given.trial).sides)
        now = datetime.now().astimezone().isoformat(timespec="seconds")
        vote = Vote(FORMAT, now, listener, self._seed, first, second, given.answer)
        await asyncio.to_thread(append_json, self._votes_file, vote)
        return web.json_response({"stored": True}, headers=HEADERS)

    def _turns(self, listener: str) -> list[Turn]:
        return schedule(list(self._windows), self._seed, listener)

    def _turn(self, listener: str, token: str) -> Turn:
        for turn in self._turns(listener):
            if turn.token == token:
                return turn
        raise web.HTTPNotFound(text="The test has changed. Reload the page.")


def listener_name(text: str) -> str:
    """One name, however it is typed on coming back."""
    name = _folded(text)
    if not 0 < len(name) <= MAX_NAME or not name.isprintable():
        raise ValueError(f"give a name of up to {MAX_NAME} characters")
    return name


def _folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def _listener(text: str) -> str:
    try:
        return listener_name(text)
    except ValueError as error:
        raise web.HTTPBadRequest(text=f"Please {error}.") from error


async def _body(request: web.Request, schema: type[T]) -> T:
    try:
        return msgspec.json.decode(await request.read(), type=schema)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise web.HTTPBadRequest(text=f"That cannot be read: {error}") from error


def _answer(turn: Turn, vote: Vote | None) -> VoteAnswer | None:
    """By the sides as they are now, which another order seed may have swapped."""
    if vote is None:
        return None
    first, second = (take.system for take in turn.sides)
    return {first: VoteAnswer.FIRST, second: VoteAnswer.SECOND, None: VoteAnswer.NEITHER}[
        vote.preferred
    ]
