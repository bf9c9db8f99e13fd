"""Fetches many addresses at once. Each process has one event loop for it, on a thread of its own."""

import asyncio
import atexit
import contextlib
import math
import os
import queue
import socket
import ssl
import threading
import time
from collections import Counter
from collections.abc import AsyncIterator, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import aiohttp
from yarl import URL

from tfshard.core.base.errors import Rejected
from tfshard.core.base.units import size_text
from tfshard.core.sources.downloads import rules
from tfshard.core.sources.downloads.options import DownloadOptions
from tfshard.core.steps.processes import worker

_PRIVATE = "private address"
_REDIRECTS = (301, 302, 303, 307, 308)
_MOST_REDIRECTS = 10
_PASSING = (408, 429, 500, 502, 503, 504)
_FIRST_PAUSE = 0.5
_LONGEST_WAIT = 120.0
# What has arrived waits for its turn. Beyond this, only the file whose turn it is may start.
_HELD_BYTES = 128_000_000
_LOOKUPS_AT_ONCE = 64

_lock = threading.Lock()
_clients: dict[tuple[int, DownloadOptions], "_Client"] = {}


class _Passing(Exception):
    """A fault that may pass. `seconds` is how long the server has asked to be left alone."""

    def __init__(self, why: Rejected, seconds: float | None = None) -> None:
        self.why, self.seconds = why, seconds


class _Private(OSError):
    """It is an OSError, so that a host's other addresses are still tried."""


def fetch_all(
    wanted: Sequence[tuple[str, str | None]], options: DownloadOptions
) -> Generator[bytes | Rejected, None, None]:
    """For each address and its checksum in turn, the file or why it cannot be had."""
    with _lock:
        # A forked child has none of its parent's threads.
        key = os.getpid(), options
        client = _clients[key] = _clients.get(key) or _Client(options)
    run = _Run(options.download_connections)
    future = asyncio.run_coroutine_threadsafe(client.fetch(wanted, run), client.loop)
    arrived: dict[int, Any] = {}
    try:
        for at in range(len(wanted)):
            run.turn = at
            while at not in arrived:
                arrived.update([run.results.get()])
            result = arrived.pop(at)
            if not isinstance(result, bytes | Rejected):
                raise result
            run.taken += len(result) if isinstance(result, bytes) else 0
            yield result
    finally:
        future.cancel()


class _Run:
    """One chunk's downloads. The reader alone writes `turn` and `taken`, and the loop alone `arrived`."""

    def __init__(self, connections: int) -> None:
        self.results: queue.SimpleQueue[tuple[int, Any]] = queue.SimpleQueue()
        self.slots = asyncio.Semaphore(connections)
        self.turn = self.taken = self.arrived = 0

    def has_room(self, at: int) -> bool:
        return at <= self.turn or self.arrived - self.taken < _HELD_BYTES


