"""Checks files against their own CRCs, their block index and their manifest."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping

import numpy as np
import pyarrow as pa

from tfshard.core import storage
from tfshard.core.base.errors import DataError
from tfshard.core.base.features import Feature
from tfshard.core.dataset.index import BlockIndex
from tfshard.core.dataset.labels import count_labels, names_in
from tfshard.core.dataset.manifest import Manifest
from tfshard.core.dataset.tally import Tally
from tfshard.core.reading.collection import Collection, RecordFile, work_on
from tfshard.core.reading.parsing import NotAnExample, column_form, library_table, parse_typed
from tfshard.core.reading.stream import Fault, stream
from tfshard.core.records.batch import Assignment
from tfshard.core.records.blocks import Codec
from tfshard.core.records.framing import Framed, crc32c

_MAX_FAULTS = 5

_Look = Callable[[pa.Table], None]


def check_collection(collection: Collection) -> tuple[int, list[str]]:
    """The number of sound records, and the problems."""
    manifest = collection.manifest
    features = manifest.features if manifest and manifest.foreign is None else None
    labelled = manifest if manifest and manifest.classes and features and collection.is_dataset else None
    split_of = {file.path: name for name, files in collection.splits.items() for file in files}
    tallies = {path: Tally() for path in split_of}

    def check(file: RecordFile) -> tuple[int, list[str]]:
        def count(table: pa.Table) -> None:
            if labelled:
                tallies[file.path].add(_labels_in(table, split_of[file.path], labelled))

        return _checked(file, features, count)

    results = work_on(check, collection.files)
    problems = [*collection.lost, *(problem for _, found in results for problem in found)]
    if labelled and not problems:
        total = Tally()
        for tally in tallies.values():
            total.add(tally)
        problems += [f"{collection.root}: {problem}." for problem in _class_problems(labelled, total)]
    if manifest and collection.is_dataset:
        paths = [storage.join(collection.root, name) for name in manifest.files]
        problems += [f"{path} is missing." for path in paths if storage.stat(path) is None]
    problems += [
        f"{folder} is unfinished: its shards do not have their final names yet, so a glob would miss them. "
        "Wait for the job that writes it, or run its command again."
        for folder in collection.unfinished
    ]
    return sum(records for records, _ in results), problems


def verify_file(file: RecordFile, features: Mapping[str, Feature] | None = None) -> list[str]:
    """Each problem as a sentence. With `features`, a record may hold no other feature, nor one of another type."""
    return _checked(file, features)[1]


def _labels_in(table: pa.Table, split: str, manifest: Manifest) -> Tally:
    splits = Assignment((split,), np.zeros(table.num_rows, np.int32))
    name_of = manifest.classes.name_of
    # Only the names that are wrong. A class that is called by its id claims no name.
    pairs = names_in(table, manifest.label)
    wrong = {(n, name) for n, name in pairs if name_of.get(n, name) not in (name, str(n))}
    return Tally(
        labels=count_labels(table, manifest.label, splits, manifest.classes),
        names=set(sorted(wrong)[: _MAX_FAULTS + 1]),
    )


def _class_problems(manifest: Manifest, found: Tally) -> list[str]:
    name_of = manifest.classes.name_of
    problems = [
        f'the records call the class {number} "{name}", and the manifest calls it "{name_of[number]}"'
        for number, name in sorted(found.names)
    ]
    label = manifest.features.get(manifest.label or "")
    counted = any(any(entry.class_counts) for entry in manifest.splits.values())
    # A label that is stored as text need not have been counted.
    for split, entry in manifest.splits.items() if counted or (label and label.type == "int64") else ():
        counts = found.labels.get(split, Counter())
        said = dict(zip(manifest.classes.ids, entry.class_counts, strict=False))
        problems += [
            f'{split} has {counts[number]:,} of the class "{name_of[number]}", and the manifest says {count:,}'
            for number, count in said.items()
            if counts[number] != count
        ]
        problems += [
            f"{split} has the label {number}, which is none of the manifest's classes"
            for number in sorted(counts.keys() - name_of.keys())
            if number >= 0
        ]
    return problems[:_MAX_FAULTS] + ["the classes differ in more ways"] * (len(problems) > _MAX_FAULTS)


def _checked(
    file: RecordFile, features: Mapping[str, Feature] | None, look: _Look = lambda table: None
) -> tuple[int, list[str]]:
    problems = list(filter(None, [file.size_problem()]))
    if problems and storage.stat(file.path) is None:
        return 0, problems
    records, parsing, faults = 0, True, list[Fault]()
    try:
        by_blocks = file.index_path and not problems
        for run in _blocks(file) if by_blocks else stream(file, salvage=faults.append):
            # Any bytes may be records. Only a file that starts with an Example is held to being Examples.
            parsing = parsing and (records > 0 or bool(features) or _is_example(run.payload(0)))
            if parsing and not faults and (problem := _parse_problem(run, records, features, look)):
                problems.append(f"{file.path}, {problem}.")
                parsing = False
            records += len(run)
        if file.shard and not (by_blocks or problems or faults):
            _check_sum(file, file_crc32c(file.path))
    except DataError as error:
        problems.append(str(error))
        # Blocks tell that something is wrong; only the records' own CRCs tell which one.
        records = sum(map(len, stream(file, salvage=faults.append)))
    except OSError as error:
        problems.append(f"{file.path} cannot be read: {error.strerror or error}.")
    more = [f"{file.path} has {len(faults) - _MAX_FAULTS:,} more faults."] * (len(faults) > _MAX_FAULTS)
    return records, [*map(str, faults[:_MAX_FAULTS]), *more, *problems]


def read_block_index(file: RecordFile) -> BlockIndex:
    """A shard's block index, which must add up to what the manifest says."""
    assert file.shard and file.index_path
    try:
        index = BlockIndex.from_bytes(storage.read(file.index_path), file.index_path)
    except FileNotFoundError:
        raise DataError(f"{file.path} has lost its block index, {file.index_path}. Restore it.") from None
    found = index.record_starts[-1], index.byte_starts[-1], index.entries["raw_bytes"].sum()
    if found != (file.shard.records, file.shard.bytes, file.shard.raw_bytes or found[2]):
        raise DataError(
            f"{file.path} has {found[0]:,} records in {found[1]:,} bytes by its block index, "
            f"and {file.shard.records:,} in {file.shard.bytes:,} by the manifest."
        )
    return index


