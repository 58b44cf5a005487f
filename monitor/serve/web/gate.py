"""Decides which HTTP requests are answered."""

import hmac
import socket
from urllib.parse import quote, urlsplit

from aiohttp import web

from monitor.config.serve import Http
from monitor.serve.addresses import is_loopback, split_address

COOKIE_S = 365 * 86_400
NEEDS_TOKEN = (
    "This monitor needs its token. Open the link that `setwatch link -c CONFIG` prints, "
    "or send the header `Authorization: Bearer TOKEN`.\n"
)


class Gate:
    def __init__(self, settings: Http) -> None:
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
        elif request.path == "/" and _same(request.query.get("token", ""), self._token):
            onward = web.HTTPSeeOther("./")  # takes the token out of the address bar
            onward.set_cookie(
                self._cookie_name, self._cookie, max_age=COOKIE_S, httponly=True, samesite="Lax"
            )
            raise onward
        elif not self._is_trusted(request, self._token):
            raise web.HTTPUnauthorized(text=NEEDS_TOKEN, headers={"WWW-Authenticate": "Bearer"})

    def _is_trusted(self, request: web.Request, token: str) -> bool:
        scheme, _, given = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() == "bearer" and _same(given.strip(), token):
            return True
        return _same(request.cookies.get(self._cookie_name, ""), self._cookie)


def page_links(settings: Http) -> list[str]:
    """The addresses for a browser or a phone. They hold the token, so must not be logged."""
    host, port = split_address("http.listen", settings.listen)
    hosts = _own_addresses() if host in ("*", "0.0.0.0", "::") else [host]
    query = f"?token={quote(settings.token, safe='')}" if settings.token else ""
    return [f"http://{f'[{each}]' if ':' in each else each}:{port}/{query}" for each in hosts]


def _own_addresses() -> list[str]:
    import psutil

    addresses = [each for interface in psutil.net_if_addrs().values() for each in interface]
    found = [each.address for each in addresses if each.family is socket.AF_INET]
    return sorted(found, key=is_loopback)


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
