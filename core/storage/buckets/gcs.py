"""Google Cloud Storage, through its JSON API."""

import base64
import contextlib
import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import quote, urlencode

from tfshard.core.base._crc32c import crc32c
from tfshard.core.storage.ahead import ahead
from tfshard.core.storage.buckets import bucket
from tfshard.core.storage.buckets.bucket import ABSENT, NO_ANSWER, WRITER, Failure, Page, Piece, Stored, Write
from tfshard.core.storage.buckets.transcoding import original
from tfshard.core.storage.buckets.transport import Response, Transport
from tfshard.core.storage.errors import StoreError, changed
from tfshard.core.storage.spool import Spools

_ENDPOINT = "https://storage.googleapis.com"
_JSON = {"Content-Type": "application/json; charset=UTF-8"}
_MORE_WANTED = 308
_MOST_COMPOSED = 32
_PART_BYTES = 8 << 20


class GcsBucket(bucket.Bucket):
    scheme = "gs"

    def __init__(self, name: str, emulator: str | None, payer: str | None) -> None:
        super().__init__(name)
        self._payer = payer
        self._originals = Spools(16)
        self._login: Callable[[], dict[str, str]] = dict
        if emulator:
            endpoint = (emulator if "://" in emulator else f"http://{emulator}").rstrip("/")
            self.access_advice = "No credentials are sent while STORAGE_EMULATOR_HOST is set."
        else:
            from tfshard.core.storage.buckets.gcs_login import Login

            endpoint, login = _ENDPOINT, Login()
            self._login, self.access_advice = login.headers, login.advice
        self._transport = Transport(endpoint)
        self._objects, self._downloads, self._uploads = (
            f"{endpoint}{service}/storage/v1/b/{quote(name, safe='')}/o"
            for service in ("", "/download", "/upload")
        )

    def stat(self, key: str) -> Stored:
        url = f"{self._object(key)}?fields=name,size,generation,metadata,contentEncoding"
        return _stored(self.looked_up(key, lambda: self.attempt("GET", url)).json())

    def page(
        self,
        prefix: str,
        marker: str | None,
        *,
        shallow: bool,
        limit: int = 1000,
        after: str = "",
        until: str = "",
    ) -> Page:
        query = _query(
            prefix=prefix,
            pageToken=marker,
            startOffset=after or None,
            endOffset=f"{until}!" if until else None,  # The offset itself is left out.
            delimiter="/" if shallow else None,
            maxResults=limit,
            fields="items(name,size,generation,contentEncoding),prefixes,nextPageToken",
        )
        try:
            found = self._call(prefix, "GET", f"{self._objects}?{query}").json()
        except FileNotFoundError:
            raise self.missing() from None
        return Page(
            list(map(_stored, found.get("items", ()))), found.get("prefixes", []), found.get("nextPageToken")
        )

    def get(self, key: str, span: range | None) -> Piece:
        url = self.url(key)
        found, encoded = (None, True) if self._originals.has(url) else self._download(key, span)
        if found and not encoded:
            return found
        stored = Stored(key, found.size, found.version, encoded=True) if found else self.stat(key)
        if not stored.encoded:
            return (self._download(key, span)[0] if encoded else None) or Piece(
                b"", stored.size, stored.version
            )
        whole = [found.data] if found and len(found.data) == found.size else None
        spool = self._originals.of(
            url, stored.version, lambda: original(url, whole or self._as_stored(stored))
        )
        return Piece(*spool.read(span), stored.version)

    def _download(self, key: str, span: range | None) -> tuple[Piece | None, bool]:
        """The bytes as they are stored, or None if the span starts past them; and whether they are encoded."""
        url = f"{self._downloads}/{quote(key, safe='')}?alt=media"
        # Without Accept-Encoding the store would inflate the object itself, with no ranges and no checksum.
        headers = {"Accept-Encoding": "gzip"} | ({"Range": bucket.byte_range(span)} if span else {})

        def request() -> tuple[Piece | None, bool]:
            response = self.attempt("GET", url, headers, accept=(416,))
            encoding = response.headers.get("X-Goog-Stored-Content-Encoding") or response.headers.get(
                "Content-Encoding"
            )
            return _piece(response, span), response.status != 416 and encoding == "gzip"

        return self.looked_up(key, request)

    def _as_stored(self, stored: Stored) -> Iterator[bytes]:
        def part(start: int) -> bytes:
            found, _ = self._download(stored.key, range(start, start + _PART_BYTES))
            if found is None or found.version != stored.version:
                raise changed(self.url(stored.key))
            return found.data

        return ahead(part, range(0, stored.size, _PART_BYTES), lambda start: _PART_BYTES)

    def put(self, write: Write, data: bytes) -> None:
        # The writer's id is new and random, so no content holds it.
        boundary = f"--{write.writer}\r\nContent-Type: ".encode()
        description = _description(write, crc32c=_checksum(crc32c(data)))
        body = b"".join(
            [
                *(boundary, b"application/json; charset=UTF-8\r\n\r\n", description, b"\r\n"),
                *(boundary, b"application/octet-stream\r\n\r\n", data, f"\r\n--{write.writer}--".encode()),
            ]
        )
        self._upload(
            write, "multipart", {"Content-Type": f"multipart/related; boundary={write.writer}"}, body
        )

    def begin(self, write: Write) -> bucket.Upload:
        session = self._upload(write, "resumable", _JSON, _description(write)).headers["Location"]
        return _Upload(self, write.key, session)

    def assemble(self, write: Write, spare: Callable[[], str]) -> bucket.Assembly:
        return _Assembly(self, write, spare)

    def compose(self, write: Write, keys: Sequence[str], checksum: int | None = None) -> None:
        promised = {} if checksum is None else {"crc32c": _checksum(checksum)}
        destination = {
            "contentType": "application/octet-stream",
            "metadata": {WRITER: write.writer},
            **promised,
        }
        body = json.dumps({"destination": destination, "sourceObjects": [{"name": key} for key in keys]})
        made = self._call(
            write.key, "POST", f"{self._object(write.key)}/compose", _JSON, body.encode()
        ).json()
        if promised and made.get("crc32c") != promised["crc32c"]:
            self.delete(write.key, None)
            raise StoreError(f"{self.url(write.key)} does not match its checksum. Run the command again.")

    def copy(self, source: bucket.Bucket, source_key: str, key: str) -> None:
        assert isinstance(source, GcsBucket)
        url = f"{source._object(source_key)}/rewriteTo/b/{quote(self.name, safe='')}/o/{quote(key, safe='')}"
        progress: dict[str, Any] = {}
        while not progress.get("done"):
            query = _query(rewriteToken=progress.get("rewriteToken"))
            try:
                progress = self._call(key, "POST", f"{url}?{query}", _JSON, b"{}").json()
            except FileNotFoundError:
                source.stat(source_key)
                raise self.missing() from None

    def delete(self, key: str, expected: str | None) -> None:
        self._call(key, "DELETE", f"{self._object(key)}?{_query(ifGenerationMatch=expected)}")

    def attempt(
        self,
        method: str,
        url: str,
        headers: Mapping[str, str] | None = None,
        body: bytes | None = None,
        accept: Collection[int] = (),
    ) -> Response:
        if self._payer and "userProject=" not in url:
            url += f"{'&' if '?' in url else '?'}{_query(userProject=self._payer)}"
        response = self._transport.request(method, url, {**self._login(), **(headers or {})}, body)
        if response.status >= 300 and response.status not in accept:
            raise Failure(response.status, f"HTTP {response.status}: {_complaint(response)}")
        return response

    def _call(
        self,
        key: str,
        method: str,
        url: str,
        headers: Mapping[str, str] | None = None,
        body: bytes | None = None,
    ) -> Response:
        return self.retried(key, lambda: self.attempt(method, url, headers, body))

    def _upload(self, write: Write, kind: str, headers: Mapping[str, str], body: bytes) -> Response:
        query = _query(uploadType=kind, ifGenerationMatch=0 if write.expected == ABSENT else write.expected)
        try:
            return self._call(write.key, "POST", f"{self._uploads}?{query}", headers, body)
        except FileNotFoundError:
            raise self.missing() from None

    def _object(self, key: str) -> str:
        return f"{self._objects}/{quote(key, safe='')}"


