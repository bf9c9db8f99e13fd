"""An export as a job: its plan, and how its files become the output all at once.

On a disk they are written in a hidden folder beside the output, and get its name at one stroke. A bucket cannot
rename, so there they are copied into place at the end, and `_work/` stays until all of them are.
"""

import json
import os
import pkgutil
import posixpath
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from tfshard.core import storage
from tfshard.core.base.errors import DataError, UsageError
from tfshard.core.dataset.chunks import Chunk
from tfshard.core.dataset.context import JobContext
from tfshard.core.dataset.draft import Outline
from tfshard.core.dataset.manifest import LEASE, WORK
from tfshard.core.dataset.plan import Branch, Plan
from tfshard.core.dataset.scratch import Scratch, read_marker
from tfshard.core.index.flow import HASH, Summary, joined, report
from tfshard.core.index.grouping import hashes_of
from tfshard.core.jobs.exports.exporter import Done, Exporter
from tfshard.core.jobs.exports.tasks import Task, tasks_of
from tfshard.core.jobs.job import Planned
from tfshard.core.reading.collection import Collection
from tfshard.core.reading.description import Description
from tfshard.core.records.batch import Ref
from tfshard.core.sources.tfrecords.describing import described
from tfshard.core.sources.tfrecords.merging import Part

FORMATS = {
    "images": "Images",
    "coco": "Coco",
    "yolo": "Yolo",
    "parquet": "Parquet",
    "tfds": "Tfds",
    "arrayrecord": "ArrayRecord",
}
_RESULT, _PREFIX = "export-result", "export-"


@dataclass(frozen=True)
class ExportPlan(Plan):
    """Its one branch has a ref for each task."""

    exporter: Exporter
    output: str
    command: str
    tasks: int

    def write(self, chunk: Chunk, context: JobContext) -> Iterator[int | Done]:
        """The records of each run as it is written, and at last what has been done."""
        task: Task = chunk.refs[0].detail
        records, noted = 0, None
        for each in self.exporter.write(task, *_folders(context.scratch)):
            if isinstance(each, int):
                records += each
                yield each
            else:
                noted = each
        yield Done(replace(task, files=()), records, noted)

    def finish(self, done: Sequence[Done], context: JobContext) -> None:
        """A second attempt finds the result, or no marker."""
        scratch, done = context.scratch, sorted(done, key=lambda each: each.task.number)
        marker = read_marker(scratch.output)
        if marker is None or storage.stat(scratch.aside(_RESULT)):
            return
        scratch.check_now()
        if [each.task.number for each in done] != list(range(self.tasks)):
            raise DataError("not every part was exported exactly once. Run the same command again.")
        counts: Counter[str] = Counter()
        for each in done:
            counts[each.task.split] += each.records
        if not counts.total():
            raise DataError("there is no record to export.")
        files, spare = _folders(scratch)
        if marker.committing != scratch.owner + self.command:
            self.exporter.finish(done, files, spare)
            scratch.amend(lambda own: setattr(own, "committing", scratch.owner + self.command))
        self._publish(files)
        result = {
            "splits": counts,
            "warnings": self.outline.run["warnings"],
            "way_back": self.exporter.way_back(),
        }
        storage.write(scratch.aside(_RESULT), json.dumps(result).encode())
        if not context.run.wait:
            clear(scratch)

    def _publish(self, files: str) -> None:
        if not storage.is_local(self.output):
            for batch in _files_in(files):
                list(
                    storage.concurrently(
                        files, lambda f: storage.copy(f.path, storage.join(self.output, f.name)), batch
                    )
                )
        elif os.path.isdir(files):
            if not self.exporter.large_files:
                # Syncing each small file by itself would take longer than writing it.
                os.sync()
            check_output(self.output, self.command)
            os.rename(files, self.output)
            storage.sync_folder(storage.parent(self.output))


def work_folder(output: str) -> str:
    """Where the job's lock, marker and temporary files are."""
    folder, name = posixpath.split(output)
    return storage.join(folder, f".{name}.tfshard-export") if storage.is_local(output) else output


