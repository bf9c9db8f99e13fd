"""From what the user typed to record files and their splits."""

import os
import posixpath
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from tfshard.core import storage
from tfshard.core.base.errors import DataError, UsageError
from tfshard.core.base.features import merge_features
from tfshard.core.base.units import counted
from tfshard.core.dataset.manifest import (
    FIRST_RELEASE_LIST,
    LATEST,
    MANIFEST,
    MARKER,
    META,
    WORK,
    Manifest,
    read_manifest,
)
from tfshard.core.index.listing import Listing, Location, is_hidden
from tfshard.core.index.splits import DEFAULT_SPLIT
from tfshard.core.reading.collection import Collection, RecordFile, look_at, shard_file
from tfshard.core.reading.indexes import read_index
from tfshard.core.reading.inflating import sniff
from tfshard.core.reading.naming import is_loose_name, named_like_records, series_notes, split_names
from tfshard.core.reading.partitions import with_partitions
from tfshard.core.storage import File

_VOTT_LABEL_MAP = "tf_label_map.pbtxt"


def find(
    *paths: str | os.PathLike[str], indexed: bool = True, listings: Sequence[Listing] = ()
) -> Collection:
    """The records at datasets, nightly roots, folders, globs and files; `name=path` names the split.

    Args:
        indexed: Whether to use what `tfshard index` has noted.
        listings: Of folders and globs that need not be listed again.
    """
    if not paths:
        raise UsageError("give the path of a dataset, or of TFRecords.")
    parts = []
    known = {each.target: each for each in listings if each.is_walked}
    loose: dict[tuple[str, str | None], list[File]] = defaultdict(list)
    for path in paths:
        location = Location.parse(path) if isinstance(path, str) else Location(os.fspath(path))
        if file := storage.stat(location.target):
            # A shell hands a glob over as single files, and these must mean what the glob would.
            loose[storage.parent(file.path), location.split].append(file)
        else:
            parts.append(
                _named(_listed(location.target, indexed, known.get(location.target)), location.split)
            )
    for (root, split), repeated in loose.items():
        files = list(dict.fromkeys(repeated))
        parts.append(_named(_of_files(root, files, indexed, given=len(files) == 1), split))
    collection = parts[0] if len(parts) == 1 else _merged(parts)
    if not collection.files and not collection.is_dataset:
        where = ", ".join(os.fspath(path) for path in paths)
        raise UsageError(" ".join([f"there are no TFRecords in {where}.", *collection.notes]))
    collection = with_partitions(collection)
    name, *more = [*collection.splits] or [""]
    chosen = location.split or any(file.index_path for file in collection.files)
    if name and not (more or chosen) and is_loose_name(name, posixpath.basename(collection.root)):
        return _named(collection, DEFAULT_SPLIT)
    return collection


def dataset_at(path: str) -> Collection | None:
    """The tfshard dataset that a folder or a nightly root is. Nothing is listed."""
    root = _latest(storage.absolute(path)) if storage.is_folder(path) else None
    manifest = read_manifest(root) if root else None
    return _of_dataset(root, manifest) if root and manifest and manifest.foreign is None else None


def _listed(path: str, indexed: bool, listing: Listing | None) -> Collection:
    if dataset := dataset_at(path):
        return dataset
    if storage.is_folder(path):
        root = _latest(storage.absolute(path))
        if any(storage.stat(storage.join(root, name)) for name in (MARKER, FIRST_RELEASE_LIST)):
            raise DataError(
                f"{path} is not a dataset yet: the job that writes it has not finished. "
                "Wait for it, or run its command again."
            )
        files = listing.files if listing and listing.root == root else storage.walk(root)
        return _of_files(root, files, indexed, whole=True)
    if not storage.is_glob(path):
        raise UsageError(f"{path} does not exist. Check the path.")
    root, files = (listing.root, listing.files) if listing else storage.glob(path)
    return _of_files(root, files, indexed)


def _latest(root: str) -> str:
    pointer = storage.join(root, LATEST)
    if storage.stat(pointer) is None:
        return root
    version = storage.read(pointer, 0, 4096).decode(errors="replace").partition("\n")[0].strip()
    folder = storage.join(root, version)
    if not version.isprintable() or "/" in version or not version.strip(".") or not read_manifest(folder):
        raise DataError(f"{pointer} names {version!r}, which is no version there. Run tfshard rollback.")
    return folder


def _of_dataset(root: str, manifest: Manifest) -> Collection:
    splits = {
        name: tuple(shard_file(root, shard, manifest.compression) for shard in entry.shards)
        for name, entry in manifest.splits.items()
    }
    return Collection(root, splits, manifest, is_dataset=True, unfinished=(root,) * manifest.is_interim)


