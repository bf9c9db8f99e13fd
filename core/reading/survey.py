"""The schema of records, found by reading them."""

import functools
import re
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfshard.core.base.errors import DataError
from tfshard.core.base.features import Feature, Features, merge_dims
from tfshard.core.reading.labels import LabelTally
from tfshard.core.reading.parsing import NotAnExample, column_form, parse_typed, table_of, to_arrow
from tfshard.core.reading.pixels import decodes, image_header, size_features
from tfshard.core.reading.tensors import parse_tensor
from tfshard.core.records.framing import Framed

OBJECT_PREFIX = "image/object/"

_MASK_NAME = re.compile(r"mask|segmentation", re.IGNORECASE)
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1a]")
# What other tools mean by raw pixels of so many bytes each. Nothing in a record says it.
_RAW_DTYPES = {1: "uint8", 2: "uint16", 4: "float32", 8: "float64"}


@dataclass
class FeatureTally:
    """What the records have held under one name.

    Attributes:
        forms: Its type, and whether it is a feature list. More than one is a clash.
        present: Records that give it at least one value.
        lengths: The fewest and the most values of one record (or step) that has any.
        blank: Its values that have no bytes.
        undecodable: Its images that cannot be decoded. Unless they were tried, those with no sound header.
        pictures: Each description that fitted its bytes in some run of records; None where none did.
    """

    forms: set[tuple[Any, bool]] = field(default_factory=set)
    present: int = 0
    empty: int = 0
    lengths: set[int] = field(default_factory=set)
    text: bool = True
    blank: int = 0
    undecodable: int = 0
    formats: Counter[str] = field(default_factory=Counter)
    pictures: set[Feature | None] = field(default_factory=set)

    def absorb(self, other: "FeatureTally") -> None:
        self.forms |= other.forms
        self.present += other.present
        self.empty += other.empty
        self.lengths = _extremes(self.lengths | other.lengths)
        self.text &= other.text
        self.blank += other.blank
        self.undecodable += other.undecodable
        self.formats += other.formats
        self.pictures = _folded(self.pictures | other.pictures)

    def feature(self, name: str, records: int) -> Feature:
        ((kind, sequence),) = self.forms
        fixed = len(self.lengths) == 1 and not name.startswith(OBJECT_PREFIX)
        # One value or none is an optional scalar; a list that is sometimes empty is a ragged one.
        if fixed and self.lengths == {1} and not (sequence and self.empty):
            shape: tuple[int | None, ...] = ()
        else:
            shape = (min(self.lengths),) if fixed and not self.empty else (None,)
        feature = Feature(kind, shape, self.present < records, sequence=sequence)
        if kind != "bytes":
            return feature
        pictures = list(filter(None, self.pictures))
        if (
            pictures
            and None not in self.pictures
            and len({(p.content, p.dtype, p.encoding) for p in pictures}) == 1
        ):
            dims = functools.reduce(merge_dims, (picture.dims for picture in pictures))
            found = replace(feature.meaning(pictures[0]), dims=dims, sequence=sequence)
            if not found.encoding or (shape == () and not sequence and dims is not None):
                return replace(found, optional=feature.optional or self.blank > 0)
        if self.formats or self.undecodable or (not self.pictures and name == "image/encoded"):
            return replace(
                feature, optional=feature.optional or self.blank > 0, content="image", dims=(None,) * 3
            )
        return replace(feature, content="text") if self.text else feature


@dataclass
class Survey:
    """`examples` of the `records` seen were Examples or SequenceExamples. `decode` tries each image."""

    records: int = 0
    examples: int = 0
    tallies: dict[str, FeatureTally] = field(default_factory=dict)
    labels: LabelTally = field(default_factory=LabelTally)
    decode: bool = False

    def add(self, records: Framed) -> list[pa.Table]:
        """Returns the records as it parsed them."""
        self.records += len(records)
        tables = tables_of(records)
        for table in tables:
            self.examples += table.num_rows
            self.labels.add(table)
            for name in table.column_names:
                self.tallies.setdefault(name, FeatureTally()).absorb(_tally(table, name, self.decode))
        return tables

    def absorb(self, other: "Survey") -> None:
        self.records += other.records
        self.examples += other.examples
        self.labels.absorb(other.labels)
        for name, tally in other.tallies.items():
            self.tallies.setdefault(name, FeatureTally()).absorb(tally)

    @property
    def features(self) -> Features:
        """Those that have one type."""
        typed = sorted((name, tally) for name, tally in self.tallies.items() if len(tally.forms) == 1)
        return {name: tally.feature(name, self.examples) for name, tally in typed}

    @property
    def clashes(self) -> list[str]:
        return [
            f'feature "{name}" holds '
            + " in some records and ".join(sorted(kind + " steps" * steps for kind, steps in tally.forms))
            + " in others"
            for name, tally in self.tallies.items()
            if len(tally.forms) > 1
        ]


