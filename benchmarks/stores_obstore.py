"""obstore in place of our own S3 client.

Each client downloads small objects, lists odd keys, and reads in a forked child.
Cloud Storage is left out: obstore speaks its XML API, which the local server does not answer.
"""

import contextlib
import multiprocessing
import os
import time
from collections.abc import Iterator
from typing import Any

import obstore
from obstore import exceptions
from obstore.store import S3Store

from benchmarks.measure import scratch
from benchmarks.results import Table, ratio, whole
from tests.servers import programs
from tests.servers.proxy import Proxy
from tfshard.core import storage
from tfshard.core.storage.buckets import address, bucket
from tfshard.core.storage.buckets.bucket import WRITER, Page, Piece, Stored

OBJECTS, OBJECT_BYTES = 2000, 63_000
ODD_KEYS = {"tabs": "a\tb.jpg", "markers": "folder/"}


class ObstoreBucket(bucket.Bucket):
    """Reading, with only what obstore's own calls can do."""

    access_advice = ""
    is_ordered = False

    def __init__(self, scheme: str, name: str) -> None:
        super().__init__(name)
        self.scheme, endpoint = scheme, os.environ["AWS_ENDPOINT_URL_S3"]
        self._store = S3Store(name, endpoint=endpoint, client_options={"allow_http": True})

    @contextlib.contextmanager
    def _translated(self, key: str) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise self.absent(key) from None

    def stat(self, key: str) -> Stored:
        with self._translated(key):
            found = obstore.get(self._store, key, options={"head": True})
        if not _stored(found.meta).version:
            raise self.absent(key)
        writer = {name.lower(): value for name, value in found.attributes.items()}.get(WRITER, "")
        return Stored(key, found.meta["size"], _stored(found.meta).version, writer)

    def page(self, prefix: str, marker: str | None, *, shallow: bool, **bounds: Any) -> Page:
        if not shallow:
            return Page(list(map(_stored, obstore.list(self._store, prefix).collect())), [], None)
        found = obstore.list_with_delimiter(self._store, prefix)
        return Page(
            list(map(_stored, found["objects"])), [f"{name}/" for name in found["common_prefixes"]], None
        )

    def get(self, key: str, span: range | None) -> Piece:
        try:
            with self._translated(key):
                found = obstore.get(
                    self._store, key, options={"range": (span.start, span.stop)} if span else {}
                )
        except exceptions.GenericError:
            stored = self.stat(key)
            if span and span.start >= stored.size:
                return Piece(b"", stored.size, stored.version)
            raise
        stored = _stored(found.meta)
        return Piece(bytes(found.bytes()), stored.size, stored.version)

    def _writes_nothing(self, *arguments: Any) -> Any:
        raise NotImplementedError("only reading is compared")

    put = begin = assemble = copy = delete = _writes_nothing


def _stored(meta: Any) -> Stored:
    return Stored(meta["path"], meta["size"], (meta["e_tag"] or "").strip('"'))


def rate(files: list[storage.File]) -> float:
    started = time.perf_counter()
    assert sum(map(len, storage.read_many(files))) == OBJECTS * OBJECT_BYTES
    return OBJECTS / (time.perf_counter() - started)


def in_forked_child() -> str:
    child = multiprocessing.get_context("fork").Process(target=storage.read, args=["s3://photos/in/0.jpg"])
    child.start()
    child.join(15)
    outcome = {None: "hangs", 0: "reads"}.get(child.exitcode, "fails")
    child.kill()
    return outcome


def outcomes() -> list[str]:
    """Of the client that is in use."""
    address.forget()
    found = []
    for folder in ODD_KEYS:
        try:
            found.append(str([file.name for file in storage.walk(f"s3://photos/{folder}")]))
        except Exception as error:
            found.append(type(error).__name__)
    return [*found, in_forked_child()]


def downloads() -> Iterator[Table]:
    rows, ours = [], address._connect
    with scratch() as folder, programs.running("s3", folder) as port, Proxy(port) as proxy:
        programs.create_bucket("s3", port, "photos")
        os.environ.update(programs.environment(proxy.port))
        paths = [f"s3://photos/in/{number}.jpg" for number in range(OBJECTS)]
        list(
            storage.concurrently(paths[0], lambda path: storage.write(path, os.urandom(OBJECT_BYTES)), paths)
        )
        files = storage.walk("s3://photos/in")
        for proxy.latency in (0, 0.05):
            rates = []
            for address._connect in (ours, ObstoreBucket):
                address.forget()
                rates.append(rate(files))
            rows.append((f"{proxy.latency * 1000:.0f} ms", *map(whole, rates), ratio(rates[1] / rates[0])))
        for name, key in ODD_KEYS.items():
            programs.s3_client(port).put_object(Bucket="photos", Key=f"{name}/{key}", Body=b"")
        cases, columns = [*(f"listing the key {key!r}" for key in ODD_KEYS.values()), "a forked child"], []
        for address._connect in (ours, ObstoreBucket):
            columns.append(outcomes())
    yield Table("S3 clients", ("latency", "botocore, objects/s", "obstore", "ratio"), rows)
    yield Table("obstore", ("case", "botocore", "obstore"), list(zip(cases, *columns, strict=True)))
