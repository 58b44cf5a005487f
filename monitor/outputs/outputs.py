"""Puts a live run's listeners and outputs together."""

import asyncio
import contextlib
import socket
import sys
import threading
from collections.abc import Callable, Coroutine, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import structlog
import zmq

from monitor.model.config import Config
from monitor.outputs.log import lines
from monitor.outputs.night_report import NightReports
from monitor.outputs.notify.digest import send_digests
from monitor.outputs.notify.notifier import Notifier
from monitor.outputs.prometheus import Exporter, Series
from monitor.outputs.publisher import FactLogger, Publisher
from monitor.outputs.sockets import (
    admit_listed_clients,
    bind_inet,
    bind_osc,
    bind_zmq,
    check_exposure,
)
from monitor.outputs.state import State
from monitor.outputs.web.history import history_routes
from monitor.outputs.web.routes import Feed, api_routes, make_app, page_routes
from monitor.outputs.web.server import AccessControl, Connections, page_links
from monitor.outputs.web.state import PageState
from monitor.outputs.web.tonight import Tonight
from monitor.sources.inbox import Inbox
from monitor.sources.receivers import Senders, receive_events, receive_osc
from monitor.store.format import Mode

Job = Callable[[], Coroutine[Any, Any, None]]


class Network:
    def __init__(self, jobs: Sequence[Job]) -> None:
        self._loop = asyncio.new_event_loop()
        self._task = self._loop.create_task(_together(jobs))
        self._thread = threading.Thread(target=self._work, name="network", daemon=True)
        self._thread.start()

    @property
    def alive(self) -> bool:
        return self._thread.is_alive()

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._task.cancel)
        self._thread.join(timeout=2)

    def _work(self) -> None:
        with contextlib.suppress(asyncio.CancelledError):
            self._loop.run_until_complete(self._task)


async def _together(jobs: Sequence[Job]) -> None:
    async with asyncio.TaskGroup() as group:
        for job in jobs:
            group.create_task(job())


log = structlog.get_logger()


class Outputs:
    """Claims its addresses at once, and answers on them from the first state on."""

    def __init__(
        self, config: Config, mode: Mode, held: ExitStack, save: Callable[[float], None]
    ) -> None:
        """`save` is the notifier's."""
        check_exposure(config)
        self.inbox = Inbox(config.taps.decks)
        self.exporter = Exporter(config)
        self._held = held
        self._network: Network | None = None
        self.notifier = Notifier(config, save)
        held.callback(self.notifier.close)
        self._page_state = PageState(config, self.notifier)
        self._connections = Connections()
        self._feed = Feed(self._page_state, self._connections)
        self._senders = Senders(config.access.osc_senders)
        self._listeners = self.notifier, self._page_state, self.exporter

        context: zmq.Context[zmq.Socket[bytes]] = zmq.Context()
        held.callback(context.destroy)
        http = bind_inet(socket.SOCK_STREAM, "http.listen", config.http.listen, held)
        admit_listed_clients(context, config.zmq, held)
        publisher = bind_zmq(context, zmq.PUB, "publish", config.zmq, held)
        puller = bind_zmq(context, zmq.PULL, "events", config.zmq, held)
        routes = api_routes(self._page_state, self.inbox, self.exporter.registry)
        routes += page_routes(self._feed, self.notifier)
        reports = NightReports(config, mode)
        routes += history_routes(Tonight(config), reports, self._page_state, self._connections)
        app = make_app(AccessControl(config.http), self._connections, routes)
        self._jobs: list[Job] = [
            partial(self._connections.serve, app, http),
            self._feed.broadcast,
            reports.serve,
            partial(send_digests, self.notifier, reports),
            partial(receive_events, puller, self.inbox),
            *(
                partial(receive_osc, bind_osc(osc, self._senders, held), osc.port, self.inbox)
                for osc in config.osc
            ),
        ]

        displays = self._page_state, self.exporter
        self.publisher = Publisher(publisher, (self.notifier, FactLogger()), displays)
        held.callback(self.publisher.close)
        self._export_own_health()
        self._export_notifications()

    @property
    def alive(self) -> bool:
        return self.publisher.alive and (self._network is None or self._network.alive)

    def open(self, first: State) -> None:
        for listener in self._listeners:
            listener.on_state(first)
        self._network = Network(self._jobs)
        self._held.callback(self._network.close)
        config = self._page_state.config
        log.info(
            "listening",
            page=f"http://{config.http.listen}/",
            publish=config.zmq.publish,
            events=config.zmq.events,
        )
        if config.http.token:
            log.info("the page needs its token; `setwatch link` prints a link for the phone")
            if sys.stderr.isatty():  # anywhere else, it would be kept
                links, obstacle = page_links(config.http)
                lines.msg(f"For {'this machine' if obstacle else 'the phone'}: {links[0]}")

    def configure(self, config: Config) -> None:
        """Take up a reloaded config."""
        self._page_state.config = config
        self.notifier.configure(config)
        self._senders.allow(config.access.osc_senders)

    def _export_own_health(self) -> None:
        inbox, publisher, feed = self.inbox, self.publisher, self._feed
        self.exporter.queues |= {"events": inbox.__len__, "announcements": publisher.__len__}
        self.exporter.drops |= {
            "announcements": lambda: publisher.dropped,
            "log": lambda: lines.dropped,
            "pages": lambda: feed.skipped,
        }
        self.exporter.extras += [
            Series("events", "Events accepted.", lambda _: inbox.accepted),
            Series(
                "refused_events",
                "Events refused, as `invalid` or for `overload`.",
                lambda _: inbox.refused,
                "reason",
            ),
            Series(
                "undurable_announcements",
                "Facts announced before the disk had them.",
                lambda _: publisher.undurable,
            ),
            Series(
                "http_connections_cut",
                "HTTP connections that were cut, as `slow` or with `no_room`.",
                lambda _: self._connections.cut,
                "reason",
            ),
            Series(
                "refused_osc_packets",
                "OSC from a sender that is not listed.",
                lambda _: self._senders.refused,
            ),
        ]
        self.exporter.gauges += [Series("pages", "Booth pages open.", lambda _: len(feed.pages))]

    def _export_notifications(self) -> None:
        notifier, counts = self.notifier, self.notifier.counts
        self.exporter.queues["notifications"] = lambda: sum(map(len, notifier.deliveries))
        self.exporter.drops["notifications"] = lambda: counts.dropped
        self.exporter.extras += [
            Series("notifications", "Notifications sent.", lambda _: dict(counts.sent), "receiver"),
            Series(
                "notification_retries",
                "Attempts that failed, and were made again.",
                lambda _: dict(counts.retried),
                "receiver",
            ),
            Series(
                "notification_failures",
                "Notifications given up on.",
                lambda _: dict(counts.failed),
                "receiver",
            ),
        ]
        self.exporter.gauges += [
            Series(
                "venue_open",
                "1 within the opening hours, or if none are set.",
                lambda _: notifier.opening_hours.opens_at is None,
            ),
            Series("notifications_muted", "1 while muted.", lambda _: notifier.muted_s > 0),
        ]
