"""Decides which HTTP connections and requests are answered."""

import asyncio
import hmac
import logging
import socket
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from urllib.parse import quote, urlsplit

from aiohttp import web

from monitor.model.config import HttpConfig
from monitor.outputs.sockets import is_loopback, split_address

COOKIE_S = 365 * 86_400
NEEDS_TOKEN = (
    "This monitor needs its token. Open the link that `setwatch link -c CONFIG` prints, "
    "or send the header `Authorization: Bearer TOKEN`.\n"
)
LOCKED_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'; "
    "form-action 'self'; frame-ancestors 'none'"
)


class AccessControl:
    def __init__(self, settings: HttpConfig) -> None:
        self._token = settings.token
        # Browsers share cookies between a host's ports, and one machine may watch two booths.
        self._cookie_name = f"setwatch_{split_address('http.listen', settings.listen)[1]}"
        self._cookie = hmac.new(_bytes(self._token or ""), b"cookie", "sha256").hexdigest()

    def check(self, request: web.Request) -> None:
        """Raises the answer, unless the request may go on."""
        if _is_from_another_page(request):
            raise web.HTTPForbidden(text="A page from another origin may not use this monitor.\n")
        if self._token is None:
            # A name of someone else's can be pointed at loopback. It cannot bring a token along.
            if not _names_loopback(request.headers.get("Host", "localhost")):
                raise web.HTTPForbidden(
                    text="Use localhost or 127.0.0.1. Any other Host needs `token` under [http].\n"
                )
        elif request.path == "/" and _same(request.query.get("token", "").strip(), self._token):
            onward = web.HTTPSeeOther("./")  # takes the token out of the address bar
            onward.set_cookie(
                self._cookie_name, self._cookie, max_age=COOKIE_S, httponly=True, samesite="Lax"
            )
            raise onward
        elif not self._is_trusted(request, self._token):
            raise _needs_token(request)

    def _is_trusted(self, request: web.Request, token: str) -> bool:
        scheme, _, given = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() == "bearer" and _same(given.strip(), token):
            return True
        return _same(request.cookies.get(self._cookie_name, ""), self._cookie)


def page_links(settings: HttpConfig) -> tuple[list[str], str | None]:
    """The addresses, and why no phone can use them if so. They hold the token: never log them."""
    host, port = split_address("http.listen", settings.listen)
    hosts, obstacle = [host], None
    if is_loopback(host):
        token = "" if settings.token else ", run `setwatch keys -c CONFIG`,"
        obstacle = f'set listen = "0.0.0.0:{port}" under [http]{token} and restart the daemon'
    elif host in ("*", "0.0.0.0", "::") and not (hosts := _own_addresses()):
        hosts, obstacle = ["localhost"], "connect this machine to a network"
    query = f"?token={quote(settings.token, safe='')}" if settings.token else ""
    links = [f"http://{f'[{each}]' if ':' in each else each}:{port}/{query}" for each in hosts]
    return links, obstacle


def _own_addresses() -> list[str]:
    import psutil

    up = {name for name, status in psutil.net_if_stats().items() if status.isup}
    return [
        each.address
        for name, addresses in psutil.net_if_addrs().items()
        for each in addresses
        if name in up and each.family is socket.AF_INET and not is_loopback(each.address)
    ]


def _needs_token(request: web.Request) -> web.HTTPUnauthorized:
    headers = {"WWW-Authenticate": "Bearer"}
    if "text/html" not in request.headers.get("Accept", ""):
        return web.HTTPUnauthorized(text=NEEDS_TOKEN, headers=headers)
    page = (files("monitor.outputs.web") / "locked.html").read_text(encoding="utf-8")
    headers["Content-Security-Policy"] = LOCKED_POLICY
    return web.HTTPUnauthorized(text=page, content_type="text/html", headers=headers)


