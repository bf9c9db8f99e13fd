"""Amazon S3 and the stores that speak its protocol, through botocore."""

import base64
import contextlib
import hashlib
import itertools
import zlib
from collections.abc import Callable
from typing import Any

import urllib3
from botocore import exceptions

from tfshard.core.base.errors import TfshardError, UsageError
from tfshard.core.storage.ahead import ahead
from tfshard.core.storage.buckets import bucket
from tfshard.core.storage.buckets.bucket import ABSENT, NO_ANSWER, WRITER, Failure, Page, Piece, Stored, Write
from tfshard.core.storage.buckets.s3_login import connect
from tfshard.core.storage.errors import StoreError, changed

COPY_PART_BYTES = 256 << 20
"""One request copies 5 GB at most, and smaller parts are copied side by side."""

DIRECTORY_SUFFIX = "--x-s3"
"""Ends the name of every directory bucket, the kind of S3 Express One Zone."""

_MAX_PARTS = 10_000
_PASSING_CODES = {"BadDigest", "ConditionalRequestConflict", "InternalError", "RequestTimeout", "SlowDown"}
_CREDENTIAL_CODES = {"ExpiredToken", "InvalidToken"}
_BROKEN_CONNECTION = (
    exceptions.ConnectionError,
    exceptions.HTTPClientError,
    exceptions.IncompleteReadError,
    urllib3.exceptions.HTTPError,
)


