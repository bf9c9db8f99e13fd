"""Cuts the long lists of a JSON object into pieces of whole items, so that no one has to hold the file."""

import contextlib
import json
import re
from collections.abc import Container, Iterator, Mapping
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from tfshard.core import storage
from tfshard.core.base.errors import DataError
from tfshard.core.sources.annotations.files import blocks_of, marked_encoding
from tfshard.core.storage import File, Part

# Outside a string, N and I begin the NaN and Infinity that Python writes and JSON lacks.
_MARKS = bytes(byte in b'"[]{}NI' for byte in range(256))
_STEPS = np.array([(byte in b"[{") - (byte in b"]}") for byte in range(256)], np.int8)
_KEY = re.compile(rb'"([^"]*)"\s*:\s*\[$')
_LONGEST_KEY = 1000
_COMMA = re.compile(rb"\s*,")


class Shape(NamedTuple):
    """The msgspec types of the object and of its long lists. Those under the `kept` keys stay in the object."""

    whole: Any
    lists: Mapping[str, Any]
    kept: Container[str]

    def decode(self, text: bytes, key: str | None) -> Any:
        kind = self.whole if key is None else self.lists.get(key, list[msgspec.Raw])
        return msgspec.json.decode(text, type=kind, strict=False)


class Piece(NamedTuple):
    """Some items of the list under `key`, with commas between them. `first` items come before it.

    `start` is an offset in `blocks_of` the file. `data` is left out where the file can give it again.
    """

    file: File
    key: str
    start: int
    length: int
    first: int
    data: bytes | None

    def text(self) -> bytes:
        data = storage.read_listed(self.file, self.start, self.length) if self.data is None else self.data
        return b"[%b]" % data


class Rest(NamedTuple):
    """The object with its lists emptied.

    Attributes:
        gaps: Where in `text` bytes were taken out, and how many.
        keys: Of those lists.
        lenient: The file needs Python's own parser, for NaN or for its encoding. That one respells numbers, and
            fingerprints hold their text, so it must read all of the pieces or none.
    """

    file: File
    text: bytes
    gaps: list[tuple[int, int]]
    keys: list[str]
    lenient: bool
    encoding: str


def cut(file: File, shape: Shape) -> Iterator[Piece | Rest]:
    """A piece for about each block, and then the rest.

    Nothing is checked here. What is not JSON ends up in a piece or in the rest, and fails when that is parsed.
    """
    lenient = marked_encoding(storage.read_inflated(file, 3)) is not None
    seekable = not (lenient or isinstance(file, Part) or storage.compression_in(file))
    rest, held, brackets, foreign = bytearray(), bytearray(), Brackets(), False
    gaps: list[tuple[int, int]] = []
    keys: list[str] = []
    key: str | None = None
    offset = items = 0  # Where `held` starts, and how many items of its list came before it.

    def take(length: int, skipped: int = 0) -> Iterator[Piece]:
        nonlocal offset, foreign, lenient
        data = bytes(held[:length])
        if not _is_utf8(data):
            foreign, lenient = (
                True,
                lenient or (key is not None and _is_unreadable(b"[%b]" % data, key, shape)),
            )
        if key is None:
            rest.extend(data)
        else:
            gaps.append((len(rest), length + skipped))
            yield Piece(file, key, offset, length, items, None if seekable else data)
        del held[: length + skipped]
        offset += length + skipped

    ends = np.empty(0, np.int64)  # Of the items in `held`.
    for block in blocks_of(file):
        start = offset + len(held)
        held += block
        places, signs, depths = brackets.find(block)
        places, opens = places + start, _STEPS[signs] > 0
        ends = np.concatenate([ends, places[~opens & (depths == 2)]])
        edges = np.where(opens, (depths == 2) & (signs == ord("[")), depths == 1)
        for place, opening in zip(places[edges].tolist(), opens[edges].tolist(), strict=True):
            if opening:
                yield from take(place + 1 - offset)
                named = _KEY.search(rest[-_LONGEST_KEY:])
                if named and (name := named[1].decode(errors="replace")) not in shape.kept:
                    key, items = name, 0
                    keys.append(name)
            elif key is not None:
                yield from take(place - offset)
                key = None
        ends = ends[ends >= offset] if key is not None else ends[:0]
        # The cut is before the last item, so that a comma with no item after it stays within a piece.
        if len(ends) > 1 and (comma := _COMMA.match(held, length := int(ends[-2]) + 1 - offset)):
            yield from take(length, comma.end() - length)
            items, ends = items + len(ends) - 1, ends[-1:]
    key = None
    yield from take(len(held))
    lenient = lenient or brackets.saw_nan or (foreign and _is_unreadable(bytes(rest), None, shape))
    yield Rest(file, bytes(rest), gaps, keys, lenient, "cp1252" if foreign and lenient else "utf-8")


