"""One split: its size, its records one by one, and its tf.data pipeline."""

import functools
import logging
import operator
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Unpack

import pyarrow as pa

from tfshard import reprs
from tfshard.core.base.errors import UsageError
from tfshard.core.base.extras import require_tensorflow
from tfshard.core.base.features import Features
from tfshard.core.reading.access import Records
from tfshard.core.reading.collection import RecordFile, work_on
from tfshard.core.reading.description import survey_file
from tfshard.core.reading.indexing import class_counts
from tfshard.core.reading.labels import OBJECT_LABELS
from tfshard.core.reading.parsing import payloads
from tfshard.core.reading.values import UNLIKE_SAMPLE, RecordValues, arrow_batch, arrow_schema
from tfshard.loading.options import LoadArguments, LoadOptions
from tfshard.loading.plan import label_field, needs_classes
from tfshard.loading.steps import steps_per_epoch

if TYPE_CHECKING:
    import tensorflow as tf

    from tfshard.dataset import Dataset
    from tfshard.decoded import DecodedSplit

_log = logging.getLogger("tfshard")


class Split:
    """A sequence of records that pickles, and needs TensorFlow only for `load` and `tfxio`.

    A record is a dict of NumPy values, text and bytes, with None for a missing value. Records that are not
    Examples come as `{"record": bytes}`.
    """

    def __init__(self, dataset: "Dataset", name: str, records: Records) -> None:
        self.dataset = dataset
        self.name = name
        self._records = records

    def __repr__(self) -> str:
        return reprs.text_of(
            f"tfshard.Split {self.name} of {self.dataset.path}", self.dataset, {self.name: self}
        )

    def _repr_html_(self) -> str | None:
        return reprs.html_of(
            f"tfshard.Split {self.name} of {self.dataset.path}", self.dataset, {self.name: self}
        )

    def __len__(self) -> int:
        return len(self._records)

    def __getitem__(self, number: int) -> dict[str, Any]:
        return self._values(self._payload(number))

    def __iter__(self) -> Iterator[dict[str, Any]]:
        self._check()
        return (self._values(payload) for run in self._records.runs() for payload in payloads(run))

    def __add__(self, other: "Split") -> "Split":
        if not isinstance(other, Split):
            return NotImplemented
        if other.dataset.collection != self.dataset.collection:
            raise UsageError(
                "these splits are of two datasets. Open them together: tfshard.open(one, other)."
            )
        if set(self.files) & set(other.files):
            raise UsageError(f"{self.name} and {other.name} overlap, so their union would repeat records.")
        records = Records(self.files + other.files, self._records.counts + other._records.counts)
        return Split(self.dataset, f"{self.name}+{other.name}", records)

    @property
    def files(self) -> tuple[RecordFile, ...]:
        return self._records.files

    @property
    def features(self) -> Features:
        return self.dataset.features

    @property
    def classes(self) -> list[str]:
        """The dataset's class names, which all of its splits share."""
        return self.dataset.classes

    @property
    def tokens(self) -> int | None:
        """How many its records hold, less any padding; None unless tfshard has tokenised them."""
        manifest, shards = self.dataset.collection.manifest, {file.shard for file in self.files}
        entries = [
            each for each in (manifest.splits.values() if manifest else ()) if shards.issuperset(each.shards)
        ]
        counts = [each.tokens for each in entries if each.tokens is not None]
        return sum(counts) if counts and sum(each.records for each in entries) == len(self) else None

    def num_classes(self, one_hot: bool = False) -> int:
        """As `Dataset.num_classes`."""
        return self.dataset.num_classes(one_hot)

    @functools.cached_property
    def class_counts(self) -> dict[str, int]:
        """How many records each class has in this split; for detection, how many objects."""
        described, manifest = self.dataset.with_all_classes, self.dataset.collection.manifest
        rest = {file.shard: file for file in self.files if file.shard}
        parts = []
        for entry in manifest.splits.values() if manifest else ():
            if len(entry.class_counts) == len(described.classes) and set(entry.shards) <= rest.keys():
                parts.append(entry.class_counts)
                rest = {shard: file for shard, file in rest.items() if shard not in entry.shards}
        unknown = [
            file for file in self.files if described.classes and (not file.shard or file.shard in rest)
        ]
        parts += work_on(lambda file: class_counts(survey_file(file, None)[0], described), unknown)
        counts = dict.fromkeys(described.classes.names, 0)
        for part in parts:
            for name, count in zip(described.classes.names, part, strict=True):
                counts[name] += count
        return counts

    def class_weights(self, one_hot: bool = False) -> dict[int, float]:
        """Weights under which every class counts alike, for `model.fit(class_weight=...)`.

        The keys are the labels that `load(supervised=True, one_hot=one_hot)` yields. An absent class gets 1.
        """
        described = self.dataset.with_all_classes
        counts = [self.class_counts[name] for name in described.classes.names]
        if not any(counts):
            raise UsageError(f"the split {self.name} has no class labels to weigh.")
        numbered = (
            one_hot
            or described.label in OBJECT_LABELS
            or self.features[described.label or ""].type == "bytes"
        )
        even = sum(counts) / sum(map(bool, counts))
        keys = range(len(counts)) if numbered else described.classes.ids
        return {key: even / count if count else 1.0 for key, count in zip(keys, counts, strict=True)}

    def steps_per_epoch(self, batch_size: int, drop_remainder: bool = False, hosts: int = 1) -> int:
        """The batches that each host gets from one epoch of `load`; `batch_size` is that of one host."""
        return steps_per_epoch(len(self), batch_size, drop_remainder, hosts)

    def epoch_at(self, step: int, batch_size: int, drop_remainder: bool = False, hosts: int = 1) -> int:
        """The epoch that a step belongs to, both counted from 0."""
        steps = self.steps_per_epoch(batch_size, drop_remainder, hosts)
        if step < 0 or not steps:
            raise UsageError(f"there is no step {step}: an epoch of {self.name} has {steps} steps.")
        return step // steps

    def raw(self, number: int) -> bytes:
        """One record as it is stored."""
        return bytes(self._payload(number))

    def decoded(self) -> "DecodedSplit":
        """The records with their images, masks, boxes, sound and clips as NumPy arrays, for PyTorch or Grain."""
        self._check()
        from tfshard.decoded import DecodedSplit

        return DecodedSplit(self, self._records)

    def arrow(self) -> pa.RecordBatchReader:
        """All records in order, as a stream of Arrow batches with one schema."""
        self._check()
        features = None if self.dataset.description.kind == "other" else self.features
        schema = arrow_schema(features)
        batches = (arrow_batch(run, features, schema) for run in self._records.runs())
        return pa.RecordBatchReader.from_batches(schema, batches)

    def load(self, batch_size: int | None = None, **options: Unpack[LoadArguments]) -> "tf.data.Dataset":
        """A tf.data pipeline of known length. `LoadOptions` describes the options."""
        chosen = LoadOptions.of(batch_size, options)
        self._check()
        require_tensorflow("load")
        from tfshard.loading.pipeline import build

        described = self.dataset.description
        if described.classes_sampled and (
            chosen.balance or (chosen.supervised and needs_classes(described, chosen))
        ):
            described = self.dataset.with_all_classes
        if described.sampled:
            _log.warning(
                "tfshard: %s Until then, a feature that the sample lacks is not loaded.", UNLIKE_SAMPLE
            )
        counts = []
        if chosen.balance:
            label_field(described)
            if not any(counts := [self.class_counts[name] for name in described.classes.names]):
                raise UsageError(f"the split {self.name} has no class labels to balance.")
        return build(self._records, described, chosen, counts)

    def tfxio(self) -> Any:
        """A tfx-bsl TFXIO over the split's files, with their schema."""
        self._check()
        require_tensorflow("tfxio")
        from tfshard.loading.tfxio import tfxio_of

        return tfxio_of(self.files, self.dataset.description)

    def _check(self) -> None:
        self.dataset.collection.check(self.files)

    def _payload(self, number: int) -> memoryview:
        number, size = operator.index(number), len(self)
        if not -size <= number < size:
            raise IndexError(f"there is no record {number}: {self.name} has {size:,}.")
        return self._records.payload(number % size)

    @functools.cached_property
    def _values(self) -> Any:
        return _whole if self.dataset.description.kind == "other" else RecordValues(self.features)


def _whole(payload: Any) -> dict[str, Any]:
    return {"record": bytes(payload)}
