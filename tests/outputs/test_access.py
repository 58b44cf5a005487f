import contextlib
import http.client
import json
import socket
import tomllib

import pytest
import zmq
from msgspec.structs import replace
from pythonosc.osc_message_builder import OscMessageBuilder

from monitor.model.config import Config, ZmqConfig
from monitor.model.documents import convert
from monitor.model.errors import InputError
from monitor.outputs.sockets import check_exposure, present_key
from monitor.outputs.tail import subscribe
from monitor.outputs.web import routes, server
from monitor.outputs.web import routes as feed
from tests.daemon import Daemon, free_port, setwatch
from tests.outputs.threaded_daemon import ThreadedDaemon
from tests.rig import wait_until

pytestmark = pytest.mark.live

TOKEN = "0123456789-a+long/token="
HEARTBEAT = b'{"type": "heartbeat"}'
UPGRADE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "c2l4dGVlbiBieXRlIGtleQ==",
}
EVERYTHING = [
    ("/", None, {}),
    ("/metrics", None, {}),
    ("/api/state", None, {}),
    ("/api/tonight", None, {}),
    ("/api/live", None, UPGRADE),
    ("/api/events", HEARTBEAT, {}),
    ("/api/acknowledge", b"", {}),
    ("/api/mute", b'{"duration_s": 0}', {}),
]


def ask(port, path, body=None, headers=None):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=20)) as link:
        link.request("GET" if body is None else "POST", path, body, headers or {})
        return link.getresponse()


def statuses(port, headers):
    return {ask(port, path, body, own | headers).status for path, body, own in EVERYTHING}


def dial(port, text=b"", receive_buffer=None):
    link = socket.socket()
    if receive_buffer:
        link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, receive_buffer)
    link.settimeout(20)
    link.connect(("127.0.0.1", port))
    link.sendall(text)
    return link


def hung_up(link):
    with contextlib.suppress(ConnectionError):
        while link.recv(65_536):
            pass
    return True


@pytest.fixture(scope="module")
def running():
    with ThreadedDaemon() as running:
        yield running


@pytest.mark.parametrize(
    "headers",
    [
        {},
        {"Content-Type": "text/plain"},
        {"Content-Type": "application/x-www-form-urlencoded"},
        {"Host": "localhost:2222", "Origin": "http://localhost:2222"},
        {"Host": "[::1]:9470"},
    ],
)
def test_programs_and_the_page_itself_need_nothing_on_loopback(running, headers):
    assert statuses(running.port, headers) == {200, 101}


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": "rebound.example", "Origin": "http://rebound.example"},
        {"Host": "127.0.0.1.example"},
        {"Host": "localhost.example:9470"},
    ],
)
def test_another_origin_or_host_can_neither_read_nor_post(running, headers):
    accepted = running.metric("setwatch_events_total")
    assert statuses(running.port, headers) == {403}
    assert running.metric("setwatch_events_total") == accepted


def test_a_post_to_the_zeromq_port_does_not_pass_for_an_event(running):
    accepted = running.metric("setwatch_events_total")
    # In ZeroMQ's first protocol, "P" is the length of a frame, and the next frame is an event.
    post = b"POST /".ljust(1 + ord("P"), b"a") + bytes([len(HEARTBEAT) + 1, 0]) + HEARTBEAT
    with dial(int(running.config.zmq.events.rpartition(":")[2]), post) as link:
        assert hung_up(link)
    assert running.metric("setwatch_events_total") == accepted


@pytest.mark.parametrize("body", [b"[", b"{}", b'{"duration_s": 1e9}', b"\xff", b"[" * 100_000])
def test_a_nonsense_mute_is_refused(running, body):
    assert ask(running.port, "/api/mute", body).status == 400