def tables_of(records: Framed) -> list[pa.Table]:
    """One table, unless a feature changes its type, and without the records that are not Examples."""
    try:
        # tfx-bsl takes many other messages for empty Examples, so the ends get the stricter parse.
        for end in {0, len(records) - 1} if len(records) else ():
            parse_typed(records.payload(end))
        return [to_arrow(records)]
    except DataError:
        groups: dict[frozenset[Any], list[Any]] = {}
    for index in range(len(records)):
        try:
            row = parse_typed(records.payload(index))
        except NotAnExample:
            continue
        groups.setdefault(frozenset((name, *row[name][:2]) for name in row), []).append(row)
    return [table_of(rows) for rows in groups.values()]


def _tally(table: pa.Table, name: str, decode: bool) -> FeatureTally:
    column = table[name].chunk(0)
    kind, sequence = column_form(column.type)
    if kind is None:
        return FeatureTally()
    lengths = _lengths(column)
    tally = FeatureTally({(kind, sequence)}, present=int(np.count_nonzero(lengths)))
    if sequence:
        column = column.values
        lengths = _lengths(column)
    tally.empty = int(np.count_nonzero(lengths == 0)) - (0 if sequence else column.null_count)
    if lengths.any():
        tally.lengths = {int(lengths[lengths > 0].min()), int(lengths.max())}
    if kind == "bytes" and len(column.values):
        _tally_bytes(tally, table, name, column.values, decode)
    return tally


def _tally_bytes(tally: FeatureTally, table: pa.Table, name: str, values: pa.Array, decode: bool) -> None:
    sizes = _lengths(values)
    tally.blank = int(np.count_nonzero(sizes == 0))
    if not sizes.any():
        return
    filled = np.flatnonzero(sizes)
    some = [values[at].as_py() for at in filled[[0, len(filled) // 2, -1]].tolist()]
    if any(map(image_header, some)) or (name == "image/encoded" and not _raw_pixels(table, name, sizes)):
        tally.text = False
        for value in filter(None, values.to_pylist()):
            header = image_header(value)
            tally.undecodable += header is None or (decode and not decodes(value))
            if header is None:
                tally.pictures.add(None)
                continue
            tally.formats[header.format] += 1
            mask = header.format == "png" and _MASK_NAME.search(name)
            tally.pictures.add(
                Feature("bytes", (), False, "mask" if mask else "image", header.dtype, header.dims)
            )
    elif all(parse_tensor(value) is not None for value in some):
        tally.text = False
        tally.pictures = _folded(set(map(_tensor, filter(None, values.to_pylist()))))
    else:
        tally.text = _is_text(values)
        tally.pictures.add(_raw_pixels(table, name, sizes))


def _tensor(data: bytes) -> Feature | None:
    array = parse_tensor(data)
    return (
        None
        if array is None
        else Feature("bytes", dtype=array.dtype.name, dims=array.shape, encoding="tensor")
    )


def _folded(pictures: set[Feature | None]) -> set[Feature | None]:
    """One for each content and dtype, so that the tally does not grow with every new size."""
    by_kind: dict[Any, Feature | None] = {}
    for picture in pictures:
        key = picture and (picture.content, picture.dtype, picture.encoding)
        known = by_kind.get(key)
        by_kind[key] = (
            replace(known, dims=merge_dims(known.dims, picture.dims)) if known and picture else picture
        )
    return set(by_kind.values())


def _is_text(values: pa.Array) -> bool:
    try:
        values.view(pa.large_string()).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return _CONTROL.search(values.buffers()[2][:65536].to_pybytes()) is None


def _raw_pixels(table: pa.Table, name: str, sizes: NDArray[np.int64]) -> Feature | None:
    """Raw pixels are bytes whose length is, in every record, what the sizes beside them make it."""
    names = size_features(name, table.column_names)
    if names is None or len(sizes) != table.num_rows:
        return None
    columns = [table[each].chunk(0) for each in names if each]
    if any(column_form(c.type) != ("int64", False) or (_lengths(c) != 1).any() for c in columns):
        return None
    dims = [np.frombuffer(column.values.buffers()[1], np.int64, len(sizes)) for column in columns]
    cells = np.prod(dims, axis=0)
    if np.min(dims) <= 0 or cells.min() < 4 or (sizes % cells).any():
        return None
    each = sizes // cells
    if len(dims) == 2 and np.isin(each, (1, 3, 4)).all():
        dims, each = [*dims, each], each // each
    if len(dims) == 2 or each.min() != each.max() or each[0] not in _RAW_DTYPES:
        return None
    shape = tuple(int(dim[0]) if dim.min() == dim.max() else None for dim in dims)
    return Feature("bytes", (), False, "array", _RAW_DTYPES[int(each[0])], shape)


def _lengths(column: pa.Array) -> NDArray[np.int64]:
    offsets = np.frombuffer(column.buffers()[1], np.int64, len(column) + 1, column.offset * 8)
    return offsets[1:] - offsets[:-1]


def _extremes(lengths: set[int]) -> set[int]:
    return {min(lengths), max(lengths)} if lengths else lengths
