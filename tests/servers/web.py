"""A web server on loopback, whose answers a test gives by path."""

import contextlib
import threading
import time
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Site(ThreadingHTTPServer):
    """`pages` has for each path its answers in turn, of which the last repeats: bytes, (status, headers, bytes), or a
    function of the handler."""

    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.pages, self.asked, self.delay = {}, defaultdict(list), 0
        self.busy = self.busiest = 0
        self.lock = threading.Lock()
        self.address = f"http://127.0.0.1:{self.server_port}"

    def handle_error(self, *_):
        """A client may hang up."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        site = self.server
        with site.lock:
            site.asked[self.path].append(time.monotonic())
            answers = site.pages.get(self.path, [(404, {}, b"")])
            answer = answers[min(len(site.asked[self.path]), len(answers)) - 1]
            site.busy += 1
            site.busiest = max(site.busiest, site.busy)
        time.sleep(site.delay)
        with site.lock:
            site.busy -= 1
        if callable(answer):
            self.close_connection = True
            return answer(self)
        status, headers, body = (200, {}, answer) if isinstance(answer, bytes) else answer
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        return self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving():
    with Site() as site:
        threading.Thread(target=site.serve_forever, args=(0.01,), daemon=True).start()
        yield site
        site.shutdown()
