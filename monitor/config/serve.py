"""Where a live run listens and publishes."""

from monitor.schema import Name, Section


class Zmq(Section, frozen=True):
    publish: Name = "tcp://127.0.0.1:9471"
    events: Name = "tcp://127.0.0.1:9472"


class Http(Section, frozen=True):
    listen: Name = "127.0.0.1:9470"