def _of_files(
    root: str, listed: Sequence[File], indexed: bool, *, whole: bool = False, given: bool = False
) -> Collection:
    """`whole`: they are all that the root holds. `given`: they were named, so none is left out."""
    if not given:
        listed = [f for f in listed if not is_hidden(f.name) and not {META, WORK} & set(f.name.split("/"))]
    datasets = _datasets_around(listed, whole)
    own = {f.path: (name, f) for data in datasets for name, files in data.splits.items() for f in files}
    rest = [file for file in listed if file.path not in own and posixpath.basename(file.name) != MANIFEST]
    index = read_index(root) if indexed and rest else None

    def recognised(file: File) -> RecordFile | None:
        if index and (known := index.known(file)):
            return known
        compression, sound = sniff(file.path) if file.size else ("none", True)
        # A damaged shard must fail aloud, and an empty marker such as _SUCCESS is no shard.
        if given or named_like_records(file.name) or (sound and file.size):
            return RecordFile(file.path, file.name, file.size, file.stamp, compression)
        return None

    found = look_at(recognised, rest)
    foreign = list(filter(None, found))
    others = tuple(file for file, record_file in zip(rest, found, strict=True) if record_file is None)
    splits = defaultdict(list)
    paths = {file.path for file in listed}
    for name, file in own.values():
        if whole or file.path in paths:
            splits[name].append(replace(file, name=file.path.removeprefix(root).lstrip("/")))
    names = [file.name for file in foreign]
    by_image = any(posixpath.basename(file.name) == _VOTT_LABEL_MAP for file in others)
    for name, file in zip(split_names(names, posixpath.basename(root), by_image), foreign, strict=True):
        splits[name].append(file)
    notes = [*_left_out(others), *(series_notes(names) if whole else ())]
    manifest, lost = None if foreign else _common_manifest(datasets), []
    if index:
        lost = index.lost(listed, whole)
        if changes := [*lost, *index.changes(foreign)]:
            notes.append(f"the index in {index.folder} is stale: {changes[0]} Run tfshard index again.")
        elif not datasets:
            manifest = index.manifest
    by_split = {name: tuple(files) for name, files in splits.items()}
    unfinished = tuple(folder for data in datasets for folder in data.unfinished)
    return Collection(root, by_split, manifest, False, others, tuple(lost), tuple(notes), unfinished)


def _datasets_around(files: Sequence[File], whole: bool) -> list[Collection]:
    """The tfshard datasets that the files lie in, whose manifests know their splits and their sizes."""
    folders = {storage.parent(f.path): f for f in files if not whole or f.path.endswith(f"/{MANIFEST}")}

    def beside(file: File) -> Manifest | None:
        try:
            return read_manifest(storage.parent(file.path))
        except storage.Refused:
            if whole:
                raise
            # The rights may be to the named files alone.
            return None

    manifests = look_at(beside, folders.values())
    return [
        _of_dataset(folder, manifest)
        for folder, manifest in zip(folders, manifests, strict=True)
        if manifest and manifest.foreign is None
    ]


def _left_out(others: Sequence[File]) -> list[str]:
    names = ", ".join(file.name for file in others[:4]) + ", ..." * (len(others) > 4)
    return [f"left out {counted(len(others), 'file')} with no TFRecords: {names}"] if others else []


def _named(collection: Collection, split: str | None) -> Collection:
    if split is None:
        return collection
    return replace(collection, splits={split: tuple(collection.files)}, is_dataset=False)


def _merged(parts: Sequence[Collection]) -> Collection:
    root = parts[0].root
    while root and not all(f"{part.root}/".startswith(root.rstrip("/") + "/") for part in parts):
        root = "" if storage.parent(root) == root else storage.parent(root)
    splits: dict[str, dict[str, RecordFile]] = defaultdict(dict)
    for part in parts:
        for name, files in part.splits.items():
            splits[name] |= {f.path: replace(f, name=f.path.removeprefix(root).lstrip("/")) for f in files}
    return Collection(
        root,
        {name: tuple(files.values()) for name, files in splits.items()},
        _common_manifest([part for part in parts if part.files]),
        others=tuple(file for part in parts for file in part.others),
        lost=tuple(line for part in parts for line in part.lost),
        notes=tuple(dict.fromkeys(note for part in parts for note in part.notes)),
        unfinished=tuple(folder for part in parts for folder in part.unfinished),
    )


def _common_manifest(parts: Sequence[Collection]) -> Manifest | None:
    """What several manifests say together of their records, if each part has one."""
    manifests = [part.manifest for part in parts if part.manifest]
    if not manifests or len(manifests) < len(parts):
        return None
    common = manifests[0]
    for part, manifest in zip(parts, manifests, strict=True):
        if any(
            getattr(manifest, name) != getattr(common, name) for name in ("classes", "label", "mask_classes")
        ):
            raise DataError(
                f"{parts[0].root} and {part.root} have different classes, so a label would mean two things. "
                "Read them one at a time."
            )
        recipe = common.recipe if manifest.recipe == common.recipe else {}
        common = replace(common, features=merge_features(common.features, manifest.features), recipe=recipe)
    return common if all(manifest == common for manifest in manifests) else replace(common, splits={})