@pytest.mark.parametrize("host", ["0.0.0.0", "[::]", "*", "eth0", "booth.local", "127.0.0.1.test"])
def test_nothing_listens_beyond_loopback_unguarded(host):
    secret = zmq.curve_keypair()[1].decode()
    for tables, fix in [
        ({"http": {"listen": f"{host}:1"}}, "`token`"),
        ({"zmq": {"publish": f"tcp://{host}:1"}}, "`clients`"),
        ({"zmq": {"events": f"tcp://{host}:1", "secret_key": secret}}, "`clients`"),
        ({"osc": [{"role": "ai", "listen": f"{host}:1"}]}, "`osc_senders`"),
    ]:
        with pytest.raises(InputError, match=fix):
            check_exposure(convert(tables, Config))


@pytest.mark.parametrize("table", [{"http": {"token": "hush"}}, {"zmq": {"secret_key": "#" * 40}}])
def test_a_bad_secret_is_refused_and_not_repeated(table):
    with pytest.raises(ValueError, match="setwatch keys") as refusal:
        convert(table, Config)
    assert "hush" not in str(refusal.value) and "###" not in str(refusal.value)


def test_the_daemon_refuses_to_start_unguarded(tmp_path):
    daemon = Daemon(tmp_path, {"http": {"listen": f"0.0.0.0:{free_port()}"}})
    assert "setwatch keys" in setwatch("demo", "-c", daemon.config_file, status=2).stderr


def test_beyond_loopback_the_token_opens_everything_and_is_kept_nowhere(tmp_path):
    port, keys = free_port(), tomllib.loads(setwatch("keys").stdout)
    tables = {"http": {"listen": f"0.0.0.0:{port}", "token": TOKEN}, "zmq": keys["zmq"]}
    with Daemon(tmp_path, tables, command=["demo"]) as daemon:
        assert statuses(port, {}) == {401}
        assert statuses(port, {"Authorization": f"Bearer {TOKEN[:-1]}\xe9"}) == {401}
        assert statuses(port, {"Authorization": f"Bearer {TOKEN}", "Host": "pi"}) == {200, 101}
        for path in "/?token=wrong", "/report", "/clips/run/clips/0001-silence-master.wav":
            assert ask(port, path).status == 401

        links = setwatch("link", "-c", daemon.config_file).stdout
        assert "127.0.0.1" not in links
        traded = ask(port, links.splitlines()[0].partition(f":{port}")[2])
        assert (traded.status, traded.headers["Location"]) == (303, "./")
        assert "HttpOnly" in traded.headers["Set-Cookie"]
        cookie = {"Cookie": traded.headers["Set-Cookie"].partition(";")[0]}
        assert statuses(port, cookie) == {200, 101}
        assert statuses(port, cookie | {"Origin": "http://127.0.0.1:1"}) == {403}

        with dial(port, f"GET /?token={TOKEN} HTTP/9 \0\r\n\r\n".encode()) as broken:
            assert hung_up(broken)
        daemon.stop()
    kept = [daemon.log_file, *(path for path in daemon.runs()[0].rglob("*") if path.is_file())]
    for secret in TOKEN[:12], keys["zmq"]["secret_key"]:
        assert not [path for path in kept if secret.encode() in path.read_bytes()]


