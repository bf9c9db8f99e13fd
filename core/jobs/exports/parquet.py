"""Parquet: a column for each feature, in the type that it had in the source."""

import json
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from tfshard.core import storage
from tfshard.core.base.errors import DataError, UsageError
from tfshard.core.dataset.labels import TEXT_BESIDE
from tfshard.core.index.classes import Classes
from tfshard.core.jobs.exports.exporter import Exporter, naming
from tfshard.core.jobs.exports.tasks import Task
from tfshard.core.reading.columns import column_type, holds_doubles
from tfshard.core.records.arrow_types import STATED
from tfshard.core.records.nested import over_values, whole

_ROW_GROUP_BYTES = 32_000_000
_DISTINCT_SAMPLE = 2000


class Parquet(Exporter):
    def check(self) -> None:
        if not self.described.features:
            raise UsageError("the records are not Examples, so they have no columns. Use --to arrayrecord.")

    @property
    def _worded(self) -> str | None:
        """The label, if its ids are to become names. One that has its names beside it needs no more."""
        label, features, classes = self.described.label, self.described.features, self.described.classes
        named = any(name != str(number) for number, name in classes.name_of.items())
        return (
            label
            if label and named and features[label].type == "int64" and TEXT_BESIDE.get(label) not in features
            else None
        )

    @property
    def _stated(self) -> dict[bytes, bytes]:
        features = self.described.features.items()
        coded = {
            n: f.to_json()
            for n, f in features
            if f.type == "bytes" and f.content != "text" and not holds_doubles(f)
        }
        return {STATED: json.dumps(coded).encode()} if coded else {}

    def write(self, task: Task, folder: str, spare: str) -> Iterator[int]:
        import pyarrow.parquet as pq

        with storage.writing(storage.join(folder, f"{task.split}-{task.series}.parquet")) as stream:
            writer = None
            for group in self._groups(task):
                writer = writer or pq.ParquetWriter(
                    stream, group.schema.with_metadata(self._stated), **_settings(group)
                )
                writer.write_table(group, max(group.num_rows, 1))
                yield group.num_rows
            assert writer
            writer.close()

    def _groups(self, task: Task) -> Iterator[pa.Table]:
        """At least one."""
        features, held, size = self.described.features, list[pa.Table](), 0
        empty = pa.schema({name: column_type(feature) for name, feature in features.items()}).empty_table()
        for run in task.runs():
            if size >= _ROW_GROUP_BYTES:
                yield pa.concat_tables(held)
                held, size = [], 0
            table = self.columns(run, features)
            with naming(run):
                held.append(self._with_words(table))
            size += table.nbytes
        yield pa.concat_tables(held or [self._with_words(empty)])

    def _with_words(self, table: pa.Table) -> pa.Table:
        if not (label := self._worded):
            return table
        classes = self.described.classes

        def words(ids: pa.Array) -> pa.Array:
            places = pc.index_in(ids, pa.array(classes.ids, pa.int64()))
            # A negative id marks a label that is withheld.
            if len(strays := ids.filter(pc.and_(places.is_null(), pc.greater_equal(ids, 0)))):
                raise DataError(f'"{label}" holds {strays[0]}, which is none of the classes')
            return pa.array(classes.names, pa.large_string()).take(places)

        return table.set_column(
            table.column_names.index(label), label, over_values(whole(table[label]), words)
        )

    def way_back(self) -> list[str]:
        features, classes = self.described.features, self.described.classes
        pictures = any(feature.content in ("image", "mask") for feature in features.values())
        flags = ["--format", "parquet"] * pictures + super().way_back()
        if (
            self._worded
            and classes != Classes.found(classes.names)
            and classes.ids == tuple(range(len(classes)))
        ):
            flags += ["--classes", ",".join(classes.names)]
        exact = [f"{name}=float64" for name, feature in features.items() if holds_doubles(feature)]
        return flags + ["--type", ",".join(exact)] * bool(exact)


def _settings(first: pa.Table) -> dict[str, object]:
    """A dictionary of values that hardly repeat costs time and saves nothing."""
    sample = first[:_DISTINCT_SAMPLE]
    flat = [name for name in sample.column_names if not pa.types.is_nested(sample[name].type)]
    small = [name for name in flat if sample[name].nbytes < 1000 * len(sample)]
    repeating = [name for name in small if len(sample[name].unique()) * 2 < len(sample)]
    return {
        "compression": "zstd",
        "compression_level": 1,
        "use_dictionary": repeating,
        "write_statistics": small,
    }
