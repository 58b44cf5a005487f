"""A webhook of our own, on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.rig import wait_until

SECRET = "hunter2-hush"


class Webhook:
    """Answers with each of `statuses` in turn, then 200. A `stalled` one never answers."""

    def __init__(self, statuses=(), stalled=False):
        self.received = []
        self.attempts = 0
        self._released = threading.Event()
        hook, statuses = self, iter(statuses)

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                hook.attempts += 1
                if stalled:
                    hook._released.wait()
                    return
                status = next(statuses, 200)
                if status == 200:
                    hook.received.append(body)
                self.send_response(status)
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"json://booth:{SECRET}@127.0.0.1:{self._server.server_port}/{SECRET}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._released.set()
        self._server.shutdown()
        self._server.server_close()

    @property
    def titles(self):
        return [body["title"] for body in self.received]

    def wait_for(self, title):
        def found():
            return next((body for body in self.received if body["title"].endswith(title)), None)

        return wait_until(found, f"the notification {title!r}")
