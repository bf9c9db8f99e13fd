"""ArrayRecord: the same records, in files that Grain can read in any order."""

import os
import tempfile
from collections.abc import Iterator, Sequence

from tfshard.core import storage
from tfshard.core.base.errors import DataError
from tfshard.core.index.label_map import LABEL_MAP, to_pbtxt
from tfshard.core.jobs.exports.exporter import Done, Exporter
from tfshard.core.jobs.exports.tasks import Task
from tfshard.core.reading.array_records import library
from tfshard.core.reading.parsing import payloads

# Grain wants each record in a group of its own, and one record alone hardly compresses.
_OPTIONS = "group_size:1,uncompressed"


class ArrayRecord(Exporter):
    def check(self) -> None:
        library()

    def write(self, task: Task, folder: str, spare: str) -> Iterator[int]:
        name = f"{task.split}-{task.series}.arrayrecord"
        # The library writes only to a path on this machine.
        if storage.is_local(spare):
            os.makedirs(spare, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=spare if storage.is_local(spare) else None) as own:
            try:
                writer = library().ArrayRecordWriter(os.path.join(own, name), _OPTIONS)
                for run in task.runs():
                    list(map(writer.write, payloads(run.records)))
                    yield len(run.records)
                writer.close()
            except RuntimeError as error:
                raise DataError(f"{name} cannot be written: {error}.") from None
            storage.copy(os.path.join(own, name), storage.join(folder, name))

    def finish(self, done: Sequence[Done], folder: str, spare: str) -> None:
        if self.described.classes and self.described.classes.ids[0] >= 0:
            storage.write(storage.join(folder, LABEL_MAP), to_pbtxt(self.described.classes))
