"""Everything at once that outsiders can do to a daemon. It runs as a process of its own."""

import asyncio
import itertools
import json
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress

import aiohttp
import zmq
import zmq.asyncio
from pythonosc.osc_message_builder import OscMessageBuilder

from tests import needs
from tests.daemon import free_port

PAGES = 50
DEAF_SUBSCRIBERS = 10
SCRAPES_PER_S = 20
BURST, BURST_EVERY_S = 100, 0.025  # 4,000 messages a second from each sender

USUAL = [
    {"type": "heartbeat"},
    {"type": "transport", "deck": "deck1", "playing": True, "position_s": 1, "rate": 1},
    {"type": "planned_silence", "duration_s": 0},
    {"type": "nonsense"},
]
SMALL = [*(json.dumps(event).encode() for event in USUAL), b"\xff\x00", b"[" * 5000]
LONG_GRID = {"type": "track", "deck": "deck2", "beats_s": [beat / 2 for beat in range(50_000)]}
ENDLESS_BUNDLE = b"#bundle\0" + bytes(8) + (-4).to_bytes(4, signed=True)
HUGE = [
    json.dumps(LONG_GRID).encode(),
    json.dumps({"type": "heartbeat", "padding": [{}] * 200_000}).encode(),
    b" " * 1_500_000,
]


def osc_port():
    return {"osc": [{"role": "ai", "listen": f"127.0.0.1:{free_port(socket.SOCK_DGRAM)}"}]}


@contextmanager
def crowd(daemon):
    """The daemon's config needs `osc_port()`."""
    command = [sys.executable, "-m", __name__, json.dumps(daemon.config)]
    with subprocess.Popen(command, cwd=needs.ROOT) as process:
        try:
            yield
            assert process.poll() is None, "a page was shut out, or a scrape failed"
        finally:
            process.kill()


async def _page(session):
    async with session.ws_connect("/api/live") as page:
        async for _ in page:
            pass
    raise ConnectionError("the page was closed")


async def _scrape(session):
    loop = asyncio.get_running_loop()
    while True:
        due = loop.time() + 1 / SCRAPES_PER_S
        async with session.get("/metrics", raise_for_status=True) as response:
            await response.read()
        await asyncio.sleep(due - loop.time())


async def _post(session, bodies):
    for body in itertools.cycle(bodies):
        with suppress(aiohttp.ClientError):  # the daemon may hang up on a body that is too long
            async with session.post("/api/events", data=body) as response:
                await response.read()


async def _push(context, address, bodies):
    with context.socket(zmq.PUSH) as link:
        link.sndhwm = 8 if bodies is HUGE else 1000
        link.connect(address)
        await _in_bursts(link.send, bodies)


async def _send_osc(address):
    message = OscMessageBuilder("/deck/1/volume")
    message.add_arg(0.5)
    host, port = address.split(":")
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as link:

        async def send(packet):
            link.sendto(packet, (host, int(port)))

        await _in_bursts(send, [message.build().dgram, ENDLESS_BUNDLE])


async def _in_bursts(send, bodies):
    for count, body in enumerate(itertools.cycle(bodies)):
        await send(body)
        if count % BURST == 0:
            await asyncio.sleep(BURST_EVERY_S)


async def _gather(config):
    context = zmq.asyncio.Context()
    deaf = [context.socket(zmq.SUB) for _ in range(DEAF_SUBSCRIBERS)]
    for subscriber in deaf:
        subscriber.rcvhwm, subscriber.rcvbuf = 1, 1024
        subscriber.connect(config["zmq"]["publish"])
        subscriber.subscribe(b"")
    async with aiohttp.ClientSession(f"http://{config['http']['listen']}") as session:
        await asyncio.gather(
            *(_page(session) for _ in range(PAGES)),
            _scrape(session),
            *(_post(session, bodies) for bodies in (SMALL, HUGE)),
            *(_push(context, config["zmq"]["events"], bodies) for bodies in (SMALL, HUGE)),
            _send_osc(config["osc"][0]["listen"]),
        )


if __name__ == "__main__":
    asyncio.run(_gather(json.loads(sys.argv[1])))
