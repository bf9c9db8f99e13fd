"""Cuts a text file into runs of whole rows, and counts the lines before each.

A run ends with the row that reaches the next multiple of the run size. Whoever enters the file shortly before
such a multiple nearly always finds the same end, so workers can guess the runs of their own spans. A guess is
used only if the run before it ends exactly where it begins, which proves it.
"""

import contextlib
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from tfshard.core import storage
from tfshard.core.base.errors import DataError
from tfshard.core.base.units import size_text
from tfshard.core.dataset.chunks import Guesses
from tfshard.core.sources.tables import _parsers
from tfshard.core.sources.tables.rows import Format, Run
from tfshard.core.sources.tables.text_file import Blocks, TextFile
from tfshard.core.storage import File
from tfshard.core.storage.reader_cache import cursor

# Long enough that the Python around a run costs little beside the kernels, which work without the GIL.
RUN_BYTES = 4_000_000
_SHORTEST_RUN = 256_000
_LEAST_RUNS = 32
# Each row costs some hundred bytes on its way, however short its line is.
_MOST_LINES = 50_000
_PROBE_BYTES = 64_000
# Read beyond a run's target, to find the end of its last row without a second read.
_SLACK = 16_000


@dataclass(frozen=True)
class Dialect:
    """As in rows.h. With the defaults, a row is a line."""

    delimiter: str = ","
    quotes: bool = False
    padded: bool = False
    all_quoted: bool = False
    lone_cr: bool = False


@dataclass(frozen=True)
class Layout:
    """`skipped` bytes of UTF-8, which are `lines` lines, come before the first row."""

    text: TextFile
    dialect: Dialect
    skipped: int = 0
    lines: int = 0

    @property
    def seekable(self) -> bool:
        return self.text.seekable

    def blocks(self, size: int) -> Blocks:
        return self.text.blocks(size)


class _Window:
    """Reads ranges of a layout's UTF-8. Where it cannot seek, they must come in order."""

    def __init__(self, layout: Layout, size: int, jumps: bool) -> None:
        self._text = layout.text
        self._seekable = layout.seekable
        # A bucket's stream reads ahead, where one request after another would wait out each latency.
        ranged = layout.seekable and (jumps or storage.is_local(self._text.file.path))
        self._blocks = None if ranged else layout.blocks(size)
        self._held = memoryview(b"")
        self._start = self._reached = 0

    def read(self, start: int, length: int) -> memoryview:
        if self._blocks is None:
            return memoryview(storage.read_listed(self._text.file, self._text.start + start, length))
        if (lacking := start + length - self._start - len(self._held)) > 0:
            dropped = min(start - self._start, len(self._held))
            parts: list[Any] = [self._held[dropped:]]
            for block, self._reached in self._blocks:  # noqa: B020
                parts.append(block)
                if (lacking := lacking - len(block)) <= 0:
                    break
            self._held, self._start = memoryview(b"".join(parts)), self._start + dropped
        return self._held[start - self._start :][:length]

    def reached(self, end: int) -> int:
        """About how far into the file the text up to `end` goes."""
        return end if self._seekable else self._reached * end // max(1, self._start + len(self._held))


