"""`WriteDataset`."""

import functools
import logging
import os
import secrets
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import apache_beam as beam
from apache_beam.transforms.window import GlobalWindows

from tfshard.core import storage
from tfshard.core.base.errors import UsageError
from tfshard.core.base.hashing import digest
from tfshard.core.base.run_options import RunOptions
from tfshard.core.base.units import counted
from tfshard.core.dataset.chunks import Chunk, ChunkBatch
from tfshard.core.dataset.commit import claim_output
from tfshard.core.dataset.draft import Outline
from tfshard.core.dataset.manifest import REJECTS as REJECTS_FILE
from tfshard.core.dataset.manifest import Manifest
from tfshard.core.dataset.options import ShardOptions
from tfshard.core.dataset.run_lock import check_not_locked
from tfshard.core.dataset.run_statistics import read_run
from tfshard.core.dataset.shuffle import segment_count
from tfshard.core.dataset.staging import Place, Staged
from tfshard.core.dataset.tally import Tally
from tfshard.core.index.classes import Classes
from tfshard.core.index.splits import SplitOptions, Splitter
from tfshard.core.jobs.dicts import schema as schemas
from tfshard.core.jobs.dicts.batching import Batcher, rejected, with_quoted_rejects
from tfshard.core.jobs.dicts.encoding import DictEncoding
from tfshard.core.jobs.job import context_of, library_versions
from tfshard.core.jobs.recipe import Recipe, build_groups
from tfshard.core.records.batch import Batch
from tfshard.core.sources.tfrecords.dividing import Divider
from tfshard.core.steps.registry import UNKNOWN_STEPS
from tfshard.transforms.assembling import AssembleShards, CommitManifest
from tfshard.transforms.base import PickleCoder
from tfshard.transforms.rejecting import REJECTS, Rejecting
from tfshard.transforms.shuffling import ShuffleRecords
from tfshard.transforms.stages import StageBlocks

_RUN_FLAGS = ("--overwrite", "--temp-dir", "--max-rejected")

beam.coders.registry.register_coder(Batch, PickleCoder)


class WriteDataset(Rejecting):
    """Writes dicts as a dataset, and gives its path once it is published.

    Args:
        schema: The type of each feature: `int`, `float`, `str`, `bytes`, or `list[...]` of one. A record that
            does not fit is rejected. Without it the types are found in a first pass, which the runner must store.
        label: The feature whose whole numbers are the classes.
        classes: The name of each class, from 0.
        options: As in `tfshard.convert`: those of shards and splits, `overwrite`, `temp_dir` and `max_rejected`.
    """

    def __init__(
        self,
        output: str | os.PathLike[str],
        *,
        schema: Mapping[str, Any] | None = None,
        label: str = "image/class/label",
        classes: Sequence[str] = (),
        **options: Any,
    ) -> None:
        super().__init__()
        groups = {"sharding": ShardOptions, "splits": SplitOptions, "run": RunOptions}
        recipe = Recipe(**build_groups(groups, options, also=("schema", "label", "classes")))
        for flag in (flag for flag in recipe.run.given() if flag not in _RUN_FLAGS):
            raise UsageError(
                f"WriteDataset has no option {flag[2:].replace('-', '_')}. Give it to your pipeline."
            )
        self._recipe, self._output = recipe, storage.absolute(output)
        self._schema = None if schema is None else schemas.parse_schema(schema)
        self._encoding = DictEncoding(Divider(Splitter(recipe.splits)), label)
        self._segments = segment_count(0) if recipe.splits.shuffle else 0
        self._outline = Outline(
            recipe={"steps": [UNKNOWN_STEPS]} | recipe.to_json(),
            classes=Classes(tuple(classes), tuple(range(len(classes)))),
            open_classes=True,
            label=label,
            splits=tuple(name for name, _ in recipe.splits.shares) if len(recipe.splits.shares) > 1 else (),
            run={"format": "pipeline", "source_bytes": 0, "notes": [], "libraries": library_versions()},
        )

    def expand(self, records: beam.PCollection) -> Any:
        self.check_input(records)
        if not records.is_bounded:
            raise UsageError(
                "WriteDataset writes one dataset at the end of its input, and this input has no end."
            )
        context, schema = context_of(self._recipe, self._output), self._schema
        # The pipeline may run much later, or never, so building it writes nothing.
        context = replace(context, scratch=replace(context.scratch, on_demand=True))
        check_not_locked(context.output)
        claim = claim_output(context, digest("WriteDataset", self._outline.recipe))
        if not records.windowing.is_default():
            records = records | beam.WindowInto(GlobalWindows())
        tabled = records | "Batch" >> beam.ParDo(_Table(schema)).with_outputs(
            REJECTS, "schemas", main="batches"
        )
        tabled.batches.element_type = Batch
        found = (
            () if schema is not None else (beam.pvalue.AsSingleton(tabled.schemas | "Schema" >> _merge()),)
        )
        encode = beam.ParDo(_Encode(self._encoding, self._segments), *found).with_output_types(ChunkBatch)
        # With no record at all there would be no element, and so no step to say that the input was empty.
        nothing = records.pipeline | "Start" >> beam.Create(
            [Staged(Place(0, 0, 0, 1, True, False), (), Tally())]
        )
        staged = (nothing, tabled.batches | "Encode" >> encode | StageBlocks(context)) | beam.Flatten()
        if self._segments:
            staged = staged | ShuffleRecords(context, placed=False)
        assembled = staged | AssembleShards(context, (self._outline, [0] if self._segments else None))
        path = assembled | CommitManifest(claim, context, functools.partial(_warn, context.output))
        path.element_type = str
        return self.outputs(path, tabled[REJECTS])


