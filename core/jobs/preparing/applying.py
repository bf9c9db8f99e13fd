"""The step that applies what has been fitted, and the tokeniser."""

import functools
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tfshard.core.base.errors import DataError, Rejected, UsageError
from tfshard.core.base.features import Feature, Features
from tfshard.core.dataset.tokens import INPUT_IDS
from tfshard.core.jobs.preparing.fitted import Fit, Fits, Tokenizing
from tfshard.core.jobs.preparing.tokenizers import tokenizer_of
from tfshard.core.jobs.preparing.vocabulary import Vocabulary, texts_of
from tfshard.core.records.batch import Batch
from tfshard.core.records.from_dicts import to_arrow
from tfshard.core.records.nested import Lists, decoded, over_values, whole
from tfshard.core.records.storable import FLOAT64, as_float64, storable_table
from tfshard.core.sources.tables.column_types import as_text, kind_of_array, words_for
from tfshard.core.steps.step import Step

CUT = "texts cut to --max-tokens"


def numbers_of(values: pa.Array, name: str, flag: str) -> NDArray[np.float64]:
    """NaN where one is missing. A date or time counts as the integer that it is stored as."""
    kind = kind_of_array(values)
    if kind in ("date", "timestamp", "time", "duration"):
        values = whole(storable_table(pa.table({name: values}))[name])
    elif kind not in ("int", "float", "bool", "empty"):
        raise UsageError(f'{flag} needs numbers, and "{name}" holds {words_for(kind)}. Name another column.')
    return as_float64(values).to_numpy(zero_copy_only=False)


def present(values: pa.Array) -> pa.Array:
    """With NaN and empty text as missing values."""
    if pa.types.is_floating(values.type):
        return pc.if_else(pc.is_nan(as_float64(values)), None, values)
    return (
        pc.if_else(pc.equal(pc.binary_length(values), 0), None, values)
        if kind_of_array(values[:0]) == "text"
        else values
    )


@dataclass(frozen=True)
class ApplyFits(Step):
    name: ClassVar[str] = "apply-fits"

    fits: Fits = field(default_factory=Fits)

    def __getstate__(self) -> dict[str, Any]:
        return {"fits": self.fits}

    @functools.cached_property
    def _vocabularies(self) -> dict[str, Vocabulary]:
        described = {name: fit.vocabulary for name, fit in self.fits.fitted.columns.items() if fit.vocabulary}
        return {name: Vocabulary(each, self.fits.files[each.file]) for name, each in described.items()}

    def apply(self, batch: Batch) -> Batch:
        batch, fitted = to_arrow(batch), self.fits.fitted
        columns = dict(zip(batch.table.column_names, map(whole, batch.table.columns), strict=True))
        declared, counts = dict(batch.declared), Counter(batch.counts)
        for name, fit in fitted.columns.items():
            exact = declared.get(name) == FLOAT64
            change = functools.partial(self._changed, name, fit, exact, counts)
            columns[name] = over_values(columns[name] if name in columns else pa.nulls(len(batch)), change)
            if fit.mean is not None or (isinstance(fit.impute, float) and not exact):
                declared.pop(name, None)
            if fit.vocabulary_size:
                shape = (None,) if name in declared and declared[name].shape == (None,) else ()
                declared[name] = Feature("int64", shape, vocabulary_size=fit.vocabulary_size)
        batch = (
            replace(batch, data=pa.table(columns), declared=declared, counts=counts)
            if fitted.columns
            else batch
        )
        return self._tokenized(batch, fitted.tokenizer) if fitted.tokenizer else batch

    def _changed(self, name: str, fit: Fit, exact: bool, counts: Counter[str], values: pa.Array) -> pa.Array:
        if isinstance(fit.impute, str):
            values = _with_mode(present(values), fit.impute, name)
        if fit.vocabulary:
            ids, unknown, missing = self._vocabularies[name].ids(texts_of(values, name))
            counts.update({f"values/{name}": len(ids) - missing, f"unknown/{name}": unknown})
            return ids
        scaled = fit.mean is not None or fit.boundaries is not None
        if not (scaled or isinstance(fit.impute, float)):
            return values
        numbers = numbers_of(values, name, "the fitted transform")
        if isinstance(fit.impute, float):
            numbers = np.where(
                np.isnan(numbers), fit.impute if scaled or exact else float(np.float32(fit.impute)), numbers
            )
        absent = np.isnan(numbers)
        mask = absent if absent.any() else None
        if fit.boundaries is not None:
            return pa.array(np.searchsorted(fit.boundaries, numbers, "right"), mask=mask)
        with np.errstate(over="ignore"):
            return pa.array(
                ((numbers - (fit.mean or 0)) / fit.deviation).astype(np.float32) if scaled else numbers,
                mask=mask,
            )

    def _tokenized(self, batch: Batch, how: Tokenizing) -> Batch:
        table: pa.Table = batch.data
        if INPUT_IDS in table.column_names and how.column != INPUT_IDS:
            raise UsageError(
                f'--tokenize stores "{INPUT_IDS}", and the rows have that already. Rename or drop it.'
            )
        column = (
            decoded(whole(table[how.column])) if how.column in table.column_names else pa.nulls(len(table))
        )
        if not isinstance(kind := kind_of_array(column), str):
            raise UsageError(
                f'--tokenize needs one text in each row, and "{how.column}" holds {words_for(kind)}.'
            )
        texts, failures = _strings(column)
        tokenizer = tokenizer_of(how.file, self.fits.files[how.file])
        (ids, lengths), cut = tokenizer.ids(texts, how.special_tokens, how.max_tokens)
        if column.null_count and how.special_tokens:
            valid = column.is_valid().to_numpy(zero_copy_only=False)
            ids, lengths = ids[np.repeat(valid, lengths)], lengths * valid
        lists = Lists(
            np.concatenate([[0], np.cumsum(lengths)]), column.is_null() if column.null_count else None
        )
        if how.column in table.column_names and not how.keep_text:
            table = table.drop_columns(how.column)
        declared: Features = {INPUT_IDS: Feature("int64", (None,), vocabulary_size=how.vocabulary_size)}
        batch = batch.with_data(
            table.append_column(INPUT_IDS, lists.around(pa.array(ids))), failures=failures
        )
        return batch.noting({CUT: cut}, declared=declared)


def _with_mode(values: pa.Array, mode: str, name: str) -> pa.Array:
    if pa.types.is_null(values.type):
        return pa.repeat(mode, len(values))
    try:
        return values.fill_null(pa.array([mode]).cast(values.type)[0])
    except pa.ArrowException:
        raise DataError(
            f'the mode of "{name}" was fitted as "{mode}", and it now holds {words_for(kind_of_array(values))}. '
            "Give it the type that it had then, with --type."
        ) from None


def _strings(column: pa.Array) -> tuple[list[str], dict[int, Rejected]]:
    if kind_of_array(column) != "bytes":
        texts = column if column.type == pa.large_string() else as_text(column)
        return (texts.fill_null("") if texts.null_count else texts).to_pylist(), {}
    strings, failures = [], {}
    for at, data in enumerate(column.to_pylist()):
        try:
            strings.append((data or b"").decode())
        except UnicodeDecodeError:
            strings.append("")
            failures[at] = Rejected("invalid bytes", "the text to tokenise is not UTF-8")
    return strings, failures