class Brackets:
    """Finds those that are not in strings, in blocks that are cut anywhere."""

    def __init__(self) -> None:
        self._depth = self._quotes = 0
        self._escaped = self.saw_nan = False

    @property
    def are_closed(self) -> bool:
        return self._depth == 0

    def find(self, block: bytes) -> tuple[NDArray[Any], NDArray[np.uint8], NDArray[Any]]:
        """Their offsets, what they are, and the depth after each."""
        if self._escaped:
            block = b"_" + block[1:]
        if b"\\" in block:
            block = block.replace(b"\\\\", b"__").replace(b'\\"', b"__")
        self._escaped = block.endswith(b"\\")
        places = np.flatnonzero(np.frombuffer(block.translate(_MARKS), bool))
        signs = np.frombuffer(block, np.uint8)[places]
        quotes = signs == ord('"')
        outside = ~quotes & (np.logical_xor.accumulate(quotes) == self._quotes % 2)
        self._quotes += int(np.count_nonzero(quotes))
        places, signs = places[outside], signs[outside]
        steps = _STEPS[signs]
        self.saw_nan |= not steps.all()
        depths = np.cumsum(steps) + self._depth
        self._depth += int(steps.sum())
        return places[steps != 0], signs[steps != 0], depths[steps != 0]


def parse(part: Piece | Rest, shape: Shape, rest: Rest) -> Any:
    """Raises msgspec's ValidationError with the place in the whole file, and DataError for what is not JSON."""
    text, key = (part.text(), part.key) if isinstance(part, Piece) else (part.text, None)
    encoding = rest.encoding
    try:
        if not rest.lenient:
            try:
                return shape.decode(text, key)
            except msgspec.ValidationError:
                raise
            except (msgspec.DecodeError, UnicodeError):
                pass
        plain = msgspec.json.encode(json.loads(text.decode(encoding, "replace")))
        return shape.decode(plain, key)
    except json.JSONDecodeError:
        at, cause = min(_faults(part.file, shape, encoding))
        line, column = _line_and_column(part.file, at, encoding)
        raise DataError(
            f"{part.file.path}, line {line}, column {column} is not JSON: {cause}. Mend the file, or export it again."
        ) from None
    except msgspec.ValidationError as error:
        if isinstance(part, Rest):
            raise
        first = part.first
        whole = re.sub(r"`\$\[(\d+)\]", lambda at: f"`$.{key}[{first + int(at[1])}]", str(error))
        raise msgspec.ValidationError(whole) from None


def _faults(file: File, shape: Shape, encoding: str) -> Iterator[tuple[int, str]]:
    """Each with its offset. A lost quote or bracket spoils the cuts after it, so only the first is sure."""
    for part in cut(file, shape):
        text = part.text() if isinstance(part, Piece) else part.text
        with contextlib.suppress(msgspec.DecodeError):
            msgspec.json.decode(text, type=msgspec.Raw)
            continue
        try:
            json.loads(text.decode(encoding, "replace"))
        except json.JSONDecodeError as error:
            at = len(error.doc[: error.pos].encode(encoding, "replace"))
            if isinstance(part, Piece):
                yield at + part.start - 1, error.msg
            else:
                yield at + sum(length for place, length in part.gaps if place <= at), error.msg


def _line_and_column(file: File, offset: int, encoding: str) -> tuple[int, int]:
    line = column = 1
    for block in blocks_of(file):
        before, newline, last = block[:offset].rpartition(b"\n")
        line += before.count(b"\n") + len(newline)
        column = (1 if newline else column) + len(last.decode(encoding, "replace"))
        if (offset := offset - len(block)) <= 0:
            break
    return line, column


def _is_unreadable(text: bytes, key: str | None, shape: Shape) -> bool:
    """A stray byte in a value that is skipped does not make the file another encoding."""
    try:
        shape.decode(text, key)
    except (UnicodeError, msgspec.DecodeError, RecursionError):
        return True
    return False


def _is_utf8(data: bytes) -> bool:
    return data.isascii() or len(data.decode(errors="ignore").encode()) == len(data)
