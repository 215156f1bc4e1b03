"""A web server on the loopback that takes notices."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from harness import until


class Receiver:
    """It answers with `status`, and keeps what it has answered with 200. /moved redirects."""

    def __init__(self):
        self.notices, self.paths, self.refused, self.status = [], [], [], 200
        outer = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                assert self.headers["Content-Type"] == "application/json"
                status = 301 if self.path == "/moved" else outer.status
                if status != 301:
                    outer.paths.append(self.path)
                    (outer.notices if status == 200 else outer.refused).append(json.loads(body))
                self.send_response(status)
                self.send_header("Location", "/new")
                self.end_headers()

            def log_message(self, *_):
                pass

        self.server = HTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server.server_port}/hook"
        threading.Thread(target=self.server.serve_forever, args=[0.02]).start()

    def close(self):
        self.server.shutdown()
        self.server.server_close()

    def take(self, jobd):
        """All that the daemon has to send now, in the order in which it made them."""
        # A cluster may leave the look at a long batch for a later step.
        until(lambda: not jobd.is_cluster or jobd.has_no_steps_left())
        until(lambda: not jobd.call("metrics")["noticesPending"])
        taken, self.notices = self.notices, []
        return sorted(taken, key=lambda notice: int(notice["id"].split("-")[1]))

    def take_events(self, jobd):
        return [(notice["event"], notice.get("count")) for notice in self.take(jobd)]
