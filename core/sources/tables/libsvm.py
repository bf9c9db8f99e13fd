"""LIBSVM and SVMlight lines: `label [qid:N] index:value ... [# comment]`."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfshard.core.records.nested import Lists, true_at
from tfshard.core.sources.tables import cells
from tfshard.core.sources.tables.byte_ranges import data_of
from tfshard.core.sources.tables.lines import Lines, lines_of
from tfshard.core.sources.tables.rows import Rows, Run, Wanted, shown

_NUMBERS = cells.Style(declared=True)
_KINDS = {"qid": "int", "indices": ["int"], "values": ["float"]}


class Libsvm(Lines):
    sparse: ClassVar[bool] = True

    def read(self, run: Run, wanted: Wanted) -> Iterator[Rows]:
        rows = lines_of(run)
        lines = rows.columns["text"]
        if b"#" in bytes(data_of(run)):
            lines = pc.list_element(pc.split_pattern(lines, "#", max_splits=1), 0)
        lines = pc.ascii_trim_whitespace(lines)
        filled = true_at(pc.not_equal(lines, ""))
        rows.repairs["blank rows skipped"] = len(lines) - len(filled)
        rows.numbers = rows.numbers[filled]
        rows.columns, failures = _columns(lines.take(filled))
        rows.reject(failures)
        for name in list(rows.columns):
            kind = wanted.kind(name)
            if kind is None or (
                name == "qid" and kind == "empty" and not len(rows.columns[name].drop_null())
            ):
                del rows.columns[name]
            elif name == "label" and name not in wanted.loose:
                rows.columns[name] = rows.read_cells(name, rows.columns[name], kind)
            elif name not in wanted.loose:
                rows.widen(name, kind, _KINDS[name])
        yield rows


def _columns(lines: pa.Array) -> tuple[dict[str, pa.Array], dict[int, tuple[str, str]]]:
    by_line, words = Lists.open(pc.ascii_split_whitespace(lines))
    by_word, halves = Lists.open(pc.split_pattern(words, ":"))
    counts, starts = np.diff(by_word.offsets), by_word.offsets[:-1]
    is_label = np.zeros(len(words), bool)
    is_label[by_line.offsets[:-1]] = counts[by_line.offsets[:-1]] == 1
    keys, values = halves.take(starts), halves.take(starts + (counts > 1))
    is_qid = pc.equal(keys, "qid").to_numpy(zero_copy_only=False) & ~is_label
    indices, key_classes = cells.read_as(pc.if_else(is_qid, values, keys), "int", _NUMBERS)
    numbers, value_classes = cells.read_as(values, "float", _NUMBERS)
    sound = is_label | ((counts == 2) & (key_classes == cells.INT) & (value_classes == cells.FLOAT))
    unsound = np.flatnonzero(~sound)[::-1]
    failures = {
        int(row): ("a bad LIBSVM line", f"{shown(words[at].as_py())} is not INDEX:VALUE")
        for at, row in zip(unsound.tolist(), by_line.rows_of(unsound), strict=True)
    }

    def one_a_line(chosen: np.ndarray, column: pa.Array) -> pa.Array:
        places = np.full(len(lines), -1)
        places[by_line.rows_of(np.flatnonzero(chosen))] = np.flatnonzero(chosen)
        return column.take(pa.array(places, mask=places < 0))

    pairs = np.flatnonzero(~is_label & ~is_qid)
    lists = by_line.keeping(pairs)
    return {
        "label": one_a_line(is_label, words),
        "qid": one_a_line(is_qid, indices),
        "indices": lists.around(indices.take(pairs)),
        "values": lists.around(numbers.take(pairs)),
    }, failures