class _Upload(bucket.Upload):
    """A resumable upload. The server skips bytes that it has already, so a part can be sent again."""

    parts_at_once = 1

    def __init__(self, owner: GcsBucket, key: str, session: str) -> None:
        self._bucket = owner
        self._key = key
        self._session = session
        self._crc = 0

    def send(self, number: int, start: int, data: bytes) -> None:
        self._crc = crc32c(data, self._crc)
        self._send(start, data, last=False)

    def finish(self, number: int, start: int, data: bytes) -> None:
        self._crc = crc32c(data, self._crc)
        self._send(start, data, last=True)

    def abort(self) -> None:
        with contextlib.suppress(Failure):
            self._bucket.attempt("DELETE", self._session)

    def _send(self, start: int, data: bytes, last: bool) -> None:
        stop = start + len(data)
        kept = start

        def request() -> None:
            nonlocal kept
            headers = {"Content-Range": f"bytes {kept}-{stop - 1}/{stop if last else '*'}"}
            if last:
                headers["X-Goog-Hash"] = f"crc32c={_checksum(self._crc)}"
            response = self._bucket.attempt(
                "PUT", self._session, headers, data[kept - start :], (_MORE_WANTED,)
            )
            if response.status == _MORE_WANTED:
                arrived = int(response.headers.get("Range", "").rpartition("-")[2] or -1) + 1
                if arrived < stop or last:
                    kept = min(max(arrived, start), stop - 1)
                    raise Failure(NO_ANSWER, "only some of an upload arrived")

        self._bucket.retried(self._key, request)


