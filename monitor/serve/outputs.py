"""Puts a live run's listeners and outputs together."""

import socket
from contextlib import ExitStack
from functools import partial

import structlog
import zmq

from monitor.config import Config
from monitor.serve.announcer import Announcer
from monitor.serve.board import Board
from monitor.serve.http import make_app
from monitor.serve.inbox import Inbox
from monitor.serve.log import lines
from monitor.serve.narrator import Narrator
from monitor.serve.network import Job, Network, serve_http
from monitor.serve.prometheus import Exporter
from monitor.serve.receivers import receive_events, receive_osc
from monitor.serve.series import Series
from monitor.serve.sockets import bind_inet, bind_zmq
from monitor.serve.state import State

log = structlog.get_logger()


class Outputs:
    """Claims its addresses at once, and answers on them from the first state on."""

    def __init__(self, config: Config, held: ExitStack) -> None:
        self.inbox = Inbox(config.taps.decks)
        self._config = config
        self._held = held
        self._network: Network | None = None
        self._board = Board()
        self.exporter = Exporter(config)

        context: zmq.Context[zmq.Socket[bytes]] = zmq.Context()
        held.callback(context.destroy)
        http = bind_inet(socket.SOCK_STREAM, "http.listen", config.http.listen, held)
        publisher = bind_zmq(context, zmq.PUB, "zmq.publish", config.zmq.publish, held)
        puller = bind_zmq(context, zmq.PULL, "zmq.events", config.zmq.events, held)
        app = make_app(self._board, self.inbox, self.exporter.registry)
        self._jobs: list[Job] = [
            partial(serve_http, app, http),
            partial(receive_events, puller, self.inbox),
        ]
        for osc in config.osc:
            link = bind_inet(socket.SOCK_DGRAM, "osc.listen", osc.listen, held)
            self._jobs.append(partial(receive_osc, link, osc.port, self.inbox))

        self.announcer = Announcer(publisher, [self._board, self.exporter, Narrator()])
        held.callback(self.announcer.close)
        self._export_own_health()

    @property
    def alive(self) -> bool:
        return self.announcer.alive and (self._network is None or self._network.alive)

    def open(self, first: State) -> None:
        self._board.on_state(first)
        self.exporter.on_state(first)
        self._network = Network(self._jobs)
        self._held.callback(self._network.close)
        log.info(
            "listening",
            page=f"http://{self._config.http.listen}/",
            publish=self._config.zmq.publish,
            events=self._config.zmq.events,
        )

    def configure(self, config: Config) -> None:
        """Take up a reloaded config."""
        self._config = config

    def _export_own_health(self) -> None:
        inbox, announcer = self.inbox, self.announcer
        self.exporter.queues |= {"events": inbox.__len__, "announcements": announcer.__len__}
        self.exporter.drops |= {
            "announcements": lambda: announcer.dropped,
            "log": lambda: lines.dropped,
        }
        self.exporter.extras += [
            Series("events", "Events accepted.", lambda _: inbox.accepted),
            Series("refused_events", "Events refused.", lambda _: inbox.refused, "reason"),
            Series(
                "undurable_announcements",
                "Facts announced before the disk had them.",
                lambda _: announcer.undurable,
            ),
        ]