def test_beyond_loopback_zeromq_and_osc_hear_only_listed_clients():
    (daemon_public, daemon_secret), (public, secret), (_, stranger) = (
        [key.decode() for key in zmq.curve_keypair()] for _ in range(3)
    )
    ports = {"publish": free_port(), "events": free_port()}
    addresses = {key: f"tcp://*:{port}" for key, port in ports.items()}
    osc_port = free_port(socket.SOCK_DGRAM)
    with ThreadedDaemon(
        zmq=addresses | {"secret_key": daemon_secret, "clients": [public]},
        osc=[{"role": "ai", "listen": f"0.0.0.0:{osc_port}"}],
        access={"osc_senders": ["127.0.0.2"]},
    ) as running:
        listed = ZmqConfig(secret_key=secret, server_key=daemon_public)
        for settings in listed, running.config.zmq:
            messages = subscribe(addresses["publish"], settings)
            wait_until(messages.__next__, "a message")
            messages.close()
        for settings in ZmqConfig(), replace(listed, secret_key=stranger):
            with contextlib.closing(subscribe(addresses["publish"], settings)) as messages:
                assert next(messages) is None

        with zmq.Context() as context, contextlib.ExitStack() as links:
            for key, owner in (None, "none"), (stranger, "none"), (secret, "human"):
                link = links.enter_context(context.socket(zmq.PUSH))
                link.linger = 0
                if key:
                    present_key(link, "", replace(listed, secret_key=key))
                link.connect(f"tcp://127.0.0.1:{ports['events']}")
                with contextlib.suppress(zmq.Again):
                    link.send_json({"type": "owner", "owner": owner}, zmq.NOBLOCK)
            wait_until(lambda: running.state()["owner"] == "human", "the listed client's event")
        assert running.metric("setwatch_events_total") == 1

        with socket.socket(type=socket.SOCK_DGRAM) as sender:
            packet = OscMessageBuilder("/play").build().dgram
            sender.sendto(packet, ("127.0.0.1", osc_port))
            wait_until(lambda: running.metric("setwatch_refused_osc_packets_total"), "a refusal")
            assert running.metric("setwatch_events_total") == 1
            running.reload(access={"osc_senders": ["127.0.0.0/24"]})
            sender.sendto(packet, ("127.0.0.1", osc_port))
            wait_until(lambda: running.metric("setwatch_events_total") == 2, "the listed sender")


def test_idle_and_slow_senders_are_cut_off_and_keep_nobody_out(monkeypatch):
    monkeypatch.setattr(server, "MAX_CONNECTIONS", 20)
    for module in server, routes:
        monkeypatch.setattr(module, "REQUEST_S", 0.7)
    head = b"POST /api/events HTTP/1.1\r\nHost: localhost\r\n"
    with ThreadedDaemon() as running, contextlib.ExitStack() as held:
        regular = http.client.HTTPConnection("127.0.0.1", running.port)
        held.callback(regular.close)

        def beat():
            regular.request("POST", "/api/events", HEARTBEAT)
            return json.load(regular.getresponse())

        assert beat()
        slow_body = held.enter_context(dial(running.port, head + b"Content-Length: 9\r\n\r\n{"))
        assert b"408" in slow_body.recv(100)
        idle = [held.enter_context(dial(running.port, head * (n % 2))) for n in range(60)]
        assert all(map(hung_up, idle))
        assert beat()
        for reason in "no_room", "slow":
            assert running.metric("setwatch_http_connections_cut_total", reason=reason) > 0


def test_fifty_pages_that_never_read_are_skipped_then_dropped(monkeypatch):
    monkeypatch.setattr(server, "SEND_BUFFER_BYTES", 1024)
    monkeypatch.setattr(server, "REQUEST_S", 1.5)
    monkeypatch.setattr(feed, "MAX_PAGES", 51)
    headers = "".join(f"{name}: {value}\r\n" for name, value in UPGRADE.items())
    join = f"GET /api/live HTTP/1.1\r\nHost: localhost\r\n{headers}\r\n".encode()
    with ThreadedDaemon() as running, contextlib.ExitStack() as held:
        reader = held.enter_context(dial(running.port, join))
        for _ in range(50):
            held.enter_context(dial(running.port, join, receive_buffer=1024))

        def pages(count):
            assert reader.recv(1 << 20)
            return running.metric("setwatch_pages") == count

        wait_until(lambda: pages(51), "all the pages")
        assert ask(running.port, "/api/live", None, UPGRADE).status == 503
        wait_until(lambda: pages(1), "only the page that reads")
        assert running.metric("setwatch_queue_drops_total", queue="pages") >= 50