def check_output(output: str, command: str) -> None:
    """It must be new or empty, but for what the same command left in a bucket while it was copying there."""
    if storage.stat(output):
        raise UsageError(f"{output} is a file. Name a new folder for the export.")
    names = set(storage.names_in(output))
    if not storage.is_local(output):
        marker = read_marker(output)
        names = (
            set()
            if marker and marker.committing.endswith(command)
            else names - {LEASE, *[WORK] * bool(marker)}
        )
    elif os.path.ismount(output) or output == os.path.realpath(os.getcwd()):
        raise UsageError(f"an export cannot take the place of {output}. Name a new folder inside it.")
    if names:
        raise UsageError(
            f"{output} is not empty: it has {min(names)}. An export replaces nothing, so name a new folder."
        )


def planned(start: Summary[Collection], format: str, output: str, command: str) -> Planned:
    """Other people's records are read once to describe them exactly, and images once for their names."""
    kind: type[Exporter] = pkgutil.resolve_name(f"{__package__}.{format}:{FORMATS[format]}")

    def opened(collection: Collection, descriptions: list[Description]) -> tuple[Exporter, list[Task]]:
        tasks = tasks_of(collection)
        if not tasks:
            raise DataError(f"there is no record to export in {collection.root}.")
        splits = tuple(dict.fromkeys(task.split for task in tasks))
        exporter = kind(posixpath.basename(output), splits, descriptions[0])
        exporter.check()
        return exporter, tasks

    both = start.map(opened, described(start.map(lambda each: [Part(each, None)]), False, None, True))
    exporter, tasks = both.map(lambda pair: pair[0]), both.flow(lambda pair: pair[1])
    if not kind.large_files:
        repeated = tasks.spread().map(_claims, exporter).grouped().map(_repeated).summary(joined)
        exporter = exporter.map(
            lambda own, found: replace(own, repeated=np.array(sorted(found), np.uint64)), repeated
        )

    def plan(own: Exporter, pair: tuple[Exporter, list[Task]]) -> Plan:
        branch = Branch(_no_batches, sum(task.size for task in pair[1]), None)
        outline = Outline(run={"warnings": [*own.described.notes, *own.warnings()]})
        return ExportPlan({0: branch}, outline, own, output, command, len(pair[1]))

    chunks = tasks.map(
        lambda task: [Chunk(0, task.number, False, None, [Ref(task.split, "", task.size, "", task)])]
    )
    return Planned(exporter.map(plan, both), chunks)


def result_of(scratch: Scratch) -> dict[str, Any] | None:
    content = storage.read_if_there(scratch.aside(_RESULT))
    return None if content is None else json.loads(content)


def clear(scratch: Scratch, *, release: bool = True) -> None:
    """Deletes what this run and earlier ones have written aside."""
    marker = read_marker(scratch.output)
    if marker is None or marker.owner != scratch.owner:
        return
    for name in storage.names_in(scratch.folder):
        path = storage.join(scratch.folder, name)
        if name.startswith(_PREFIX) and scratch.signed(name.rpartition(".")[0]) == name:
            if storage.is_local(path) and os.path.isdir(path):
                shutil.rmtree(path)
            for batch in () if storage.is_local(path) else _files_in(path):
                storage.remove_all([file.path for file in batch])
            storage.remove(path)
    if release:
        scratch.clear()
        scratch.release()


def _no_batches(refs: Sequence[Ref]) -> Iterator[Any]:
    return iter(())


def _folders(scratch: Scratch) -> tuple[str, str]:
    """For the export's files, and for those that are only on the way to them. No two runs share these."""
    return scratch.aside(f"{_PREFIX}files-{scratch.owner}"), scratch.aside(f"{_PREFIX}spare-{scratch.owner}")


def _files_in(folder: str) -> Iterator[list[storage.File]]:
    waiting = [storage.partition_of(folder)]
    while waiting:
        for found in storage.scan(waiting.pop()):
            if isinstance(found, list):
                yield found
            else:
                waiting.append(found)


def _claims(task: Task, exporter: Exporter) -> Iterator[pa.Table]:
    for hashes in exporter.claims(task):
        report("names read", len(hashes))
        yield pa.table({HASH: hashes})


def _repeated(claims: pa.Table) -> Iterator[list[int]]:
    hashes = hashes_of(claims)
    yield np.unique(hashes[1:][hashes[1:] == hashes[:-1]]).tolist()