def file_crc32c(path: str) -> int:
    crc = 0
    with storage.open_file(path) as source:
        while data := source.read(1 << 20):
            crc = crc32c(data, crc)
    return crc


def _blocks(file: RecordFile) -> Iterator[Framed]:
    index = read_block_index(file)
    codec = Codec("none" if file.compression == "none" else "gzip")
    crc = 0
    with storage.open_file(file.path) as source:
        for number, (size, raw_bytes, records, block_crc) in enumerate(index.entries.tolist()):
            data = source.read(size)
            crc = crc32c(data, crc)
            try:
                run = codec.unpack(data)
                if (len(run), len(run.bytes), crc32c(data)) != (records, raw_bytes, block_crc):
                    raise DataError("it is not what the block index says")
            except DataError as error:
                raise DataError(
                    f"{file.path}, block {number}, byte {index.byte_starts[number]}: {error}."
                ) from None
            yield run
    _check_sum(file, crc)


def _check_sum(file: RecordFile, crc: int) -> None:
    assert file.shard
    if f"{crc:08x}" != file.shard.crc32c:
        raise DataError(f"{file.path} has the CRC32C {crc:08x}, and its manifest says {file.shard.crc32c}.")


def _is_example(payload: memoryview) -> bool:
    try:
        parse_typed(payload)
    except NotAnExample:
        return False
    return True


def _parse_problem(
    run: Framed, first: int, features: Mapping[str, Feature] | None, look: _Look
) -> str | None:
    place = f"records {first} to {first + len(run) - 1}"
    try:
        table = library_table(run, exact=False)
    except NotAnExample:
        at = next(at for at in range(len(run)) if not _is_example(run.payload(at)))
        return f"record {first + at}: it is not an Example"
    except DataError as error:
        return f"{place}: {str(error).rstrip('.')}"
    for column in table.schema if features else ():
        assert features
        kind, sequence = column_form(column.type)
        known = features.get(column.name)
        if kind and (known is None or (known.type, known.sequence) != (kind, sequence)):
            said = f"says {known.type}" if known else "has no such feature"
            return f'{place}: feature "{column.name}" holds {kind}, and the manifest {said}'
    look(table)
    return None
