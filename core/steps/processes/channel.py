"""Messages between the pool and a worker, over a socket pair that has no address."""

import os
import socket
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import IO, Any

_LENGTH = struct.Struct("<Q")


@dataclass(frozen=True)
class Failure:
    """Stands in for the result of an item whose call raised, or killed its worker.

    Attributes:
        kind: The exception's type, or "crash".
        message: The exception's message, or how the worker ended.
        place: The file name and line where it was raised, if known.
    """

    kind: str
    message: str
    place: str = ""

    def __str__(self) -> str:
        text = f"{self.kind}: {self.message}" if self.message else self.kind
        return f"{text} ({self.place})" if self.place else text


class WithFile:
    """A result that may be too large to send, and so brings an open file along. The file needs no name."""

    file: IO[bytes] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"file": self.file is not None or None}


def send_files(channel: socket.socket, results: Sequence[Any]) -> None:
    """After the message that holds these results."""
    for result in results:
        if isinstance(result, WithFile) and result.file:
            with result.file:
                result.file.flush()
                socket.send_fds(channel, [b"\0"], [result.file.fileno()])


def receive_files(channel: socket.socket, results: Sequence[Any]) -> None:
    for result in results:
        if isinstance(result, WithFile) and result.file:
            _, descriptors, _, _ = socket.recv_fds(channel, 1, 1)
            if not descriptors:
                raise EOFError
            os.set_inheritable(descriptors[0], False)
            result.file = os.fdopen(descriptors[0], "rb")


def send(channel: socket.socket, message: bytes) -> None:
    channel.sendall(_LENGTH.pack(len(message)))
    channel.sendall(message)


def receive(channel: socket.socket) -> bytearray:
    """The next message. Raises EOFError when the other end is gone."""
    (length,) = _LENGTH.unpack(_exactly(channel, _LENGTH.size))
    return _exactly(channel, length)


def _exactly(channel: socket.socket, length: int) -> bytearray:
    data = bytearray(length)
    rest = memoryview(data)
    while rest:
        count = channel.recv_into(rest, 0, socket.MSG_WAITALL)
        if not count:
            raise EOFError
        rest = rest[count:]
    return data
