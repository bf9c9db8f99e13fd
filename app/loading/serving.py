"""A dataset's column options as a Keras layer of TensorFlow ops, so that an exported model takes raw rows."""

import re
from collections.abc import Mapping
from typing import Any

import keras
import pyarrow as pa
import tensorflow as tf

from tfshard.core.base.errors import UsageError
from tfshard.core.jobs.preparing.applying import numbers_of
from tfshard.core.jobs.preparing.replay import RowReplay
from tfshard.core.jobs.preparing.vocabulary import values_in
from tfshard.core.sources.tables.column_types import leaf_of

_TEXT = ("text", "marker", "bytes")
_NO_NUMBER = r"(?i)(na|n/a|nan|-nan|null|none|#n/a|<na>|\\n)?"
_SPACES = "[ \u00a0\u202f\u2009'\u2019]"
# Any other text, in a column of integer ids, is an unknown id.
_AN_ID = rf"\s*(?:[-+]?\d{{1,19}}(\.0*)?|\d{{1,3}}([,. ]\d{{3}})+|{_NO_NUMBER})\s*"
_TIMES = {"date": pa.date32(), "timestamp": pa.timestamp("us")}


@keras.saving.register_keras_serializable("tfshard")
class ServingLayer(keras.layers.Layer):
    """Each value of the dict is a batch: of text as a CSV has it, or of numbers, where NaN is a missing one.

    `columns` describes each raw column in plain values, so that a saved model needs no file of the dataset.
    """

    def __init__(self, columns: Mapping[str, Mapping[str, Any]], **options: Any) -> None:
        super().__init__(**{"autocast": False, **options})
        # Keras would make float32 of NumPy's doubles, and refuse its strings.
        self._convert_input_args, self._allow_non_tensor_positional_args = False, True
        self.supports_jit = False
        self._columns = _Plain(columns)
        self.tables = [_table(each) for each in columns.values() if "vocabulary" in each]
        self._table_of = _Plain(
            {name: at for at, name in enumerate(n for n in columns if "vocabulary" in columns[n])}
        )
        self.built = True

    @classmethod
    def of(cls, replay: RowReplay) -> "ServingLayer":
        if replay.manifest.recipe.get("steps"):
            raise UsageError(
                "the dataset was made with steps of your own, which are not TensorFlow ops. "
                "Use preprocess(row, steps=...)."
            )
        raw, fits, columns = replay.raw, replay.fits, {}
        fills = replay.shaping(raw.columns).fill
        sequences = replay.manifest.recipe.get("sequences_by")
        for column in raw.columns:
            leaf, fit = leaf_of(column.kind), fits.fitted.columns.get(column.stored_as)
            feature = replay.manifest.features.get(column.stored_as)
            words = column.stored_as == replay.manifest.label and leaf in _TEXT and not column.hash_buckets
            if isinstance(leaf, dict) or feature is None or words:
                continue
            own: dict[str, Any] = {
                "stored_as": column.stored_as,
                "kind": "text"
                if leaf in _TEXT
                else "float"
                if leaf in ("float", "float64", "empty")
                else leaf,
                "type": column.type,
                "rank": 1
                + (isinstance(column.kind, list) and not column.separator)
                + bool(sequences and (feature.shape or feature.sequence)),
                "separator": column.separator,
                "missing": None if raw.typed else ["", *raw.missing],
                "marks": column.marks or raw.grouping.rjust(1, "\0") + raw.decimal,
                "fill": _plain(fills.get(column.name), leaf),
                "log1p": column.log1p,
                "hash_buckets": column.hash_buckets,
                "dtype": "float64"
                if feature.dtype == "float64"
                else {"float": "float32", "bytes": "string"}.get(feature.type, "int64"),
            }
            if fit:
                impute: Any = fit.impute
                if isinstance(impute, str) and (leaf not in _TEXT or column.hash_buckets):
                    kind = (
                        pa.int64()
                        if column.hash_buckets
                        else _TIMES.get(
                            leaf, pa.bool_() if leaf == "bool" and not column.log1p else pa.float64()
                        )
                    )
                    narrow = column.type == "float" or (column.log1p and column.type != "float64")
                    impute = _plain(pa.array([impute]).cast(pa.float32() if narrow else kind)[0], "float")
                own |= {
                    "impute": impute,
                    "mean": fit.mean,
                    "deviation": fit.deviation,
                    "boundaries": fit.boundaries and list(fit.boundaries),
                }
            if fit and (described := fit.vocabulary):
                if leaf not in (*_TEXT, "int", "bool"):
                    raise UsageError(
                        f'TensorFlow cannot write "{column.name}" as the text of its vocabulary. '
                        f"Convert it with --type {column.name}=text."
                    )
                values = values_in(described, fits.files[described.file]).to_pylist()
                own["vocabulary"] = [each.decode(errors="surrogateescape") for each in values]
                own["unknown_buckets"] = described.unknown_buckets
            columns[column.name] = {key: value for key, value in own.items() if value is not None}
        return cls(columns)

    def inputs(self, *names: str) -> dict[str, Any]:
        """For the raw columns that are named, or for all. Ids are text, and other numbers are float64."""
        for name in (name for name in names if name not in self._columns.value):
            raise UsageError(f"there is no raw column {name!r}. There are: {', '.join(self._columns.value)}.")
        inputs = {}
        for name in names or self._columns.value:
            own = self._columns.value[name]
            dtype = (
                "string" if own["kind"] == "text" or "separator" in own or "vocabulary" in own else "float64"
            )
            inputs[name] = keras.Input(
                (None,) * (own["rank"] - 1), dtype=dtype, name=re.sub(r"\W", "_", name)
            )
        return inputs

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"columns": self._columns.value}

    def compute_output_spec(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        specs = {}
        for name, given in inputs.items():
            own = self._columns.value.get(name, {"stored_as": name, "dtype": given.dtype})
            specs[own["stored_as"]] = keras.KerasTensor(
                (*given.shape, *[None] * ("separator" in own)), own["dtype"]
            )
        return specs

    def call(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """What is no column of the dataset, such as `input_ids`, passes through."""
        outputs = {}
        for name, given in inputs.items():
            if (own := self._columns.value.get(name)) is None:
                outputs[name] = given
                continue
            values = given if isinstance(given, tf.RaggedTensor) else _tensor(given)
            if "separator" in own and values.dtype == tf.string and len(values.shape) <= own["rank"]:
                values = _items(values, own)
                own = {key: value for key, value in own.items() if key != "missing"} | {"missing": [""]}
            made = tf.ragged.map_flat_values(
                lambda flat, name=name, own=own: self._changed(name, own, flat), values
            )
            keeps_rags = isinstance(given, tf.RaggedTensor) or not isinstance(made, tf.RaggedTensor)
            outputs[own["stored_as"]] = made if keeps_rags else made.to_tensor()
        return outputs

    def _changed(self, name: str, own: Mapping[str, Any], values: tf.Tensor) -> tf.Tensor:
        given, strange = values, None
        if "vocabulary" in own and own["kind"] == "int" and values.dtype == tf.string:
            strange = ~tf.strings.regex_full_match(values, _AN_ID) & ~_among(values, own.get("missing"))
            values = tf.where(strange, "0", values)
        values, absent = _as_text(values, own) if own["kind"] == "text" else _as_numbers(values, own)
        if "fill" in own:
            values, absent = _filled(values, absent, own["fill"])
        if own["log1p"]:
            numbers = tf.cast(values, tf.float64)
            values = tf.sign(numbers) * tf.math.log1p(tf.abs(numbers))
            values = (
                values if own.get("type") == "float64" else tf.cast(tf.cast(values, tf.float32), tf.float64)
            )
        if "hash_buckets" in own:
            values = tf.strings.to_hash_bucket_fast(values, own["hash_buckets"])
        if "impute" in own:
            whole = float(own["impute"]).is_integer() if values.dtype.is_integer else True
            values = values if whole else tf.cast(values, tf.float64)
            values, absent = _filled(
                values, absent | (tf.equal(values, "") if values.dtype == tf.string else False), own["impute"]
            )
        if "vocabulary" in own:
            if values.dtype != tf.string:
                values = tf.strings.as_string(tf.cast(values, tf.bool if own["kind"] == "bool" else tf.int64))
            values = values if strange is None else tf.where(strange, given, values)
            return self.tables[self._table_of.value[name]].lookup(tf.where(absent, "", values))
        if "mean" in own:
            values = (tf.cast(values, tf.float64) - _double(own["mean"])) / _double(own["deviation"])
        if "boundaries" in own:
            flat = tf.reshape(tf.cast(values, tf.float64), [-1])
            found = tf.searchsorted(_double([*own["boundaries"], float("inf")]), flat, "right", tf.int64)
            values = tf.reshape(tf.minimum(found, len(own["boundaries"])), tf.shape(values))
        values = tf.where(absent, tf.zeros_like(values), values)
        return values if values.dtype == tf.string else tf.cast(values, own["dtype"])


class _Plain:
    """Keras would wrap and walk every list of a dict that is a layer's attribute."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _plain(value: pa.Scalar | None, leaf: str) -> Any:
    if value is None or (
        (leaf in _TEXT or isinstance(value.as_py(), int | str)) and not isinstance(value.as_py(), bool)
    ):
        return value and value.as_py()
    return float(numbers_of(pa.array([value]), "", "")[0])


def _table(own: Mapping[str, Any]) -> Any:
    keys = tf.constant([each.encode(errors="surrogateescape") for each in own["vocabulary"]], tf.string)
    with tf.init_scope():
        known = (
            tf.lookup.KeyValueTensorInitializer(keys, tf.range(len(keys), dtype=tf.int64))
            if len(keys)
            else None
        )
        return tf.lookup.StaticVocabularyTable(known, own["unknown_buckets"])


def _double(value: Any) -> tf.Tensor:
    return tf.constant(value, tf.float64)


def _tensor(given: Any) -> tf.Tensor:
    """TensorFlow would make float32 and int32 of a list's numbers."""
    first = next(iter(tf.nest.flatten(given)), None)
    kind = tf.float64 if isinstance(first, float) else tf.int64 if type(first) is int else None
    return tf.convert_to_tensor(given, dtype_hint=kind)


def _trimmed(texts: Any) -> Any:
    return tf.strings.regex_replace(texts, "^ +| +$", "")


def _among(texts: tf.Tensor, words: list[str] | None) -> tf.Tensor:
    """Only a cell with nothing in it is empty."""
    found = tf.equal(texts, "") if words else tf.zeros_like(texts, tf.bool)
    for word in filter(None, words or ()):
        found |= tf.equal(_trimmed(texts), word)
    return found


def _items(texts: tf.Tensor, own: Mapping[str, Any]) -> tf.RaggedTensor:
    separator = own["separator"]
    texts = _trimmed(tf.where(_among(texts, own.get("missing")), "", texts))
    if separator in ", ":
        inner = tf.strings.regex_replace(texts, r"^\[|\]$", "")
        inner = tf.strings.regex_replace(inner, rf"""(^|{separator})\s*(?:'([^']*)'|"([^"]*)")""", r"\1\2\3")
        texts = _trimmed(tf.where(tf.strings.regex_full_match(texts, r"\[[^\[\]]*\]"), inner, texts))
    items = tf.strings.split(texts, None if separator == " " else separator)
    items = tf.ragged.boolean_mask(items, tf.ones_like(items, tf.bool) & tf.not_equal(texts, "")[..., None])
    return tf.ragged.map_flat_values(_trimmed, items)


def _as_text(values: tf.Tensor, own: Mapping[str, Any]) -> tuple[tf.Tensor, tf.Tensor]:
    """With where they are missing."""
    if values.dtype == tf.string:
        return values, _among(values, own.get("missing"))
    if values.dtype.is_floating:
        raise UsageError(
            f'"{own["stored_as"]}" holds text or ids. Give strings or integers, and no decimals.'
        )
    return tf.strings.as_string(values), tf.zeros_like(values, tf.bool)


def _as_numbers(values: tf.Tensor, own: Mapping[str, Any]) -> tuple[tf.Tensor, tf.Tensor]:
    """Integers stay int64, which holds more of them than float64."""
    absent = tf.zeros_like(values, tf.bool)
    if values.dtype == tf.string:
        grouping, decimal = own["marks"]
        texts = tf.strings.strip(values)
        absent = tf.strings.regex_full_match(texts, _NO_NUMBER) | _among(values, own.get("missing"))
        if grouping != "\0":
            texts = tf.strings.regex_replace(texts, _SPACES if grouping == " " else re.escape(grouping), "")
        for spelled, plain in (
            (re.escape(decimal), "."),
            ("(?i)^true$", "1"),
            ("(?i)^false$", "0"),
            (r"^\+", ""),
        ):
            texts = tf.strings.regex_replace(texts, spelled, plain)
        whole = own["kind"] != "float"
        texts = tf.strings.regex_replace(texts, r"\.0*$", "") if whole else texts
        values = tf.strings.to_number(tf.where(absent, "0", texts), tf.int64 if whole else tf.float64)
    elif values.dtype.is_floating:
        absent = tf.math.is_nan(values)
        values = tf.cast(tf.where(absent, tf.zeros_like(values), values), tf.float64)
    if own["kind"] != "float":
        return values if values.dtype.is_floating else tf.cast(values, tf.int64), absent
    return tf.cast(tf.cast(values, tf.float32) if own.get("type") == "float" else values, tf.float64), absent


def _filled(values: tf.Tensor, absent: tf.Tensor, fill: Any) -> tuple[tf.Tensor, tf.Tensor]:
    if fill != fill:
        return tf.where(absent, _double(fill), values), absent
    fill = tf.constant(int(fill) if values.dtype.is_integer else fill, values.dtype)
    return tf.where(absent, fill, values), tf.zeros_like(absent)
