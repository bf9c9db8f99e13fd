"""What a collection's records look like: from its manifest, or from reading some or all of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from tfshard.core.base.features import Feature, Features
from tfshard.core.base.units import counted
from tfshard.core.index.classes import Classes
from tfshard.core.reading.collection import Collection, RecordFile, work_on
from tfshard.core.reading.labels import LABELS, OBJECT_LABELS, LabelTally, class_lists
from tfshard.core.reading.stream import Salvage, stream
from tfshard.core.reading.survey import Survey
from tfshard.core.reading.tfds import UNUSED, TfdsMetadata

Kind = Literal["Example", "SequenceExample", "other"]

# About a second's work. Less than this is read whole, so that small collections are described exactly.
SAMPLE_BYTES = 64_000_000
_SAMPLE_FILES = 256
_FILES_AT_ONCE = 256


@dataclass(frozen=True)
class Description:
    """Attributes:
    layout: The name of a well-known layout that the features follow.
    sampled: Some records were not read, and may differ.
    classes_sampled: The classes are only those that the sample showed.
    survey: What was read. None when a manifest told.
    class_counts: Where it is known, how often each class occurs in what was read.
    """

    kind: Kind
    features: Features
    classes: Classes = field(default_factory=Classes)
    label: str | None = None
    layout: str | None = None
    sampled: bool = False
    classes_sampled: bool = False
    notes: tuple[str, ...] = ()
    survey: Survey | None = None
    mask_classes: Classes = field(default_factory=Classes)
    class_counts: tuple[int, ...] = ()


def describe(collection: Collection) -> Description:
    """From the manifest if there is one, and else from a sample."""
    manifest = collection.manifest
    if manifest is None:
        return surveyed(collection)
    noted = manifest.foreign or {}
    kind = noted.get("kind") or _kind(manifest.features, bool(manifest.features) or not manifest.records)
    layout = noted.get("layout") or _layout(manifest.features)
    return Description(
        kind, manifest.features, manifest.classes, manifest.label, layout, mask_classes=manifest.mask_classes
    )


def surveyed(
    collection: Collection,
    budget: int | None = SAMPLE_BYTES,
    salvage: Salvage | None = None,
    *,
    decode: bool = False,
    label: str | None = None,
) -> Description:
    """From about `budget` bytes of records, taken from the start of files of every split; None reads all.

    With `decode`, each image is tried. `label` names the label's feature.
    """
    files = collection.files
    share = None
    if budget is not None and sum(map(likely_raw_bytes, files)) > budget:
        each = max(1, _SAMPLE_FILES // len(collection.splits))
        files = [file for split in collection.splits.values() for file in _spread(split, each)]
        share = budget // len(files)
    elif budget is not None:
        share = 4 * budget
    survey, whole = Survey(), len(files) == len(collection.files)
    for start in range(0, len(files), _FILES_AT_ONCE):
        for part, ended in work_on(
            lambda f: survey_file(f, share, salvage, Survey(labels=LabelTally(named=label), decode=decode)),
            files[start:][:_FILES_AT_ONCE],
        ):
            survey.absorb(part)
            whole &= ended
    return description_of(collection, survey, sampled=not whole)


def survey_file(
    file: RecordFile, share: int | None, salvage: Salvage | None = None, survey: Survey | None = None
) -> tuple[Survey, bool]:
    """The survey of about `share` bytes, and whether that was the whole file."""
    survey, read = survey or Survey(), 0
    for run in stream(file, salvage=salvage, run_bytes=min(max(share or 1 << 22, 1 << 16), 1 << 22)):
        if share is not None and read >= share:
            return survey, False
        survey.add(file.completed(run))
        read += len(run.bytes)
    return survey, True


def description_of(collection: Collection, survey: Survey, sampled: bool) -> Description:
    features = survey.features
    notes = [f"{clash}, so it cannot be parsed and is left out." for clash in survey.clashes]
    if 0 < survey.examples < survey.records:
        notes.append(f"{survey.records - survey.examples:,} of the records read are not Examples.")
    if not sampled:
        untyped = {name: Feature("bytes", (), True) for name, t in survey.tallies.items() if not t.forms}
        features = dict(sorted((features | untyped).items()))
    kind = _kind(features, survey.examples * 2 >= survey.records)
    if kind == "other":
        return Description(kind, {}, sampled=sampled, notes=tuple(notes), survey=survey)
    found = Description(kind, features, layout=_layout(features), sampled=sampled, survey=survey)
    notes += [line for name, f in features.items() if f.content == "image" for line in _blanks(name, survey)]
    return _with_labels(replace(found, notes=tuple(notes)), collection, survey)


def _with_labels(found: Description, collection: Collection, survey: Survey) -> Description:
    tfds = TfdsMetadata.among(collection.others)
    label = next(
        (name for name in (survey.labels.named, tfds and tfds.label, *LABELS) if name in found.features), None
    )
    found, numbered = replace(found, label=label), tfds.classes(label) if tfds else Classes()
    if tfds:
        found = replace(found, layout="TFDS", features=found.features | tfds.described(found.features))
    if label is None or found.features[label].type == "float" or found.features[label].dims:
        return found
    seen = survey.labels.classes(label)
    if (
        found.features[label].shape not in ((), (None,))
        and seen.ids
        and set(seen.ids) <= {0, 1}
        and seen.names[0].isdigit()
    ):
        return found  # It is stored one-hot, so its values are no classes.
    lists, unread = class_lists(collection.others, seen.names)
    if tfds:
        ending = tuple(f"{label.replace('/', mark)}.labels.txt" for mark in "-.")
        lists = [(file, _used(classes)) for file, classes in lists if file.name.endswith(ending)]
    notes = list(found.notes)
    for file, classes in lists[:1]:
        notes += survey.labels.disagreements(label, classes, file.name)
        notes += [f"the label maps {file.name} and {f.name} differ." for f, c in lists if c != classes][:1]
    # Where the map is wrong, the ids in the records are still what a model would be trained on.
    agreed = lists[0][1] if lists and len(notes) == len(found.notes) else numbered
    if collection.manifest and collection.manifest.foreign is None and collection.manifest.label == label:
        agreed = collection.manifest.classes
    return replace(
        found, classes=agreed or seen, classes_sampled=found.sampled and not agreed, notes=(*notes, *unread)
    )


def _used(classes: Classes) -> Classes:
    return Classes.from_ids({name: n for name, n in classes.id_of.items() if name != UNUSED.format(n)})


def _blanks(name: str, survey: Survey) -> list[str]:
    tally = survey.tallies[name]
    faults = {"empty": tally.blank, "cannot be decoded": tally.undecodable}
    said = " and ".join(f"{count:,} {fault}" for fault, count in faults.items() if count)
    way_out = f"Leave such records out with tfshard reshard --where 'octet_length(\"{name}\") > 0'."
    way_out = "tfshard convert --channels 3 rejects such records." if tally.undecodable else way_out
    return [f'the images in "{name}", in {counted(survey.examples, "record")}: {said}. {way_out}'] * bool(
        said
    )


def _kind(features: Mapping[str, Feature], examples: bool) -> Kind:
    if not examples:
        return "other"
    return "SequenceExample" if any(feature.sequence for feature in features.values()) else "Example"


def _layout(features: Mapping[str, Feature]) -> str | None:
    if "image/object/bbox/xmin" in features and features.keys() & OBJECT_LABELS:
        return "Object Detection"
    raw = (f for name, f in features.items() if f.content == "array" and f"{name}/shape" not in features)
    if any(len(feature.dims or ()) == 3 for feature in raw):
        return "raw pixels"
    return "TF-Slim" if {"image/encoded", "image/class/label"} <= features.keys() else None


def likely_raw_bytes(file: RecordFile) -> int:
    if file.shard and file.shard.raw_bytes:
        return file.shard.raw_bytes
    return file.size * (1 if file.compression == "none" else 4)


def _spread(files: Sequence[RecordFile], count: int) -> list[RecordFile]:
    return [files[at] for at in sorted({n * len(files) // count for n in range(count)})] if files else []
