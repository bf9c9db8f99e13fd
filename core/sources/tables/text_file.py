"""How a text file was saved: its compression, its encoding and its line ends."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass

from tfshard.core import storage
from tfshard.core.base.errors import DataError
from tfshard.core.sources.tables import _parsers
from tfshard.core.storage import File
from tfshard.core.storage.compression import Compression, compression_of
from tfshard.core.storage.streams import inflated_blocks

Blocks = Iterator[tuple[bytes, int]]
"""Each block, and how far into the file it reaches."""

HEAD_BYTES = 128_000

_PROBES, _PROBE_BYTES = 8, 32_000
# A long file is worth this many more reads to learn its encoding.
_PROBED_FROM = 4_000_000
_MARKS = (
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
_STRAYS = re.compile("[\udc80-\udcff]+")
_NOT_ASCII = re.compile("[^\0-\x7f\udc80-\udcff]")
# Bytes that Windows-1252 lacks or hardly uses, and that DOS and Mac code pages use for letters.
_UNLIKELY = re.compile("[\udc81\udc8d\udc8f\udc90\udc9d]|[a-z][\udc82-\udc84\udc86-\udc89\udc8b\udc8e\udc9f]")
_INVALID = "tfshard-invalid"

# Half a surrogate pair becomes bytes that are not UTF-8, so that the row which holds them is rejected.
codecs.register_error(_INVALID, lambda error: ("\udcff", getattr(error, "end", 0)))


@dataclass(frozen=True)
class TextFile:
    """Attributes:
    start: The length of its byte order mark, if it is UTF-8.
    guessed: Nothing but the look of its bytes says that this is the encoding.
    line_bytes: The mean length of its first lines.
    """

    file: File
    compression: Compression | None
    encoding: str
    start: int = 0
    guessed: bool = False
    line_bytes: int = HEAD_BYTES

    @classmethod
    def open(cls, file: File, encoding: str | None) -> tuple["TextFile", bytes]:
        """With the first `HEAD_BYTES` or so, as UTF-8."""
        head = storage.read_listed(file, 0, HEAD_BYTES)
        if compression := compression_of(head):
            head = next(inflated_blocks(file, compression, HEAD_BYTES), (b"", 0))[0]
        marked = next((name for mark, name in _MARKS if head.startswith(mark)), None)
        if marked and encoding in (None, "utf-8", "utf-8-sig", "utf-16", "utf-32"):
            encoding = marked
        elif encoding in ("utf-16", "utf-32"):
            encoding += "-be" if head[:1] == b"\0" else "-le"
        guessed = not encoding
        encoding = encoding or _wide(head) or _narrow(file, head if compression else _sample(file, head))
        encoding = "utf-8" if encoding == "utf-8-sig" else encoding
        line_bytes = -(-len(head) // (head.count(b"\n") + 1))
        opened = cls(file, compression, encoding, 3 * (marked == "utf-8"), guessed, line_bytes)
        return opened, next(as_utf8(iter([(head, 0)]), encoding))[0]

    @property
    def seekable(self) -> bool:
        return not self.compression and type(self.file) is File and self.encoding == "utf-8"

    def blocks(self, size: int) -> Blocks:
        return as_utf8(inflated_blocks(self.file, self.compression, size), self.encoding)

    @property
    def warnings(self) -> tuple[str, ...]:
        if self.guessed and self.encoding == "cp1252":
            return ("text that is not UTF-8 was read as Windows-1252. If that is wrong, give --encoding.",)
        return ()

    def __str__(self) -> str:
        name = "Windows-1252" if self.encoding == "cp1252" else self.encoding.upper()
        return f"{self.compression}, {name}" if self.compression else name


def as_utf8(blocks: Blocks, encoding: str) -> Blocks:
    """Without a byte order mark. Whatever is not valid in `encoding` is not valid in the result either."""
    decoder = codecs.getincrementaldecoder(encoding)(_INVALID)
    mark, reached = codecs.BOM_UTF8, 0
    for block, reached in blocks:
        text = block if encoding == "utf-8" else decoder.decode(block).encode("utf-8", "surrogatepass")
        yield text.removeprefix(mark), reached
        mark = b""
    yield decoder.decode(b"", final=True).encode("utf-8", "surrogatepass"), reached


def has_lone_cr(head: bytes) -> bool:
    return b"\r" in head and b"\n" not in head.rstrip()


def _wide(head: bytes) -> str | None:
    """UTF-16 with no mark has a zero in every other byte of its spaces, digits and Latin letters."""
    even, odd = head[0:4000:2].count(0), head[1:4000:2].count(0)
    if max(even, odd) * 8 > min(len(head), 4000) and min(even, odd) * 8 < max(even, odd):
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


def _sample(file: File, head: bytes) -> bytes:
    if file.size <= len(head):
        return head + b"\n"
    if file.size < _PROBED_FROM:
        return storage.read_listed(file) + b"\n"
    if type(file) is not File:
        return head
    starts = (file.size * (each + 1) // _PROBES - _PROBE_BYTES for each in range(_PROBES))
    probes = (storage.read_listed(file, start, _PROBE_BYTES).partition(b"\n")[2] for start in starts)
    return b"\n".join([*(part.rpartition(b"\n")[0] for part in (head, *probes)), b""])


def _narrow(file: File, sample: bytes) -> str:
    """UTF-8, perhaps with some damaged lines, or Windows-1252, whose letters stand alone among ASCII ones."""
    if _parsers.first_invalid(sample) >= len(sample) - 3 * (len(sample) == HEAD_BYTES):
        return "utf-8"
    text = sample.decode("utf-8", "surrogateescape")
    strays = _STRAYS.findall(text)
    if len(_NOT_ASCII.findall(text)) >= len(strays):
        return "utf-8"
    if sum(map(len, strays)) < 2 * len(strays) and len(_UNLIKELY.findall(text)) * 10 <= len(strays):
        return "cp1252"
    lines = text.splitlines()
    damaged = [number for number, line in enumerate(lines, 1) if _STRAYS.search(line)]
    if len(damaged) <= max(1, len(lines) // 100):
        return "utf-8"
    raise DataError(
        f"{file.path} is neither UTF-8 nor, by the look of it, Windows-1252. "
        "Name its encoding with --encoding, such as cp1251, cp850, mac_roman, shift_jis or gbk."
    )