def _warn(output: str, manifest: Manifest) -> None:
    """No command prints a summary here, so what it would warn of goes to the worker's log."""
    warnings = read_run(output).get("warnings", [])
    if manifest.inputs.rejected:
        warnings.append(
            f"{counted(manifest.inputs.rejected, 'record was', 'records were')} rejected. See {REJECTS_FILE}."
        )
    for line in warnings:
        logging.getLogger("tfshard").warning("tfshard: %s: %s", output, line)


def _merge() -> beam.PTransform:
    return beam.CombineGlobally(beam.CombineFn.from_callable(_merged))


def _merged(found):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202 (Beam would read the hints)
    return schemas.merged(found)


class _Table(beam.DoFn):
    def __init__(self, schema: schemas.Schema | None) -> None:
        super().__init__()
        self._schema = schema

    def start_bundle(self) -> None:
        self._batcher = Batcher()

    def process(self, record: Any) -> list[Any] | None:
        return self._batch() if self._batcher.add(record) else None

    def finish_bundle(self) -> list[Any]:
        return self._batch()

    def _batch(self) -> list[Any]:
        if not (records := self._batcher.take()):
            return []
        batch = schemas.tabled(records, self._schema)
        tagged = [(REJECTS, each) for each in rejected(batch, records)] + [
            ("schemas", schemas.schema_of(batch.data))
        ]
        outputs = [
            beam.pvalue.TaggedOutput(tag, GlobalWindows.windowed_value(value)) for tag, value in tagged
        ]
        return [GlobalWindows.windowed_value(with_quoted_rejects(batch, records)), *outputs]


class _Encode(beam.DoFn):
    """Each bundle is a chunk that never ends. Its number is random, so no two attempts stage the same file."""

    def __init__(self, encoding: DictEncoding, segments: int) -> None:
        super().__init__()
        self._encoding, self._segments = encoding, segments

    def start_bundle(self) -> None:
        self._chunk = Chunk(0, secrets.randbits(62), False, None, segments=self._segments)
        self._count = 0

    def process(self, batch: Any, schema: Any = None) -> Iterator[Any]:
        typed: Batch = batch if schema is None else schemas.conformed(batch, schema)
        self._count += 1
        yield ChunkBatch(self._chunk, self._count - 1, self._encoding(typed))