class _Assembly(bucket.Assembly):
    """Composes whole objects, in as many rounds as their number takes."""

    def __init__(self, owner: GcsBucket, write: Write, spare: Callable[[], str]) -> None:
        self._bucket, self._write, self._spare = owner, write, spare
        self._keys: list[str] = []
        self._spares: list[str] = []

    def send(self, data: bytes) -> None:
        write = self._new_spare()
        self._bucket.put(write, data)
        self._keys.append(write.key)

    def copy(self, key: str, span: range) -> None:
        self._keys.append(key)

    def publish(self, checksum: int) -> None:
        keys = self._keys
        while len(keys) > _MOST_COMPOSED:
            groups = [keys[at : at + _MOST_COMPOSED] for at in range(0, len(keys), _MOST_COMPOSED)]
            keys = list(ahead(self._composed, groups))
        self._bucket.compose(self._write, keys, checksum)

    def close(self) -> None:
        # One that stays goes with the job's other temporary files.
        with contextlib.suppress(FileNotFoundError, StoreError):
            list(ahead(lambda key: self._bucket.delete(key, None), self._spares))

    def _composed(self, keys: list[str]) -> str:
        write = self._new_spare()
        self._bucket.compose(write, keys)
        return write.key

    def _new_spare(self) -> Write:
        key = self._spare()
        self._spares.append(key)
        return Write.new(key, None)


def _query(**values: object) -> str:
    return urlencode({name: value for name, value in values.items() if value is not None}, quote_via=quote)


def _description(write: Write, **more: str) -> bytes:
    return json.dumps({"name": write.key, "metadata": {WRITER: write.writer}, **more}).encode()


def _checksum(crc: int) -> str:
    return base64.b64encode(crc.to_bytes(4, "big")).decode()


def _stored(item: Mapping[str, Any]) -> Stored:
    writer = (item.get("metadata") or {}).get(WRITER, "")
    encoded = item.get("contentEncoding") == "gzip"
    return Stored(item["name"], int(item.get("size", 0)), str(item["generation"]), writer, encoded)


def _piece(response: Response, span: range | None) -> Piece | None:
    """None when the span starts past the end."""
    if response.status == 416:
        return None
    headers = response.headers
    found = bucket.piece(response.data, headers.get("Content-Range"), headers["X-Goog-Generation"], span)
    promised = re.search(r"crc32c=([^,\s]+)", headers.get("X-Goog-Hash", ""))
    if promised and len(found.data) == found.size and promised[1] != _checksum(crc32c(found.data)):
        raise Failure(NO_ANSWER, "the download does not match its checksum")
    return found


def _complaint(response: Response) -> str:
    try:
        return response.json()["error"]["message"]
    except (ValueError, KeyError, TypeError):
        return " ".join(response.data[:300].decode(errors="replace").split()) or str(response.reason)