def _is_from_another_page(request: web.Request) -> bool:
    headers = request.headers
    if "Origin" in headers:
        return headers["Origin"].lower().partition("://")[2] != headers.get("Host", "?").lower()
    follows_link = request.path == "/" and headers.get("Sec-Fetch-Dest") == "document"
    return headers.get("Sec-Fetch-Site") in ("cross-site", "same-site") and not follows_link


def _names_loopback(host: str) -> bool:
    try:
        return "@" not in host and is_loopback(urlsplit(f"//{host}").hostname or "")
    except ValueError:
        return False


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(_bytes(given), _bytes(secret))


def _bytes(text: str) -> bytes:
    return text.encode(errors="replace")


# Serves HTTP to a bounded number of connections, and closes those that are too slow.

MAX_CONNECTIONS = 160
REQUEST_S = 10.0  # for a first request's head, and for any body
IDLE_S = 3600
SEND_BUFFER_BYTES = 64 << 10
CHUNK_BYTES = 32 << 10
ACCEPT_AGAIN_S = 0.1
SHUTDOWN_S = 0.2


@dataclass(order=True)
class _Connection:
    """The least is the first to go when there is no room."""

    admitted: bool
    active_at: float


class Connections:
    def __init__(self) -> None:
        self.cut = Counter({"no_room": 0, "slow": 0})
        self._open: dict[asyncio.Transport, _Connection] = {}

    def note(self, transport: asyncio.Transport | None) -> None:
        """It has been let in, and is in use."""
        if transport in self._open:
            self._open[transport] = _Connection(True, time.monotonic())

    async def send(
        self, request: web.Request, body: Sequence[bytes], headers: Mapping[str, str]
    ) -> web.StreamResponse:
        """A large answer, in pieces. Its connection counts as slow only if it stops reading."""
        response = web.StreamResponse(headers=headers)
        response.content_length = sum(map(len, body))
        await response.prepare(request)
        for piece in body:
            for start in range(0, len(piece), CHUNK_BYTES):
                self.note(request.transport)
                await response.write(piece[start : start + CHUNK_BYTES])
        return response

    async def serve(self, app: web.Application, listener: socket.socket) -> None:
        # aiohttp's logs quote the request line, and the link for the phone carries the token.
        disabled = logging.Logger("disabled")
        disabled.disabled = True
        runner = web.AppRunner(
            app,
            access_log=None,
            logger=disabled,
            auto_decompress=False,
            keepalive_timeout=IDLE_S,
            shutdown_timeout=SHUTDOWN_S,
        )
        await runner.setup()
        assert runner.server
        listener.setblocking(False)
        try:
            await asyncio.gather(self._accept(listener, runner.server), self._sweep())
        finally:
            await runner.cleanup()

    async def _accept(self, listener: socket.socket, server: web.Server) -> None:
        loop = asyncio.get_running_loop()
        while True:
            try:
                link, _ = await loop.sock_accept(listener)
                link.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, SEND_BUFFER_BYTES)
                transport, _ = await loop.connect_accepted_socket(server, link)
            except OSError:  # the peer has gone, or there is no descriptor to spare
                await asyncio.sleep(ACCEPT_AGAIN_S)
                continue
            self._forget_closed()
            if len(self._open) >= MAX_CONNECTIONS:
                self._cut_off(min(self._open, key=self._open.__getitem__), "no_room")
            self._open[transport] = _Connection(False, time.monotonic())

    async def _sweep(self) -> None:
        while True:
            await asyncio.sleep(REQUEST_S / 10)
            self._forget_closed()
            for transport, connection in list(self._open.items()):
                is_behind = not connection.admitted or transport.get_write_buffer_size() > 0
                if is_behind and time.monotonic() - connection.active_at > REQUEST_S:
                    self._cut_off(transport, "slow")

    def _forget_closed(self) -> None:
        for transport in list(self._open):
            if transport.is_closing() and not transport.get_write_buffer_size():
                del self._open[transport]

    def _cut_off(self, transport: asyncio.Transport, reason: str) -> None:
        del self._open[transport]
        transport.abort()
        self.cut[reason] += 1
