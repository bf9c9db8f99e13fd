"""Vocabularies: a file with one value on each line, whose number from 0 is the value's id."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfshard.core.base.errors import DataError, UsageError
from tfshard.core.base.hashing import digest
from tfshard.core.dataset.manifest import VOCABULARY
from tfshard.core.jobs.preparing.fitted import VocabularyFile, damaged
from tfshard.core.records.dictionary import MOST_VALUES, Dictionary, offsets_and_bytes
from tfshard.core.sources.tables.column_types import as_text, kind_of_array, words_for
from tfshard.core.sources.tables.shaping import buckets

_ESCAPES = {b"\\": b"\\\\", b"\n": b"\\n", b"\r": b"\\r"}
_TEXTS = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())


def texts_of(values: pa.Array, name: str, flag: str = "--vocabulary") -> pa.Array:
    """What is counted and looked up, so that 7 and "7" are one value."""
    if values.type in _TEXTS:
        return values
    kind = kind_of_array(values)
    if isinstance(kind, dict) or (kind == "float" and flag == "--vocabulary"):
        way_out = (
            "Use --quantile-buckets for them."
            if kind == "float"
            else f"Name one of its fields, as {name}/FIELD."
        )
        raise UsageError(
            f'{flag} needs text or integers, and "{name}" holds {words_for(kind)} values. {way_out}'
        )
    return values.cast(pa.large_binary()) if kind == "bytes" else as_text(values)


def most_frequent(counts: pa.Table, limit: int | None) -> pa.Table:
    """Equal counts come in tf.Transform's order."""
    order = pc.sort_indices(counts, [("count", "descending"), ("value", "descending")])
    return counts.take(order[:limit])


def to_file(name: str, values: pa.Array, unknown_buckets: int) -> tuple[VocabularyFile, bytes]:
    if len(values) > MOST_VALUES:
        raise DataError(
            f'"{name}" has {len(values):,} values, which no vocabulary can. Give --vocabulary-size.'
        )
    data = offsets_and_bytes(values)[1]
    escaped = bool(((data == ord("\n")) | (data == ord("\r"))).any())
    for plain, written in _ESCAPES.items() if escaped else ():
        values = pc.replace_substring(values, plain, written)
    line_end, nothing = (pa.scalar(each, pa.large_binary()) for each in (b"\n", b""))
    text = offsets_and_bytes(pc.binary_join_element_wise(values, nothing, line_end))[1].tobytes()
    # Some file systems do not tell upper from lower case, so only a plain name is safe by itself.
    safe = (
        name
        if re.fullmatch(r"[a-z0-9_]{1,60}", name)
        else f"{re.sub(r'[^A-Za-z0-9_]', '_', name)[:60]}-{digest(name)[:8]}"
    )
    return VocabularyFile(f"{VOCABULARY}{safe}.txt", len(values), unknown_buckets, escaped), text


def values_in(described: VocabularyFile, text: bytes) -> pa.Array:
    lines = pc.split_pattern(pa.array([text], pa.large_binary()), b"\n").flatten()[:-1]
    if not described.escaped:
        return lines
    plain = {written: each for each, written in _ESCAPES.items()}
    unescaped = (re.sub(rb"\\.", lambda m: plain.get(m[0], m[0]), line) for line in lines.to_pylist())
    return pa.array(unescaped, pa.large_binary())


class Vocabulary:
    def __init__(self, described: VocabularyFile, text: bytes) -> None:
        self._described = described
        try:
            self._known = Dictionary(values_in(described, text))
        except ValueError as error:
            raise damaged(described.file, str(error)) from None

    def ids(self, texts: pa.Array) -> tuple[pa.Array, int, int]:
        """With how many are unknown, and how many are missing. The buckets are those of TensorFlow's tables."""
        first, count = self._described.values, self._described.unknown_buckets
        ids, unknown, missing = self._known.find(texts, first)
        if count > 1 and unknown + missing:
            others = np.flatnonzero(ids == first)
            ids[others] += buckets(texts.take(others).fill_null(""), count).to_numpy()
        return pa.array(ids), unknown, missing
