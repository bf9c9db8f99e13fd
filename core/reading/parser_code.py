"""A standalone TensorFlow program that parses a collection. Names and paths enter it only through `repr`."""

from collections.abc import Mapping

from tfshard.core.base.features import Feature
from tfshard.core.reading.collection import Collection
from tfshard.core.reading.description import Description
from tfshard.core.reading.parsing import LIST_PREFIX
from tfshard.core.reading.values import shape_features

_TYPES = {"int64": ("tf.int64", 0), "float": ("tf.float32", 0.0), "bytes": ("tf.string", b"")}

_PROGRAM = """\
import tensorflow as tf

# For each split: its files, each with its compression.
FILES = {{
{files}}}
{tables}

def parse(serialized):
{body}


def load(split={first!r}):
    paths, compressions = zip(*FILES[split])
    files = tf.data.Dataset.from_tensor_slices((list(paths), list(compressions)))
    records = files.flat_map(lambda path, compression: tf.data.TFRecordDataset(path, compression))
    return records.map(parse, num_parallel_calls=tf.data.AUTOTUNE)


if __name__ == "__main__":
    for record in load().take(1):
        for name, value in record.items():
            print(name, value.dtype.name, value.shape)
"""


def parser_code(collection: Collection, described: Description) -> str:
    files = "".join(
        f"    {name!r}: [\n"
        + "".join(f"        {(f.path, f.tf_compression())!r},\n" for f in files)
        + "    ],\n"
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
            *(line for name in context for line in _decoding(name, context)),
            "return record",
        ]
    lines = "\n".join(f"    {line}" for line in body)
    program = _PROGRAM.format(files=files, tables=tables, body=lines, first=next(iter(collection.splits)))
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
    if feature.shape == () and feature.content in ("image", "mask"):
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
