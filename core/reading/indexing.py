"""Writes the manifest of someone else's files, and leaves the files as they are."""

import errno
import os
from collections import Counter

from tfshard.core import storage
from tfshard.core.base.errors import UsageError
from tfshard.core.dataset.manifest import MANIFEST, InputCounts, Manifest, Shard, SplitEntry
from tfshard.core.reading.collection import Collection, RecordFile, work_on
from tfshard.core.reading.description import Description, description_of
from tfshard.core.reading.indexes import index_in, spare_folder
from tfshard.core.reading.stream import stream
from tfshard.core.reading.survey import Survey
from tfshard.core.reading.verifying import file_crc32c
from tfshard.core.storage import File

_FILES_AT_ONCE = 256
_READ_ONLY = (errno.EACCES, errno.EPERM, errno.EROFS)


def write_index(collection: Collection) -> tuple[str, Manifest, Description]:
    """Reads every record, and returns the path of the manifest that it wrote."""
    if own := next((file for file in collection.files if file.index_path), None):
        raise UsageError(
            f"{own.path} is a shard of a tfshard dataset, which has a manifest. It needs no index."
        )
    whole = Survey()
    surveys, shards = {}, {}
    for name, files in collection.splits.items():
        surveys[name] = Survey()
        for start in range(0, len(files), _FILES_AT_ONCE):
            for shard, survey in work_on(_read, files[start:][:_FILES_AT_ONCE]):
                shards[shard.path] = shard
                surveys[name].absorb(survey)
        whole.absorb(surveys[name])
    described = description_of(collection, whole, sampled=False)
    splits = {
        name: SplitEntry(tuple(shards[file.name] for file in files), class_counts(surveys[name], described))
        for name, files in collection.splits.items()
    }
    noted = {file.name: {"stamp": file.stamp, "compression": file.compression} for file in collection.files}
    manifest = Manifest(
        Counter(file.compression for file in collection.files).most_common(1)[0][0],
        splits,
        described.features,
        described.classes,
        described.label,
        InputCounts(whole.records, whole.records),
        foreign={"kind": described.kind, "layout": described.layout, "files": noted},
    )
    return _publish(collection.root, manifest.to_bytes()), manifest, described


def class_counts(survey: Survey, described: Description) -> tuple[int, ...]:
    """How often each of the described classes occurs in a survey."""
    counts: Counter[int | None] = Counter()
    for (value, _), count in survey.labels.pairs[described.label or ""].items():
        name = value.decode(errors="replace") if isinstance(value, bytes) else None
        counts[value if name is None else described.classes.id_of.get(name)] += count
    return tuple(counts[number] for number in described.classes.ids)


def _read(file: RecordFile) -> tuple[Shard, Survey]:
    survey, raw_bytes = Survey(), 0
    for run in stream(file, run_bytes=1 << 22):
        survey.add(file.completed(run))
        raw_bytes += len(run.bytes)
    crc = file_crc32c(file.path)
    storage.check_unchanged(File(file.path, file.name, file.size, file.stamp))
    return Shard(file.name, survey.records, file.size, f"{crc:08x}", raw_bytes), survey


def _publish(root: str, document: bytes) -> str:
    beside, spare = storage.join(root, MANIFEST), storage.join(spare_folder(root), MANIFEST)
    try:
        if _replaced(beside, document):
            _replaced(spare, None)
            return beside
    except OSError as error:
        if error.errno not in _READ_ONLY:
            raise
    if not _replaced(spare, document):
        raise UsageError(
            f"{spare} is not an index that tfshard wrote. Move it away, and run the command again."
        )
    return spare


def _replaced(path: str, document: bytes | None) -> bool:
    """Only an earlier index is replaced, or nothing."""
    content = storage.read_if_there(path)
    if content is not None and index_in(storage.parent(path)) is None:
        return False
    if content is None and storage.is_local(path) and os.path.lexists(path):
        return False
    if document is None:
        storage.remove(path)
    else:
        storage.write(path, document)
    return True
