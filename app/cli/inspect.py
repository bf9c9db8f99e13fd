"""`tfshard inspect`."""

import argparse
from typing import Any

from tfshard.cli.output import note, say, say_json, warn
from tfshard.cli.paths import add_paths, add_salvage, collection_of
from tfshard.core.base.features import Feature, Shape
from tfshard.core.base.units import counted
from tfshard.core.reading.collection import Collection, check_sizes
from tfshard.core.reading.description import SAMPLE_BYTES, Description, describe, surveyed
from tfshard.core.reading.parser_code import parser_code
from tfshard.core.reading.survey import FeatureTally

_LISTED_CLASSES = 20
_ENCODINGS: dict[Any, str] = {
    "tensor": "serialized tensor",
    "zlib": "zlib array",
    "raw": "array",
    "numbers": "array",
}
_MEDIA: dict[Any, str] = {
    "audio": "WAV sound",
    "video": "frames",
    "volume": "volume",
    "volume mask": "volume mask",
}
_KINDS = {
    "Example": "tf.train.Example",
    "SequenceExample": "tf.train.SequenceExample",
    "other": "not Examples or SequenceExamples; they can be counted, and loaded as bytes",
}


def configure(parser: argparse.ArgumentParser) -> None:
    add_paths(parser)
    parser.add_argument(
        "--code", action="store_true", help="Print a TensorFlow program that parses the records."
    )
    parser.add_argument("--all", action="store_true", help="Read every record. Default: about 64 MB of them.")
    add_salvage(parser)


def run(arguments: argparse.Namespace) -> int:
    collection = collection_of(arguments)
    if not arguments.salvage:
        check_sizes(file for file in collection.files if file.index_path)
    salvage = (lambda fault: warn(str(fault))) if arguments.salvage else None
    read = surveyed(
        collection, None if arguments.all else SAMPLE_BYTES, salvage, decode=not collection.is_dataset
    )
    # A manifest knows every record, and more than their bytes can tell.
    described = describe(collection) if collection.manifest else read
    for line in read.notes:
        warn(line)
    for file in collection.files:
        if not file.size:
            note(f"{file.path} is empty.")
    result = _result(collection, described, read)
    if arguments.code:
        result["code"] = parser_code(collection, described)
    if arguments.json:
        say_json(result)
    elif arguments.code:
        say(result["code"].rstrip())
    else:
        _print(result, described)
    return 0


def _result(collection: Collection, described: Description, read: Description) -> dict[str, Any]:
    assert read.survey
    features = {}
    for name, feature in described.features.items():
        tally = read.survey.tallies.get(name, FeatureTally())
        facts = {"present": tally.present / max(1, read.survey.examples)}
        if feature.content == "image":
            facts |= {"empty": tally.blank, "undecodable": tally.undecodable}
        features[name] = (
            feature.to_json() | facts | ({"formats": sorted(tally.formats)} if tally.formats else {})
        )
    return {
        "kind": described.kind,
        "layout": described.layout,
        "compression": sorted({file.compression for file in collection.files}),
        "splits": {name: len(files) for name, files in collection.splits.items()},
        "records_read": read.survey.records,
        "sampled": read.sampled,
        "features": features,
        "label": described.label,
        "classes": described.classes.names,
        "class_ids": described.classes.ids,
        "mask_classes": described.mask_classes.id_of,
        "notes": [*collection.notes, *read.notes],
    }


def _print(result: dict[str, Any], described: Description) -> None:
    splits = ", ".join(f"{name} ({counted(files, 'file')})" for name, files in result["splits"].items())
    read = counted(result["records_read"], "record")
    sampled = (
        f"a sample of {read}{'' if described.sampled else ', for how often each is present'}; --all reads all"
    )
    say(f"records      {_KINDS[described.kind] if result['records_read'] else 'none'}")
    if described.layout:
        say(f"layout       {described.layout}")
    say(f"compression  {', '.join(result['compression'])}")
    say(f"splits       {splits}")
    say(f"read         {sampled if result['sampled'] else f'all {read}'}")
    if described.label:
        say(f"label        {described.label}")
    for title, classes in (("classes", described.classes), ("mask classes", described.mask_classes)):
        names = [
            name if name == str(number) else f"{number}={name}" for number, name in classes.name_of.items()
        ]
        if names:
            more = ", ..." * (len(names) > _LISTED_CLASSES)
            say(f"{title:<13}{len(names):,}: {', '.join(names[:_LISTED_CLASSES])}{more}")
    if described.features:
        rows = [("feature", "type", "shape", "present", "holds")]
        rows += [
            _row(name, feature, result["features"][name]) for name, feature in described.features.items()
        ]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        say()
        for row in rows:
            say("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def _row(name: str, feature: Feature, facts: dict[str, Any]) -> tuple[str, str, str, str, str]:
    shape = (
        "scalar" if feature.shape == () else "ragged" if None in feature.shape else f"[{feature.shape[0]}]"
    )
    holds = [
        *facts.get("formats", ()),
        _MEDIA.get(feature.medium) or feature.content or _ENCODINGS.get(feature.encoding),
        feature.logical_type,
        feature.dtype,
        _dims(feature.dims or ()),
        f"at {feature.sample_rate:,} Hz" if feature.sample_rate else None,
    ]
    share = facts["present"]
    # Rounding must not make "nearly always" look like "always".
    present = f"{share:.0%}" if share in (0, 1) else f"{min(max(share, 0.001), 0.999):.1%}"
    return name, feature.type, "steps of " * feature.sequence + shape, present, " ".join(filter(None, holds))


def _dims(dims: Shape) -> str:
    return "x".join("?" if size is None else str(size) for size in dims)
