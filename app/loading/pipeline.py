"""`Split.load`. Each epoch is built afresh from the seed and its number, so any of them can be the first."""

import logging
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tfshard.core.base.errors import UsageError
from tfshard.core.base.run_options import usable_cores
from tfshard.core.base.units import counted
from tfshard.core.reading.access import Records
from tfshard.core.reading.description import Description
from tfshard.loading.balancing import Balance
from tfshard.loading.batches import Batcher, with_last_halved
from tfshard.loading.graphs import mapped, traced
from tfshard.loading.options import LoadOptions
from tfshard.loading.order import Order, one_ahead, passes, shuffle
from tfshard.loading.parsing import Parser
from tfshard.loading.plan import plan_of
from tfshard.loading.python_map import PythonMap
from tfshard.loading.records import RecordWork
from tfshard.loading.steps import Share

# Single records of a table are still parsed this many at a time.
_PARSED_AT_ONCE = 256
_FOR_EVER = 1 << 62
_log = logging.getLogger("tfshard")


def build(
    records: Records, described: Description, options: LoadOptions, class_counts: Sequence[int] = ()
) -> tf.data.Dataset:
    """`class_counts` are needed only to balance."""
    share = _share(len(records), options)
    epochs = _Epochs(records, share, described, options, class_counts)
    steps = (
        tf.data.INFINITE_CARDINALITY
        if options.repeat
        else share.steps * (options.epochs or 1) - options.start_step
    )
    if steps < 0 and not options.repeat:
        raise UsageError(
            f"start_step is {options.start_step:,}, and the run ends after {steps + options.start_step:,} steps. "
            "Give the epochs= or repeat=True that the run had."
        )
    first, skipped = divmod(options.start_step, share.steps or 1)
    if options.repeat or options.epochs or options.start_step:
        numbers = tf.data.Dataset.range(first, _FOR_EVER if options.repeat else options.epochs or 1)
    else:
        numbers = passes()
    epoch = traced(lambda n: epochs.epoch(n, tf.cast(tf.equal(n, first), tf.int64) * skipped))
    # A cache is filled by the first epoch, and leaves the later ones nothing to wait for.
    refills = options.shuffle and not options.cache and (options.repeat or (options.epochs or 1) > 1)
    dataset = one_ahead(numbers, epoch) if refills else numbers.flat_map(epoch)
    dataset = dataset.apply(tf.data.experimental.assert_cardinality(steps)).prefetch(tf.data.AUTOTUNE)
    return dataset.with_options(_settings(options, epochs.python))


def _share(records: int, options: LoadOptions) -> Share:
    host, hosts = options.shard or (0, 1)
    share = Share.of(records, options.batch_size or 1, options.drop_remainder, host, hosts)
    if not share.steps and (records or options.repeat):
        way_out = (
            "Use fewer hosts." if 0 < records < hosts else "Use a smaller batch, or leave out drop_remainder."
        )
        among = f" for each of {hosts} hosts" * (hosts > 1)
        raise UsageError(
            f"{counted(records, 'record')} cannot make one step{among}. {way_out * bool(records)}".strip()
        )
    if share.used < len(share.records) and not options.drop_remainder:
        _log.warning(
            "tfshard: host %d leaves out one record in each epoch, to take as many steps as the others. "
            "With a batch_size above 1, none is left out.",
            host,
        )
    return share


def _settings(options: LoadOptions, python: PythonMap | None) -> tf.data.Options:
    settings = tf.data.Options()
    policies = tf.data.experimental.AutoShardPolicy
    settings.experimental_distribute.auto_shard_policy = policies.OFF if options.shard else policies.DATA
    # Records are worked on side by side, so spreading one operation over the cores only adds hand-overs.
    settings.threading.max_intra_op_parallelism = 1
    if python:
        # A thread that waits for a worker process must not keep the decoding waiting.
        settings.threading.private_threadpool_size = usable_cores() + python.calls
    return settings