class S3Bucket(bucket.Bucket):
    scheme = "s3"
    least_part = 5 << 20
    most_assembled = least_part * (_MAX_PARTS - 1)

    def __init__(self, name: str, payer: str | None) -> None:
        super().__init__(name)
        if payer and payer.lower() != "requester":
            raise UsageError(f"AWS_REQUEST_PAYER cannot be {payer!r}. Set it to requester, or unset it.")
        self.is_directory = name.endswith(DIRECTORY_SUFFIX)
        self.is_ordered = not self.is_directory
        self._always = {"Bucket": name} | (
            {"RequestPayer": "requester"} if payer and not self.is_directory else {}
        )
        try:
            self._session, self._client = connect()
        except (exceptions.BotoCoreError, ValueError) as error:
            raise UsageError(f"cannot use s3://{name}: {error}. Check your AWS settings.") from None
        self.access_advice = (
            "Check that the credentials are current and allow s3:ListBucket and s3:GetObject, and for an "
            "output s3:PutObject and s3:DeleteObject. If the requester pays, set AWS_REQUEST_PAYER=requester."
            if self._session.get_credentials()
            else "No credentials were found. Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
        )

    def stat(self, key: str) -> Stored:
        found = self.looked_up(key, lambda: self.attempt("head_object", Key=key))
        writer = {name.lower(): value for name, value in found["Metadata"].items()}.get(WRITER, "")
        if not found.get("ETag", "").strip('"'):
            # Stores that keep real folders answer for them, but with no version.
            raise self.absent(key)
        return Stored(key, found["ContentLength"], _version(found), writer)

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
        more = {
            "ContinuationToken": marker,
            "Delimiter": "/" if shallow else None,
            "StartAfter": None if marker else after,
        }
        request = {"Prefix": prefix, "MaxKeys": limit} | {
            name: value for name, value in more.items() if value
        }
        found = self.retried(prefix, lambda: self.attempt("list_objects_v2", **request))
        return Page(
            [Stored(item["Key"], item["Size"], _version(item)) for item in found.get("Contents", ())],
            [item["Prefix"] for item in found.get("CommonPrefixes", ())],
            found["NextContinuationToken"] if found.get("IsTruncated") else None,
        )

    def get(self, key: str, span: range | None) -> Piece:
        if (found := self.looked_up(key, lambda: self._download(key, span))) is None:
            stored = self.stat(key)
            return Piece(b"", stored.size, stored.version)
        return found

    def put(self, write: Write, data: bytes) -> None:
        self.call(
            "put_object",
            write.key,
            Metadata={WRITER: write.writer},
            Body=data,
            **self.checksum(data),
            **_condition(write),
        )

    def begin(self, write: Write) -> "_Upload":
        checked = {"ChecksumAlgorithm": "CRC32"} if self.is_directory else {}
        begun = self.call("create_multipart_upload", write.key, Metadata={WRITER: write.writer}, **checked)
        return _Upload(self, write, begun["UploadId"])

    def assemble(self, write: Write, spare: Callable[[], str]) -> "_Assembly":
        return _Assembly(self.begin(write), self.name)

    def copy(self, source: bucket.Bucket, source_key: str, key: str) -> None:
        stored = source.stat(source_key)
        origin = {"Bucket": source.name, "Key": source_key}
        if stored.size <= COPY_PART_BYTES:
            self.call("copy_object", key, CopySource=origin)
            return
        step = max(COPY_PART_BYTES, -(-stored.size // _MAX_PARTS))
        spans = [range(start, min(start + step, stored.size)) for start in range(0, stored.size, step)]
        write = Write.new(key, None)
        upload = self.begin(write)
        try:
            list(ahead(lambda part: upload.copy(*part, origin), enumerate(spans, 1), threads=16))
            # Cloudflare R2 takes no condition on the source of a part, so the source is looked at again.
            if source.stat(source_key).version != stored.version:
                raise changed(source.url(source_key))
            self.commit(write, upload.complete)
        except BaseException:
            upload.abort()
            raise

    def delete(self, key: str, expected: str | None) -> None:
        if expected:
            # Where a store has no such condition, the caller's look a moment ago has to do.
            with contextlib.suppress(bucket.Unsupported):
                self.call("delete_object", key, IfMatch=f'"{expected}"')
                return
        self.call("delete_object", key)

    def checksum(self, data: bytes) -> dict[str, str]:
        """Directory buckets refuse MD5, which is the only checksum that every other server knows."""
        if self.is_directory:
            return {"ChecksumCRC32": base64.b64encode(zlib.crc32(data).to_bytes(4, "big")).decode()}
        return {"ContentMD5": base64.b64encode(hashlib.md5(data, usedforsecurity=False).digest()).decode()}

    def call(self, operation: str, key: str, **arguments: Any) -> dict[str, Any]:
        return self.retried(key, lambda: self.attempt(operation, Key=key, **arguments))

    def attempt(self, operation: str, **arguments: Any) -> dict[str, Any]:
        try:
            answer = getattr(self._client, operation)(**self._always, **arguments)
            if "Body" in answer:
                answer["Body"] = answer["Body"].read()
        except exceptions.ClientError as error:
            raise self._failure(error.response) from None
        except _BROKEN_CONNECTION as error:
            raise Failure(NO_ANSWER, str(error)) from None
        except exceptions.ParamValidationError as error:
            raise UsageError(f"s3://{self.name} is not the name of a bucket. Check the path.") from error
        except exceptions.BotoCoreError as error:
            raise StoreError(f"cannot use s3://{self.name}: {error}. Check your AWS settings.") from None
        return answer

    def _download(self, key: str, span: range | None) -> Piece | None:
        """None when the span starts past the end."""
        try:
            found = self.attempt(
                "get_object", Key=key, **({"Range": bucket.byte_range(span)} if span else {})
            )
        except Failure as failure:
            if failure.status == 416:
                return None
            raise
        return bucket.piece(found["Body"], found.get("ContentRange"), _version(found), span)

    def _failure(self, response: dict[str, Any]) -> Exception:
        status = response["ResponseMetadata"]["HTTPStatusCode"]
        code, message = (response.get("Error", {}).get(name) or "" for name in ("Code", "Message"))
        if code == "NoSuchBucket":
            return self.missing()
        cause = f"HTTP {status}: {message or code}"
        if code == "InvalidObjectState":
            return Failure(400, f"{cause}; restore the object from its archive first")
        return Failure(503 if code in _PASSING_CODES else 403 if code in _CREDENTIAL_CODES else status, cause)


class _Upload(bucket.Upload):
    parts_at_once = 4

    def __init__(self, owner: S3Bucket, write: Write, upload_id: str) -> None:
        self._bucket = owner
        self._write = write
        self._id = upload_id
        self._parts: dict[int, dict[str, str]] = {}

    def send(self, number: int, start: int, data: bytes) -> None:
        checksum = self._bucket.checksum(data)
        self._note(number, checksum | self._call("upload_part", PartNumber=number, Body=data, **checksum))

    def copy(self, number: int, span: range, origin: dict[str, str]) -> None:
        source = {"CopySource": origin, "CopySourceRange": bucket.byte_range(span)}
        self._note(number, self._call("upload_part_copy", PartNumber=number, **source)["CopyPartResult"])

    def finish(self, number: int, start: int, data: bytes) -> None:
        self.send(number, start, data)
        self.complete()

    def complete(self) -> None:
        parts = [{"PartNumber": number, **part} for number, part in sorted(self._parts.items())]
        self._call("complete_multipart_upload", MultipartUpload={"Parts": parts}, **_condition(self._write))

    def abort(self) -> None:
        with contextlib.suppress(Failure, TfshardError):
            self._bucket.attempt("abort_multipart_upload", Key=self._write.key, UploadId=self._id)

    def _note(self, number: int, answer: dict[str, Any]) -> None:
        kept = ("ETag", "ChecksumCRC32") if self._bucket.is_directory else ("ETag",)
        self._parts[number] = {name: answer[name] for name in kept if name in answer}

    def _call(self, operation: str, **arguments: Any) -> dict[str, Any]:
        return self._bucket.call(operation, self._write.key, UploadId=self._id, **arguments)


class _Assembly(bucket.Assembly):
    """A multipart upload, of which the server copies some parts."""

    def __init__(self, upload: _Upload, name: str) -> None:
        self._upload, self._name = upload, name
        self._copies: list[tuple[int, range, dict[str, str]]] = []
        self._numbers = itertools.count(1)
        self._published = False

    def send(self, data: bytes) -> None:
        self._upload.send(next(self._numbers), 0, data)

    def copy(self, key: str, span: range) -> None:
        self._copies.append((next(self._numbers), span, {"Bucket": self._name, "Key": key}))

    def publish(self, checksum: int) -> None:
        list(ahead(lambda part: self._upload.copy(*part), self._copies, threads=16))
        self._upload.complete()
        self._published = True

    def close(self) -> None:
        if not self._published:
            self._upload.abort()


def _version(item: dict[str, Any]) -> str:
    return item.get("ETag", "").strip('"')


def _condition(write: Write) -> dict[str, str]:
    if write.expected is None:
        return {}
    return {"IfNoneMatch": "*"} if write.expected == ABSENT else {"IfMatch": f'"{write.expected}"'}
