"""`load(balance=True)`: each record comes as often as makes all classes equally likely."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from tfshard.core.base.errors import UsageError
from tfshard.core.reading.description import Description
from tfshard.loading.graphs import mapped, seed_of, traced
from tfshard.loading.labels import class_numbers
from tfshard.loading.order import shuffle
from tfshard.loading.parsing import Parser
from tfshard.loading.plan import label_field

_AT_ONCE = 128
# Chance leaves an epoch a little short half of the time, and a host whose part lacks some classes far shorter.
_MOST_ROUNDS = 10_000
_SECOND_DRAW = 0x9E3779B97F4A7C1


class Balance:
    """A record's `draw` is its number plus a multiple of the split's size, so each copy is augmented by itself."""

    def __init__(self, described: Description, counts: Sequence[int], records: int, seed: int) -> None:
        self._field, self._classes = label_field(described), described.classes
        self._parser = Parser({self._field.key: self._field}, False, described.sampled, False)
        even = records / sum(map(bool, counts))
        # The last is for the records that have no class.
        self._copies = tf.constant([*(even / count if count else 0 for count in counts), 0], tf.float64)
        self._records, self._seed = records, seed

    def number(self, draw: tf.Tensor) -> tf.Tensor:
        return draw % self._records

    def epoch(
        self, records: Callable[[tf.Tensor], tf.data.Dataset], buffer: int, epoch: tf.Tensor
    ) -> tf.data.Dataset:
        """More than an epoch needs. `records` gives each number with its payload or record, in an order of its own."""

        def one_round(number: tf.Tensor) -> tf.data.Dataset:
            key = tf.bitwise.bitwise_xor(epoch, number * _SECOND_DRAW)
            given = records(key)
            decoded = isinstance(given.element_spec[1], dict)
            drawn = self._of_decoded(given, key) if decoded else self._of_payloads(given, key)
            total = self._records
            marked = drawn.enumerate(number * total).map(
                traced(lambda at, pair: (pair[0] + total * at, pair[1]))
            )
            return shuffle(marked, buffer, self._seed, key)

        return tf.data.Dataset.range(_MOST_ROUNDS).flat_map(traced(one_round))

    def _times(self, labels: tf.Tensor, first: tf.Tensor, key: tf.Tensor) -> tf.Tensor:
        places = class_numbers(labels, self._classes)
        copies = tf.gather(self._copies, tf.where(places < 0, tf.cast(len(self._classes), tf.int64), places))
        seed = seed_of("balance", self._seed, key, first)
        return tf.cast(
            copies + tf.random.stateless_uniform(tf.shape(copies), seed, dtype=tf.float64), tf.int64
        )

    def _of_payloads(self, records: tf.data.Dataset, key: tf.Tensor) -> tf.data.Dataset:
        def chosen(numbers: tf.Tensor, payloads: tf.Tensor) -> Any:
            times = self._times(self._parser.batch(payloads)[self._field.key], numbers[0], key)
            return numbers, payloads, tf.repeat(tf.range(tf.size(numbers)), times)

        def copies(numbers: tf.Tensor, payloads: tf.Tensor, places: tf.Tensor) -> tf.data.Dataset:
            # A few at a time, since a very rare record may have thousands of copies.
            starts = tf.data.Dataset.range(0, tf.size(places, tf.int64), _AT_ONCE)
            parts = starts.map(traced(lambda start: places[start : start + _AT_ONCE]))
            return parts.map(traced(lambda part: (tf.gather(numbers, part), tf.gather(payloads, part))))

        return mapped(records.batch(_AT_ONCE), chosen).flat_map(traced(copies)).unbatch()

    def _of_decoded(self, records: tf.data.Dataset, key: tf.Tensor) -> tf.data.Dataset:
        if self._field.key not in records.element_spec[1]:
            raise UsageError(f"balance with cache needs the label. Add {self._field.key} to columns.")

        def copies(number: tf.Tensor, record: Any) -> tf.data.Dataset:
            times = self._times(record[self._field.key], number, key)
            return tf.data.Dataset.from_tensors((number, record)).repeat(times)

        return records.flat_map(traced(copies))