class TextFormat(Format):
    """A format whose rows end with lines."""

    enterable: ClassVar[bool] = True

    @abstractmethod
    def layout(self, file: File) -> Layout: ...

    def runs(self, file: File) -> Iterator[Run]:
        return self.chained(file, {})

    def chained(self, file: File, guesses: Guesses) -> Iterator[Run]:
        layout = self.layout(file)
        return self.cut(layout, _run_bytes(layout), guesses)

    def guess(self, file: File, start: int, stop: int) -> Guesses:
        # Finding the layout holds the GIL for longer than guessing a span does.
        kept = cursor((file, "layout"), lambda each: each[0] is self, lambda _: (self, self.layout(file)))
        layout, guesses = kept[1], {}
        size = _run_bytes(layout)
        start, stop = (layout.skipped + -(-each // size) * size for each in (start, stop))
        # The rows before the span settle whether it begins inside a quoted cell.
        start, lead = max(layout.skipped, start - min(size, _PROBE_BYTES)), start
        # A wrong start may look like a quote that is never closed. A real one is met again in `chained`.
        with contextlib.suppress(DataError):
            for run, lines in self._cut(layout, size, {}, start) if layout.seekable else ():
                if run.start >= lead and run.length:
                    guesses[run.start] = run.length, lines
                if run.start + run.length >= stop:
                    break
        return guesses

    def probes(self, file: File, size: int) -> Iterator[Run]:
        layout = self.layout(file)
        spread = layout.seekable and file.size > size
        for run in self.cut(layout, min(size, _PROBE_BYTES)):
            yield run
            if spread or run.start + run.length >= size:
                break
        count = max(2, size // _PROBE_BYTES) if spread else 0
        for each in range(1, count + 1):
            # A probe may start inside a quoted cell. It has no line number, and is ignored if a row is broken.
            start = max(run.start + run.length, file.size * each // count - min(size, _PROBE_BYTES))
            data = storage.read_listed(file, start, min(size, _PROBE_BYTES))
            data = data[data.find(b"\n") + 1 : data.rfind(b"\n") + 1]
            first = max(0, _parsers.cut(data, 0, True, layout.dialect)[0])
            last = _parsers.cut(data, len(data) * (3 if each < count else 4) // 4, True, layout.dialect)[0]
            yield Run(file, start, last - first, 0, 0, layout, data[first:last])

    def cut(self, layout: Layout, size: int, guesses: Guesses | None = None) -> Iterator[Run]:
        return (run for run, _ in self._cut(layout, max(1, size), guesses or {}, layout.skipped))

    def _cut(self, layout: Layout, size: int, guesses: Guesses, start: int) -> Iterator[tuple[Run, int]]:
        """Each run from `start` on, with the count of its lines."""
        file, window = layout.text.file, _Window(layout, size, bool(guesses) or start > layout.skipped)
        number, shared, last = layout.lines + 1, 0, False
        while not last:
            if start in guesses:
                data, (end, lines) = None, guesses[start]
            else:
                target = size - (start - layout.skipped) % size
                data, lines, last = self._rows(layout, window, start, target, number)
                end = len(data)
            last = last or (layout.seekable and layout.text.start + start + end == file.size)
            reached = file.size if last else min(max(shared, window.reached(start + end)), file.size)
            yield Run(file, start, end, number, reached - shared, layout, data, layout.seekable), lines
            start, number, shared = start + end, number + lines, reached

    def _rows(
        self, layout: Layout, window: _Window, start: int, target: int, number: int
    ) -> tuple[memoryview, int, bool]:
        """The rows that reach `target` bytes, the count of their lines, and whether they end the file."""
        length, limit = target + _SLACK, self.options.max_record_size
        while True:
            data = window.read(start, length)
            final = len(data) < length
            end, lines = _parsers.cut(data, target, final, layout.dialect)
            if end >= 0:
                break
            if length >= target + limit:
                raise self._too_long(layout, data, number)
            length = min(length * 4, target + limit + _SLACK)
        if end > limit and _longest_line(data[:end]) > limit:
            raise self._too_long(layout, data, number)
        return data[:end], lines, final and end == len(data)

    def _too_long(self, layout: Layout, data: memoryview, number: int) -> DataError:
        limit = self.options.max_record_size
        while True:
            end, lines = _parsers.cut(data, 0, False, layout.dialect)
            if not 0 <= end <= limit:
                break
            data, number = data[end:], number + lines
        quote = (
            " Look there for a quote that is never closed," if layout.dialect.quotes else " Check the format,"
        )
        return DataError(
            f"{layout.text.file.path}, {self.unit} {number}: the row is longer than {size_text(limit)}."
            f"{quote} or raise --max-record-size."
        )


def data_of(run: Run) -> Any:
    if run.data is not None:
        return run.data
    return storage.read_listed(run.file, run.layout.text.start + run.start, run.length)


def _run_bytes(layout: Layout) -> int:
    size = layout.text.file.size * (4 if layout.text.compression else 1)
    return min(max(min(size // _LEAST_RUNS, layout.text.line_bytes * _MOST_LINES), _SHORTEST_RUN), RUN_BYTES)


def _longest_line(data: memoryview) -> int:
    values = np.frombuffer(data, np.uint8)
    ends = np.flatnonzero((values == ord("\n")) | (values == ord("\r")))
    return int(np.diff(ends, prepend=-1, append=len(values)).max()) - 1