class _Epochs:
    def __init__(
        self,
        records: Records,
        share: Share,
        described: Description,
        options: LoadOptions,
        class_counts: Sequence[int],
    ) -> None:
        plan = plan_of(described, options)
        self._share, self._options = share, options
        self._parser = Parser(plan.fields, not described.features, described.sampled, options.with_mask)
        self._context, self._batcher = RecordWork(self._parser, plan, options), Batcher(plan, options)
        self._singly = bool(options.augment or options.python_map) or any(
            (field.role != "value" and not field.is_fixed_array) or (field.is_list and not options.batch_size)
            for field in plan.fields.values()
        )
        self._count = len(share.records) if options.shuffle else share.used
        numbered = self._singly or options.with_id is True or options.balance
        self._order = Order(records, share.records[: self._count], options.shuffle_bytes, numbered)
        self._balance = None
        if options.balance:
            self._balance = Balance(described, class_counts, len(records), options.seed)
            everything = Order(records, range(len(records)), options.shuffle_bytes, numbered)
            # A host's own part of a small split may well lack a class, so there each draws from all of it.
            if options.shard and everything.buffer == len(records):
                self._order, self._count = everything, len(records)
                self._balance = Balance(
                    described, class_counts, len(records), options.seed + options.shard[0]
                )
        self._cached = None
        if options.cache:
            self._cached = (
                self._decoded(self._order.stable()) if self._singly else self._order.stable()
            ).cache()
        self.python = (
            PythonMap(self._decoded(self._order.stable()), plan, options) if options.python_map else None
        )

    def epoch(self, number: tf.Tensor, skipped: tf.Tensor) -> tf.data.Dataset:
        """The elements of one epoch, less the first `skipped`."""
        share, size = self._share, self._options.batch_size or 1
        whole = tf.minimum(skipped, share.steps - 2) if share.halved else skipped
        records = self._records(number, whole * size)
        elements = self._one_by_one(records, number) if self._singly else self._batch_by_batch(records)
        if share.halved:
            elements = with_last_halved(elements, share.steps - 1 - whole, size).skip(skipped - whole)
        return elements

    def _records(self, epoch: tf.Tensor, skip: tf.Tensor) -> tf.data.Dataset:
        options = self._options
        if not options.shuffle:
            return self._order.stable(skip) if self._cached is None else self._cached.skip(skip)
        if self._balance:
            cached, order = self._cached, self._order
            given = (lambda key: order.mixed(options.seed, key)) if cached is None else (lambda key: cached)
            buffer = order.room if cached is None else 2 * self._count
            return self._balance.epoch(given, buffer, epoch).take(self._share.used).skip(skip)
        if self._cached is None:
            records = self._order.shuffled(options.seed, epoch)
        else:
            records = shuffle(self._cached, max(1, self._count), options.seed, epoch)
        records = records.take(self._share.used) if self._share.used < self._count else records
        return records.skip(skip) if options.start_step else records

    def _id(self, number: tf.Tensor) -> tf.Tensor:
        return self._balance.number(number) if self._balance else number

    def _decoded(self, records: tf.data.Dataset) -> tf.data.Dataset:
        return mapped(records, lambda number, payload: (number, self._context.decoded(payload)))

    def _one_by_one(self, records: tf.data.Dataset, epoch: tf.Tensor) -> tf.data.Dataset:
        def finished(number: tf.Tensor, given: Any) -> Any:
            record = given if isinstance(given, dict) else self._context.parsed(given)
            return self._batcher.chosen(self._id(number), self._context.finished(number, record, epoch))

        if self.python:
            records = self.python.applied(self._decoded(records) if self._cached is None else records, epoch)
        batches = self._batcher.batched(mapped(records, finished))
        return batches.map(traced(self._batcher.element)) if self._options.supervised else batches

    def _batch_by_batch(self, records: tf.data.Dataset) -> tf.data.Dataset:
        def finished(*given: tf.Tensor) -> Any:
            batcher = self._batcher
            return batcher.element(
                batcher.padded(batcher.chosen(self._id(given[0]), self._parser.batch(given[-1])))
            )

        if self._options.batch_size is None:
            return mapped(records.batch(_PARSED_AT_ONCE), finished).unbatch()
        return mapped(records.batch(self._options.batch_size, self._options.drop_remainder), finished)
