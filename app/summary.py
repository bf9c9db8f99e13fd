"""What is said of a dataset that has just been written."""

import glob
from collections import Counter
from dataclasses import asdict
from typing import Any

from tfshard.core import storage
from tfshard.core.base.units import counted, duration_text, size_text
from tfshard.core.dataset.manifest import REJECTS, Manifest
from tfshard.core.dataset.rejects import by_reason
from tfshard.core.index.classes import is_integer
from tfshard.core.reading.labels import OBJECT_LABELS
from tfshard.pipelines.writing import Written

_LISTED_CLASSES = 12
_FAR_LARGER = 3
_SMALLER: dict[Any, str] = {
    "audio": "WAV is not compressed as MP3 is. A lower --sample-rate, or --mono, makes it smaller.",
    "video": "Each frame is a picture of its own. Take fewer with --frames or --fps, or resize them.",
    "volume": "Resize the slices, or give a --window or a narrower --dtype.",
}
_WORTH_A_WARNING = 5_000_000


def warnings_of(written: Written) -> list[str]:
    manifest = written.manifest
    if manifest is None:
        return []
    lines = list(written.run.get("warnings", ()))
    if manifest.inputs.rejected:
        lines.append(
            f"{counted(manifest.inputs.rejected, 'input was', 'inputs were')} rejected "
            f"({by_reason(Counter(manifest.rejects))}). See {storage.join(written.output, REJECTS)}."
        )
    lines += _unlike_records(manifest)
    size, source = _size(manifest), written.run.get("source_bytes", 0)
    if size > max(_FAR_LARGER * source, _WORTH_A_WARNING) and source:
        pictures = any(feature.content in ("image", "array") for feature in manifest.features.values())
        advice = (
            "Store images as JPEG, or resize them."
            if pictures
            else "Try --level small, or shorter column names."
        )
        if "decoder" in manifest.recipe and not any(f.content == "image" for f in manifest.features.values()):
            advice = "Have the decoder give fewer values, or a narrower type."
        advice = next(
            (_SMALLER[f.medium] for f in manifest.features.values() if f.medium in _SMALLER), advice
        )
        lines.append(f"the output is {size / source:.1f} times the size of the source. {advice}")
    return lines


def _unlike_records(manifest: Manifest) -> list[str]:
    """Each record is right, and yet they cannot be trained on together."""
    lines = []
    for name, feature in manifest.features.items():
        if feature.medium == "audio" and not feature.sample_rate:
            lines.append(
                f'the sound in "{name}" has several sample rates. To make them one, give --sample-rate.'
            )
        if feature.medium == "audio" and None in (feature.dims or ())[1:]:
            lines.append(
                f'the sound in "{name}" differs in its number of channels. To make it one, give --mono.'
            )
        if name.endswith("/encoded") and feature.dims and not (feature.content or feature.medium):
            lines.append(
                f'"{name}" holds raw values in some records and encoded images in others, so load cannot decode it. '
                "To store all alike, give --dtype float32."
            )
    return lines


def summary_json(written: Written, seconds: float) -> dict[str, Any]:
    manifest = written.manifest
    if manifest is None:
        return {"output": written.output, "submitted": written.link}
    return {
        "output": written.output,
        "records": manifest.records,
        "shards": len(manifest.shards),
        "bytes": _size(manifest),
        "source_bytes": written.run.get("source_bytes", 0),
        "seconds": round(seconds, 3),
        "splits": {
            name: {"records": split.records, "shards": len(split.shards), "bytes": split.bytes}
            | {"classes": dict(zip(manifest.classes.names, split.class_counts, strict=False))}
            | ({} if split.tokens is None else {"tokens": split.tokens})
            for name, split in manifest.splits.items()
        },
        "inputs": asdict(manifest.inputs),
        "rejects": manifest.rejects,
        "repairs": manifest.repairs,
        "notes": written.run.get("notes", []),
        "warnings": warnings_of(written),
    }


def summary_lines(written: Written, seconds: float) -> list[str]:
    manifest = written.manifest
    if manifest is None:
        return [
            f"Submitted: {written.link}",
            f"The dataset exists once {written.output} has its manifest.json.",
        ]
    size, source, inputs = _size(manifest), written.run.get("source_bytes", 0), manifest.inputs
    against = f", {size / source:.2f} times the source's {size_text(source)}" if source else ""
    width = max(8, *map(len, manifest.splits))
    lines = [
        f"Wrote {counted(manifest.records, 'record')} in {counted(len(manifest.shards), 'shard')} "
        f"to {written.output} in {duration_text(seconds)}.",
        f"  {'size':<{width}} {size_text(size)}{against}",
        f"  {'inputs':<{width}} {inputs.read:,} read: {inputs.converted:,} converted, {inputs.rejected:,} rejected, "
        f"{inputs.filtered:,} filtered",
    ]
    lines += [
        f"  {'noted':<{width}} {kind}: {'once' if count == 1 else f'{count:,} times'}"
        for kind, count in manifest.repairs.items()
    ]
    for name, split in manifest.splits.items():
        counts = zip(manifest.classes.names, split.class_counts, strict=False)
        classes = [f"{'class ' * is_integer(each)}{each} ({count:,})" for each, count in counts if count]
        listed = ", ".join(classes[:_LISTED_CLASSES]) + ", ..." * (len(classes) > _LISTED_CLASSES)
        more = "" if split.tokens is None else f", {counted(split.tokens, 'token')}"
        more += f" with {counted(sum(split.class_counts), 'object')}" * (manifest.label in OBJECT_LABELS)
        lines.append(
            f"  {name:<{width}} {counted(split.records, 'record')}{more}" + f": {listed}" * bool(listed)
        )
    if unknown := {name: share for name, share in written.run.get("unknown_values", {}).items() if share}:
        most = sorted(unknown, key=lambda name: -unknown[name])[:_LISTED_CLASSES]
        lines.append(f"  {'unknown':<{width}} {', '.join(f'{unknown[name]:.2%} of {name}' for name in most)}")
    return [*lines, "Read it in TensorFlow with", f"  {reading_line(written.output, manifest)}"]


def reading_line(folder: str, manifest: Manifest) -> str:
    own, entry = next(iter(manifest.splits.items()))
    # TensorFlow has no file system for S3.
    if folder.startswith("s3://"):
        return f"tfshard.open({folder!r})[{own!r}].load()"
    first = entry.shards[0].path
    split, _, rest = first.rpartition("-of-")
    name, _, number = split.rpartition("-")
    # To TensorFlow's glob a backslash is an escape, as it is not to Python's.
    pattern = storage.join(glob.escape(folder).replace("\\", "\\\\"), f"{name}-{'?' * len(number)}-of-{rest}")
    compression = ', compression_type="GZIP"' * (manifest.compression == "gzip")
    return f"tf.data.TFRecordDataset(tf.io.gfile.glob({pattern!r}){compression})"


def _size(manifest: Manifest) -> int:
    return sum(split.bytes for split in manifest.splits.values())
