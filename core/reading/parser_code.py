"""A standalone TensorFlow program that parses a collection. Names and paths enter it only through `repr`."""

from collections.abc import Mapping
from dataclasses import replace

from tfshard.core.base.features import Feature
from tfshard.core.reading.collection import Collection, RecordFile
from tfshard.core.reading.description import Description
from tfshard.core.reading.parsing import LIST_PREFIX
from tfshard.core.reading.values import shape_features

_TYPES = {"int64": ("tf.int64", 0), "float": ("tf.float32", 0.0), "bytes": ("tf.string", b"")}

_PROGRAM = """\
import tensorflow as tf

# For each split: its files, each with its compression{more}.
FILES = {{
{files}}}
{tables}

def parse(serialized):
{body}


def load(split={first!r}):
    files = tf.data.Dataset.from_tensor_slices(tuple(map(list, zip(*FILES[split]))))
    records = files.flat_map({read})
    return records.map(parse, num_parallel_calls=tf.data.AUTOTUNE)


if __name__ == "__main__":
    for record in load().take(1):
        for name, value in record.items():
            print(name, value.dtype.name, value.shape)
"""
_PLAIN = {"more": "", "read": "lambda path, compression: tf.data.TFRecordDataset(path, compression)"}
_PARTITIONED = {
    "more": ", and an Example of what its folders stand for",
    "read": "lambda path, kind, more: tf.data.TFRecordDataset(path, kind).map(lambda record: record + more)",
}


def parser_code(collection: Collection, described: Description) -> str:
    partitioned = any(file.partitions for file in collection.files)

    def entry(file: RecordFile) -> tuple[str | bytes, ...]:
        return (file.path, file.tf_compression(), *[file.partition_payload] * partitioned)

    files = "".join(
        f"    {name!r}: [\n" + "".join(f"        {entry(file)!r},\n" for file in files) + "    ],\n"
        for name, files in collection.splits.items()
    )
    context = {name: feature for name, feature in described.features.items() if not feature.sequence}
    lists = {name: feature for name, feature in described.features.items() if feature.sequence}
    tables = _table("FEATURES", context) + _table("FEATURE_LISTS", lists) * bool(lists)
    if not described.features:
        tables, body = "", ["# No features were found in these records.", 'return {"record": serialized}']
    else:
        body = [
            *_parsing(lists),
            *(
                line
                for name, f in described.features.items()
                if f.medium or not f.sequence
                for line in _decoding(name, described.features)
            ),
            "return record",
        ]
    lines = "\n".join(f"    {line}" for line in body)
    program = _PROGRAM.format(
        files=files,
        tables=tables,
        body=lines,
        first=next(iter(collection.splits)),
        **(_PARTITIONED if partitioned else _PLAIN),
    )
    return "# The features come from a sample of the records.\n" * described.sampled + program


def _table(title: str, features: Mapping[str, Feature]) -> str:
    rows = (f"    {_key(name, feature)!r}: {_spec(feature)},\n" for name, feature in features.items())
    return f"\n{title} = {{\n{''.join(rows)}}}\n"


def _key(name: str, feature: Feature) -> str:
    return name.removeprefix(LIST_PREFIX) if feature.sequence else name


def _spec(feature: Feature) -> str:
    dtype, _ = _TYPES[feature.type]
    if feature.sequence and None not in feature.shape:
        return f"tf.io.FixedLenSequenceFeature({list(feature.shape)}, {dtype}, allow_missing=True)"
    # A default would not do for an optional feature: TensorFlow refuses one that is there with no values.
    if None in feature.shape or feature.optional:
        return f"tf.io.RaggedFeature({dtype})"
    return f"tf.io.FixedLenFeature({list(feature.shape)}, {dtype})"


def _parsing(lists: Mapping[str, Feature]) -> list[str]:
    if not lists:
        return ["record = tf.io.parse_single_example(serialized, FEATURES)"]
    return [
        "record, lists = tf.io.parse_single_sequence_example(serialized, FEATURES, FEATURE_LISTS)",
        *(f"record[{name!r}] = lists[{_key(name, feature)!r}]" for name, feature in lists.items()),
    ]


def _decoding(name: str, features: Mapping[str, Feature]) -> list[str]:
    feature, value = features[name], f"record[{name!r}]"
    lines = []
    if feature.optional and feature.shape == ():
        lines.append(f"{value} = tf.concat([{value}, [{_TYPES[feature.type][1]!r}]], 0)[0]  # if missing")
    sizes = [f"tf.reshape(record[{source!r}], [-1])" for source in shape_features(name, features)]
    dims = [-1 if size is None else size for size in feature.dims or [None]]
    shape = f"tf.concat([{', '.join(sizes)}{', [-1]' * (len(sizes) == 2)}], 0)" if sizes else str(dims)
    dtype = f"tf.as_dtype({feature.dtype or 'uint8'!r})"
    if feature.encoding:
        decoded = _array(value, feature, dtype, shape if feature.dims != () else "[]")
        if feature.optional:
            empty = (
                f"{value} == b''"
                if feature.shape == () and feature.type == "bytes"
                else f"tf.size({value}) == 0"
            )
            blank = f"tf.zeros({[size or 0 for size in feature.dims or ()]}, {dtype})"
            decoded = f"tf.cond({empty}, lambda: {blank}, lambda: {decoded})"
        return [*lines, f"{value} = {decoded}"]
    if feature.medium == "video":
        frames = f"{value}.flat_values" if feature.sequence and None in feature.shape else value
        return [f"{value} = {_array(frames, replace(feature, encoding='images'), dtype, '')}"]
    if feature.medium == "audio":
        decoded, blank = f"tf.audio.decode_wav({value}).audio", "tf.zeros([0, 1])"
    elif feature.shape == () and feature.content in ("image", "mask"):
        channels = (feature.dims or [None])[-1] or 3
        decoded = f"tf.io.decode_image({value}, {channels}, {dtype}, expand_animations=False)"
        blank = f"tf.zeros([0, 0, {channels}], {dtype})"
    elif feature.shape == () and feature.content == "array":
        decoded = f"tf.reshape(tf.io.decode_raw({value}, {dtype}), {shape if feature.dims != () else []})"
        blank = f"tf.zeros({[max(size, 0) for size in dims] if feature.dims != () else []}, {dtype})"
    elif sizes and feature.type != "bytes" and not feature.optional:
        decoded, blank = f"tf.reshape({value}, {shape})", ""
    else:
        return lines
    if feature.optional:
        decoded = f"tf.cond({value} == b'', lambda: {blank}, lambda: {decoded})"
    return [*lines, f"{value} = {decoded}"]


def _array(value: str, feature: Feature, dtype: str, shape: str) -> str:
    if feature.encoding == "tensor":
        return f"tf.ensure_shape(tf.io.parse_tensor({value}, {dtype}), {list(feature.dims or ())})"
    if feature.encoding == "images":
        one = (
            f"tf.io.decode_image(data, {(feature.dims or [None])[-1] or 3}, {dtype}, expand_animations=False)"
        )
        return f"tf.map_fn(lambda data: {one}, {value}, fn_output_signature={dtype})"
    if feature.encoding == "numbers":
        return f"tf.reshape(tf.cast({value}, {dtype}), {shape})"
    parts = f"tf.io.decode_compressed({value}, 'ZLIB')" if feature.encoding == "zlib" else value
    return f"tf.reshape(tf.io.decode_raw(tf.strings.reduce_join({parts}), {dtype}), {shape})"
