"""Puts a live run's listeners and outputs together."""

import socket
import sys
from contextlib import ExitStack
from functools import partial

import structlog
import zmq

from monitor.config import Config
from monitor.config.control import OscPort
from monitor.notify.notifier import Notifier
from monitor.serve.addresses import check_exposure, inet_is_local
from monitor.serve.announcer import Announcer
from monitor.serve.curve import admit_listed_clients
from monitor.serve.inbox import Inbox
from monitor.serve.log import lines
from monitor.serve.narrator import Narrator
from monitor.serve.network import Job, Network
from monitor.serve.prometheus.exporter import Exporter
from monitor.serve.prometheus.series import Series
from monitor.serve.receivers import receive_events, receive_osc
from monitor.serve.senders import GuardedSocket, Senders
from monitor.serve.sockets import bind_inet, bind_zmq
from monitor.serve.state import State
from monitor.serve.web.board import Board
from monitor.serve.web.connections import Connections
from monitor.serve.web.feed import Feed
from monitor.serve.web.gate import Gate, page_links
from monitor.serve.web.routes import api_routes, make_app, page_routes

log = structlog.get_logger()


class Outputs:
    """Claims its addresses at once, and answers on them from the first state on."""

    def __init__(self, config: Config, held: ExitStack) -> None:
        check_exposure(config)
        self.inbox = Inbox(config.taps.decks)
        self.exporter = Exporter(config)
        self._held = held
        self._network: Network | None = None
        self._notifier = Notifier(config)
        held.callback(self._notifier.close)
        self._board = Board(config, self._notifier)
        self._connections = Connections()
        self._feed = Feed(self._board, self._connections)
        self._senders = Senders(config.access.osc_senders)
        self._listeners = self._notifier, self._board, self.exporter

        context: zmq.Context[zmq.Socket[bytes]] = zmq.Context()
        held.callback(context.destroy)
        http = bind_inet(socket.SOCK_STREAM, "http.listen", config.http.listen, held)
        admit_listed_clients(context, config.zmq, held)
        publisher = bind_zmq(context, zmq.PUB, "publish", config.zmq, held)
        puller = bind_zmq(context, zmq.PULL, "events", config.zmq, held)
        routes = api_routes(self._board, self.inbox, self.exporter.registry)
        routes += page_routes(self._feed, self._notifier)
        app = make_app(Gate(config.http), self._connections, routes)
        self._jobs: list[Job] = [
            partial(self._connections.serve, app, http),
            self._feed.broadcast,
            partial(receive_events, puller, self.inbox),
            *(
                partial(receive_osc, self._bind_osc(osc), osc.port, self.inbox)
                for osc in config.osc
            ),
        ]

        self.announcer = Announcer(publisher, [*self._listeners, Narrator()])
        held.callback(self.announcer.close)
        self._export_own_health()
        self._export_notifications()

    @property
    def alive(self) -> bool:
        return self.announcer.alive and (self._network is None or self._network.alive)

    def open(self, first: State) -> None:
        for listener in self._listeners:
            listener.on_state(first)
        self._network = Network(self._jobs)
        self._held.callback(self._network.close)
        config = self._board.config
        log.info(
            "listening",
            page=f"http://{config.http.listen}/",
            publish=config.zmq.publish,
            events=config.zmq.events,
        )
        if config.http.token:
            log.info("the page needs its token; `setwatch link` prints a link for the phone")
            if sys.stderr.isatty():  # anywhere else, it would be kept
                lines.msg(f"For the phone: {page_links(config.http)[0]}")

    def configure(self, config: Config) -> None:
        """Take up a reloaded config."""
        self._board.config = config
        self._notifier.configure(config)
        self._senders.allow(config.access.osc_senders)

    def _bind_osc(self, osc: OscPort) -> socket.socket:
        link = bind_inet(socket.SOCK_DGRAM, "osc.listen", osc.listen, self._held)
        if inet_is_local("osc.listen", osc.listen):
            return link
        return self._held.enter_context(GuardedSocket(link, self._senders))

    def _export_own_health(self) -> None:
        inbox, announcer, feed = self.inbox, self.announcer, self._feed
        self.exporter.queues |= {"events": inbox.__len__, "announcements": announcer.__len__}
        self.exporter.drops |= {
            "announcements": lambda: announcer.dropped,
            "log": lambda: lines.dropped,
            "pages": lambda: feed.skipped,
        }
        self.exporter.extras += [
            Series("events", "Events accepted.", lambda _: inbox.accepted),
            Series("refused_events", "Events refused.", lambda _: inbox.refused, "reason"),
            Series(
                "undurable_announcements",
                "Facts announced before the disk had them.",
                lambda _: announcer.undurable,
            ),
            Series(
                "http_connections_cut",
                "HTTP connections that the daemon hung up on.",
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
        notifier, counts = self._notifier, self._notifier.counts
        self.exporter.queues["notifications"] = lambda: sum(map(len, notifier.couriers))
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
                lambda _: notifier.doors.opens_at is None,
            ),
            Series("notifications_muted", "1 while muted.", lambda _: notifier.muted_s > 0),
        ]
