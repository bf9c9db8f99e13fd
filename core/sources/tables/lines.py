"""Plain text: each line is a record."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from tfshard.core.sources.tables import _parsers
from tfshard.core.sources.tables.byte_ranges import Dialect, Layout, TextFormat, data_of
from tfshard.core.sources.tables.rows import Rows, Run, Wanted
from tfshard.core.sources.tables.text_file import TextFile, has_lone_cr
from tfshard.core.storage import File

NOT_TEXT = (
    "invalid bytes",
    "they are not text in the file's encoding. If that is the wrong one, give --encoding",
)


class Lines(TextFormat):
    def layout(self, file: File) -> Layout:
        text, head = TextFile.open(file, self.options.encoding)
        layout = Layout(text, Dialect(lone_cr=has_lone_cr(head)))
        skipped = lines = 0
        for run in self.cut(layout, len(head)) if self.options.skip_rows else ():
            while lines < (self.options.skip_rows or 0) and skipped < run.start + run.length:
                skipped += _parsers.cut(run.data[skipped - run.start :], 0, True, layout.dialect)[0]
                lines += 1
            if lines == self.options.skip_rows:
                break
        return Layout(text, layout.dialect, skipped, lines)

    def notes(self, run: Run) -> list[str]:
        return [str(run.layout.text)]

    def read(self, run: Run, wanted: Wanted) -> Iterator[Rows]:
        rows = lines_of(run)
        kind = wanted.kind("text")
        if kind is None:
            rows.columns.clear()
        elif "text" not in wanted.loose:
            rows.widen("text", kind, "text")
        yield rows


def lines_of(run: Run) -> Rows:
    """The column `text`, without line ends."""
    layout: Layout = run.layout
    offsets, data, sound = _parsers.split_lines(data_of(run), layout.dialect.lone_cr)
    texts = pa.Array.from_buffers(pa.string(), len(sound), [None, pa.py_buffer(offsets), pa.py_buffer(data)])
    rows = Rows({"text": texts}, np.arange(len(sound)) + run.number, warnings=layout.text.warnings)
    rows.reject(dict.fromkeys(np.flatnonzero(~sound).tolist(), NOT_TEXT))
    return rows