class _Client:
    def __init__(self, options: DownloadOptions) -> None:
        self._options, self.loop = options, asyncio.new_event_loop()
        self._per_host = math.ceil(options.download_per_host / worker.siblings)
        self._hosts: dict[str, asyncio.Semaphore] = {}
        self._users: Counter[str] = Counter()
        self._not_before: dict[str, float] = {}
        self.loop.set_default_executor(ThreadPoolExecutor(_LOOKUPS_AT_ONCE))
        threading.Thread(target=self.loop.run_forever, daemon=True).start()
        self._session = asyncio.run_coroutine_threadsafe(self._opened(), self.loop).result()
        atexit.register(self._close, os.getpid())

    async def _opened(self) -> aiohttp.ClientSession:
        """It takes no proxy from the environment, behind which an address could not be checked."""
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                limit=0, resolver=aiohttp.ThreadedResolver(), socket_factory=self._socket
            ),
            headers={"User-Agent": rules.AGENT, "Accept-Encoding": "identity"},
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(total=None),
        )

    def _close(self, owner: int) -> None:
        if owner == os.getpid():
            with contextlib.suppress(TimeoutError):
                asyncio.run_coroutine_threadsafe(self._session.close(), self.loop).result(1)

    def _socket(self, found: Any) -> socket.socket:
        """Every connection starts here, with the very address that it will use, so no name or redirect gets past."""
        family, kind, protocol, _, address = found
        if not (self._options.allow_private_addresses or rules.is_public(address[0])):
            raise _Private(_PRIVATE)
        return socket.socket(family, kind, protocol)

    async def fetch(self, wanted: Sequence[tuple[str, str | None]], run: _Run) -> None:
        async def one(at: int, address: str, checksum: str | None) -> None:
            result: Any
            try:
                expected = rules.parse_checksum(checksum) if checksum else None
                result = await self._with_retries(address, at, run)
                if expected:
                    rules.check_sum(result, *expected)
                run.arrived += len(result)
            except Rejected as why:
                result = Rejected(why.reason, why.detail)
            except Exception as error:
                result = error
            run.results.put((at, result))

        await asyncio.gather(*(one(at, *each) for at, each in enumerate(wanted)))

    async def _with_retries(self, address: str, at: int, run: _Run) -> bytes:
        tries = 0
        while True:
            try:
                return await self._followed(address, at, run)
            except _Passing as fault:
                if tries == self._options.download_retries or (fault.seconds or 0) > _LONGEST_WAIT:
                    raise fault.why from None
                await asyncio.sleep(_FIRST_PAUSE * 2**tries if fault.seconds is None else fault.seconds)
                tries += 1

    async def _followed(self, address: str, at: int, run: _Run) -> bytes:
        try:
            url = URL(address)
            for _ in range(_MOST_REDIRECTS + 1):
                if url.scheme not in ("http", "https") or not url.host:
                    raise ValueError(f"{str(url)[:200]} is no http or https address")
                async with self._turn(url.host, at, run), asyncio.timeout(self._options.download_timeout):
                    answer = await self._get(url)
                if isinstance(answer, bytes):
                    return answer
                url = url.join(answer)
            raise Rejected("too many redirects")
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise _explained(error, self._options) from None

    @contextlib.asynccontextmanager
    async def _turn(self, host: str, at: int, run: _Run) -> AsyncIterator[None]:
        """Waits for a place at the host and in the run, so that waiting is no part of the timeout."""
        places = self._hosts.get(host) or self._hosts.setdefault(host, asyncio.Semaphore(self._per_host))
        self._users[host] += 1
        try:
            while True:
                async with places, run.slots:
                    if (pause := self._not_before.get(host, 0) - time.monotonic()) <= 0 and run.has_room(at):
                        yield
                        return
                await asyncio.sleep(max(pause, 0.05))
        finally:
            self._users[host] -= 1
            if not self._users[host]:
                del self._users[host], self._hosts[host]

    async def _get(self, url: URL) -> bytes | URL:
        """The file, or where it has moved to."""
        most = self._options.download_max_size
        async with self._session.get(url, allow_redirects=False) as response:
            status, headers = response.status, response.headers
            if status in _REDIRECTS and "Location" in headers:
                return URL(headers["Location"])
            if status in _PASSING:
                seconds = rules.seconds_to_wait(headers.get("Retry-After"))
                if seconds and seconds <= _LONGEST_WAIT:
                    self._not_before[str(url.host)] = time.monotonic() + seconds
                asked = "" if seconds is None else f"the server asks for a pause of {seconds:.0f} s"
                raise _Passing(Rejected(f"HTTP {status}", asked), seconds)
            if status != 200:
                raise Rejected(f"HTTP {status}")
            if directive := rules.opt_out(headers.getall("X-Robots-Tag", ())):
                raise Rejected("opted out", f"X-Robots-Tag says {directive}")
            parts, size = list[bytes](), 0
            while max(size, response.content_length or 0) <= most:
                if not (part := await response.content.readany()):
                    return b"".join(parts)
                parts.append(part)
                size += len(part)
            raise Rejected("download too large", f"more than {size_text(most)}; raise --download-max-size")


def _explained(error: Exception, options: DownloadOptions) -> Exception:
    cause: Any = getattr(error, "os_error", error)
    if isinstance(cause, _Private):
        return Rejected(
            _PRIVATE, "it is not on the internet. For a list that you trust, give --allow-private-addresses"
        )
    if isinstance(error, TimeoutError):
        return _Passing(
            Rejected("timed out", f"after {options.download_timeout:g} s; raise --download-timeout")
        )
    if isinstance(cause, socket.gaierror):
        why = Rejected("host not found", cause.strerror or "")
        return _Passing(why) if cause.errno == socket.EAI_AGAIN else why
    if isinstance(error, aiohttp.ClientSSLError | ssl.SSLError):
        return Rejected("no secure connection", str(getattr(error, "certificate_error", cause))[:200])
    if isinstance(error, ValueError):
        return Rejected("not a web address", str(error)[:200])
    if isinstance(error, aiohttp.ClientConnectorError):
        return _Passing(Rejected("no connection", os.strerror(cause.errno) if cause.errno else ""))
    return _Passing(Rejected("broken answer", str(error)[:200]))
