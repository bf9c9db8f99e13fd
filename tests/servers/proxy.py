"""An HTTP proxy in front of one loopback server, which delays requests and makes them fail."""

import asyncio
import contextlib
import enum
import random
import re
import threading
from dataclasses import dataclass

from tests.servers.programs import HOST


class Fault(enum.Enum):
    BUSY = "answers 503, and the server sees nothing"
    FORBID = "answers 403, and the server sees nothing"
    UNSUPPORTED = "answers 501, and the server sees nothing"
    DROP = "closes the connection, and the server sees nothing"
    LOSE = "lets the server act, and closes the connection in place of its answer"
    CUT = "closes the connection half way through the answer"
    FLIP = "changes the last byte of the answer"


_STATUSES = {
    Fault.BUSY: b"503 Service Unavailable",
    Fault.FORBID: b"403 Forbidden",
    Fault.UNSUPPORTED: b"501 Not Implemented",
}


@dataclass(frozen=True)
class Request:
    method: str
    target: str
    head: str

    @property
    def is_write(self):
        return self.method not in ("GET", "HEAD")


def flaky(share, seed=0):
    """A `Proxy.fault` under which that share of all requests fails, in each way that a network does."""
    chance = random.Random(seed)

    def fault(request):
        if chance.random() >= share:
            return None
        # GCS skips the bytes of a part that is sent twice, but fake-gcs-server appends them.
        if re.search(r"content-range: bytes \d+-\d+/\*", request.head, re.IGNORECASE):
            return chance.choice([Fault.BUSY, Fault.DROP])
        return chance.choice([Fault.BUSY, Fault.DROP, Fault.LOSE, Fault.CUT])

    return fault


def once(fault, when=lambda request: True):
    """A `Proxy.fault` that strikes the first request for which `when` holds."""
    left = [fault]
    return lambda request: left.pop() if left and when(request) else None


class Proxy:
    """Set `latency` (seconds) and `fault` (from a Request to a Fault or None) at any time.

    Attributes:
        rounds: The longest chain of requests in which each began after the one before had been
            answered. Times the latency, it is the least time that they can have taken.
        downloaded: The bytes of all answers' bodies, and `uploaded` those of the requests'.
    """

    def __init__(self, server_port):
        self._server_port = server_port
        self.reset()

    def reset(self):
        self.latency = 0.0
        self.fault = lambda request: None
        self.requests = []
        self.faults = []
        self.rounds = self.downloaded = self.uploaded = 0

    def __enter__(self):
        started = threading.Event()
        self._thread = threading.Thread(target=asyncio.run, args=[self._serve(started)], daemon=True)
        self._thread.start()
        started.wait()
        return self

    def __exit__(self, *error):
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()

    async def _serve(self, started):
        self._loop, self._stop = asyncio.get_running_loop(), asyncio.Event()
        server = await asyncio.start_server(self._converse, HOST, 0, backlog=1024, limit=1 << 20)
        self.port = server.sockets[0].getsockname()[1]
        started.set()
        await self._stop.wait()
        server.close()

    async def _converse(self, questions, client):
        ended = (OSError, asyncio.IncompleteReadError, asyncio.CancelledError)
        with contextlib.closing(client), contextlib.suppress(*ended):
            answers, server = await asyncio.open_connection(HOST, self._server_port, limit=1 << 20)
            with contextlib.closing(server):
                while await self._exchange(questions, client, answers, server):
                    pass

    async def _exchange(self, questions, client, answers, server):
        """Passes on one request and its answer, and says whether the connection stays open."""
        head = await questions.readuntil(b"\r\n\r\n")
        body = await _body(questions, head)
        request = Request(*head.decode().split(" ", 2))
        self.requests.append(request)
        self.uploaded += (sent := len(body))
        place = self.rounds + 1
        if fault := self.fault(request):
            self.faults.append(fault)
        await asyncio.sleep(self.latency)
        if fault is Fault.DROP:
            return False
        if status := _STATUSES.get(fault):
            head, body = b"HTTP/1.1 %s\r\nContent-Length: 0\r\n\r\n" % status, b""
        else:
            server.write(head + body)
            head = await answers.readuntil(b"\r\n\r\n")
            body = b"" if request.method == "HEAD" else await _body(answers, head)
            # A busy server's own failure has to be sent again, and is no waste of the client's.
            self.uploaded -= sent * head.split()[1].startswith(b"5")
        self.rounds = max(self.rounds, place)
        self.downloaded += len(body)
        answer = head + body
        if fault is Fault.FLIP:
            answer = answer[:-1] + bytes([answer[-1] ^ 1])
        if fault is not Fault.LOSE:
            client.write(answer[: len(answer) - len(body) // 2] if fault is Fault.CUT else answer)
            await client.drain()
        return fault not in (Fault.LOSE, Fault.CUT)


async def _body(stream, head):
    if length := re.search(rb"\ncontent-length: *(\d+)", head, re.IGNORECASE):
        return await stream.readexactly(int(length[1]))
    chunks, size = [], re.search(rb"\ntransfer-encoding: *chunked", head, re.IGNORECASE)
    while size:
        line = await stream.readline()
        size = int(line, 16)
        chunks += [line, await stream.readexactly(size + 2)]
    return b"".join(chunks)
