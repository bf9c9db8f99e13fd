"""Each feature of a sample: its range, missing share and common values, and the bytes that it takes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfshard.core.base.features import Feature, Features
from tfshard.core.base.units import size_text
from tfshard.core.reading.parsing import column_form
from tfshard.core.records.decoder import ARROW_TYPES
from tfshard.report.markup import Content, shortened, tag
from tfshard.report.widgets import bar, chart, more, percent, quiet, table

_MOST_FEATURES = 500
_COMMON = 4
_BINS = 24
_LARGEST_FEATURES = 12
_VARINT_STEPS = 2 ** np.arange(7, 64, 7, dtype=np.uint64)


@dataclass(frozen=True)
class Column:
    """`values` are those of all records, flattened. `present` records have at least one."""

    name: str
    feature: Feature
    values: pa.ChunkedArray
    present: int

    @property
    def bytes(self) -> int:
        """What its values take in the records."""
        if self.feature.type == "bytes":
            return pc.sum(pc.binary_length(self.values)).as_py() or 0
        if self.feature.type == "float":
            return 4 * len(self.values)
        unsigned = self.values.to_numpy().view(np.uint64)
        return int(np.searchsorted(_VARINT_STEPS, unsigned, side="right").sum()) + len(unsigned)


def columns_of(tables: Sequence[pa.Table], features: Features) -> dict[str, Column]:
    columns = {}
    named = [dict(zip(each.column_names, each.columns, strict=True)) for each in tables]
    for name, feature in features.items():
        form = feature.type, feature.sequence
        lists = [
            c for each in named if name in each for c in each[name].chunks if column_form(c.type) == form
        ]
        flat = [each.flatten().flatten() if feature.sequence else each.flatten() for each in lists]
        present = sum(np.count_nonzero(np.diff(each.offsets.to_numpy())) for each in lists)
        columns[name] = Column(name, feature, pa.chunked_array(flat, ARROW_TYPES[feature.type]), int(present))
    return columns


def features_section(columns: Sequence[Column], records: int) -> Content:
    rows = [
        (
            tag("span.cell", each.name),
            tag("span.word", _kind(each.feature)),
            percent(1 - each.present / (records or 1)),
            *_values(each),
        )
        for each in columns[:_MOST_FEATURES]
    ]
    header = ("feature", "holds", "missing", "range", "spread", "common values")
    return [table(header, rows, [2]), more(len(columns) - _MOST_FEATURES, "more feature")]


def bytes_section(columns: Sequence[Column], records: int, total: int) -> Content:
    """`total` is the size of the framed records."""
    sizes = sorted(((column.name, column.bytes) for column in columns), key=lambda pair: -pair[1])
    parts, rest = sizes[:_LARGEST_FEATURES], sizes[_LARGEST_FEATURES:]
    parts += [(f"({len(rest):,} more)", sum(size for _, size in rest))] * bool(rest)
    parts.append(("(feature names and framing)", total - sum(size for _, size in sizes)))
    rows = [
        (name, size_text(size / records), percent(size / total), bar(size / total)) for name, size in parts
    ]
    return [
        quiet(f"A record takes {size_text(total / records)} on average before compression."),
        table(("feature", "in a record", "share", ""), rows, [1, 2]),
    ]


def value_text(value: Any) -> str:
    """A float32 with the digits that it has, and no more."""
    if isinstance(value, float) and abs(value) < 3e38 and float(np.float32(value)) == value:
        value = np.float32(value)
    if isinstance(value, np.floating) and 1e-4 <= abs(value) < 1e16:
        return np.format_float_positional(value, trim="0")
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def _kind(feature: Feature) -> str:
    kind: str = feature.content or feature.type
    if feature.content == "array":
        kind = f"{feature.dtype} array" if feature.dims != () else str(feature.dtype)
    if feature.shape != ():
        kind += " list" if None in feature.shape else f" [{feature.shape[0]}]"
    return kind + " steps" * feature.sequence


def _values(column: Column) -> tuple[Content, Content, Content]:
    feature, values = column.feature, column.values
    if feature.content == "array" and feature.dims == ():
        values = pa.chunked_array([np.frombuffer(b"".join(values.to_pylist()), feature.dtype)])
    if not len(values):
        return None, None, None
    sized = pa.types.is_large_binary(values.type)
    numbers = (pc.binary_length(values) if sized else values).to_numpy()
    numbers = numbers[np.isfinite(numbers)]
    common = _common(values) if feature.content == "text" or not sized else None
    if not len(numbers):
        return None, None, common
    low, high = numbers.min(), numbers.max()
    text = " to ".join(dict.fromkeys(map(size_text if sized else value_text, (low.item(), high.item()))))
    if float(low) == float(high) or feature.content == "text":
        return tag("span.cell", text), None, common
    places = (numbers.astype(np.float64) - float(low)) / (float(high) - float(low))
    bins = _BINS if numbers.dtype.kind == "f" else min(int(high) - int(low) + 1, _BINS)
    return tag("span.cell", text), chart(np.histogram(places, bins)[0].tolist(), text), common


def _common(values: pa.ChunkedArray) -> Content:
    counts = pc.value_counts(values)
    times = counts.field("counts").to_numpy()
    few = len(times) <= _COMMON
    shown = [at for at in np.argsort(-times, kind="stable")[:_COMMON].tolist() if few or times[at] > 1]
    if not shown:
        return tag("span.missing", "all differ")
    chips = [
        tag(
            "span.chip",
            tag("bdi", shortened(value_text(counts[at][0].as_py()), 40) or '""'),
            tag("small", f" {percent(times[at] / len(values))}"),
        )
        for at in shown
    ]
    return [chips, None if few else tag("small.word", f"of {len(times):,} values")]
