"""The serialized records of one host, in the order of one epoch."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.data.ops import interleave_op

from tfshard.core.reading.access import Records
from tfshard.loading.copies import readable_paths
from tfshard.loading.graphs import seed_of, traced

# Fixed, not tuned, because the order must be the same on every machine.
_OPEN_FILES = 16
# Records pass from a file's thread in runs: handing them over one by one costs more than reading them.
_RUN_BYTES = 256 * 1024
_RUN_RECORDS = 512
# What TensorFlow spends on holding one record, beyond its bytes.
_HELD_BYTES = 200
# How many batches an epoch has ready.
_EPOCH_ELEMENTS = 2
_BUFFER_BYTES = {True: 256 * 1024, False: 8 << 20}


class Order:
    """Yields `(number, payload)`, or payloads alone unless `numbered`."""

    def __init__(self, records: Records, share: range, shuffle_bytes: int, numbered: bool) -> None:
        starts = np.array(records.starts, np.int64)
        begins, ends = np.maximum(starts[:-1], share.start), np.minimum(starts[1:], share.stop)
        used = np.flatnonzero(begins < ends)
        files = [records.files[at] for at in used]
        paths = readable_paths(files)
        self._files = {
            "path": tf.constant([path.encode(errors="surrogateescape") for path in paths], tf.string),
            "compression": tf.constant([file.tf_compression() for file in files], tf.string),
            "first": tf.constant(starts[used]),
            "begin": tf.constant(begins[used]),
            "end": tf.constant(ends[used]),
        }
        if any(file.partitions for file in files):
            self._files["more"] = tf.constant([file.partition_payload for file in files])
        self._share = share
        self._numbered = numbered
        self._open = max(1, min(len(files), _OPEN_FILES))
        self._buffer_bytes = _BUFFER_BYTES[not any("://" in path for path in paths)]
        each = sum(count.raw_bytes for count in records.counts) // max(1, len(records)) + _HELD_BYTES
        self.buffer = max(1, min(len(share), shuffle_bytes // each))
        # For a stream that chance may make a little longer than the share.
        self.room = max(1, min(2 * len(share), shuffle_bytes // each))
        self._run = max(1, min(_RUN_BYTES // each, _RUN_RECORDS))

    def stable(self, skip: Any = 0) -> tf.data.Dataset:
        """As stored. Files that lie wholly in the first `skip` records are not opened."""
        files = self._files | {
            "begin": tf.maximum(self._files["begin"], self._share.start + tf.cast(skip, tf.int64))
        }
        ahead = files["begin"] < files["end"]
        files = {name: tf.boolean_mask(values, ahead) for name, values in files.items()}
        return self._interleaved(files, 1, self._run)

    def shuffled(self, seed: int, epoch: tf.Tensor) -> tf.data.Dataset:
        return shuffle(self.mixed(seed, epoch), self.buffer, seed, epoch)

    def mixed(self, seed: int, epoch: tf.Tensor) -> tf.data.Dataset:
        """Several files at a time, in a random order."""
        draws = tf.random.stateless_uniform(
            self._files["path"].shape, seed_of("files", seed, epoch), dtype=tf.float64
        )
        places = tf.argsort(draws, stable=True)
        files = {name: tf.gather(values, places) for name, values in self._files.items()}
        # A small buffer could not take long runs apart again.
        run = max(1, min(self._run, self.buffer // (4 * self._open)))
        return self._interleaved(files, self._open, run)

    def _interleaved(self, files: dict[str, tf.Tensor], at_once: int, run: int) -> tf.data.Dataset:
        runs = tf.data.Dataset.from_tensor_slices(files).interleave(
            traced(lambda file: self._runs(file, run)),
            cycle_length=at_once,
            num_parallel_calls=tf.data.AUTOTUNE,
            deterministic=True,
        )
        return runs.unbatch()

    def _runs(self, file: dict[str, tf.Tensor], run: int) -> tf.data.Dataset:
        def checked(start: tf.Tensor, payloads: tf.Tensor) -> Any:
            stop = tf.minimum(start + run, file["end"])
            whole = tf.equal(tf.size(payloads, tf.int64), stop - start)
            with tf.control_dependencies([tf.Assert(whole, [file["path"], "ends too early. Restore it."])]):
                payloads = payloads + file["more"] if "more" in file else tf.identity(payloads)
            return (tf.range(start, stop), payloads) if self._numbered else payloads

        records = tf.data.TFRecordDataset(file["path"], file["compression"], self._buffer_bytes)
        runs = records.skip(file["begin"] - file["first"]).take(file["end"] - file["begin"]).batch(run)
        # A file that was cut between two records ends without an error, and then meets this empty run.
        runs = runs.concatenate(tf.data.Dataset.from_tensors(tf.constant([], tf.string)))
        return tf.data.Dataset.zip(tf.data.Dataset.range(file["begin"], file["end"], run), runs).map(
            traced(checked)
        )


def shuffle(dataset: tf.data.Dataset, buffer: int, seed: int, epoch: tf.Tensor) -> tf.data.Dataset:
    """`Dataset.shuffle` would mix in the global seed, and how often it had been iterated."""
    first, second = tf.unstack(seed_of("records", seed, epoch, 1))
    variant = tf.raw_ops.ShuffleDataset(
        input_dataset=tf.data.experimental.to_variant(dataset),
        buffer_size=buffer,
        seed=first,
        seed2=second,
        reshuffle_each_iteration=False,
        **dataset._flat_structure,
    )
    return tf.data.experimental.from_variant(variant, dataset.element_spec)


def one_ahead(numbers: tf.data.Dataset, epoch: Callable[[tf.Tensor], tf.data.Dataset]) -> tf.data.Dataset:
    """As `flat_map`, but the next epoch fills its shuffle buffer while this one is being used.

    `Dataset.interleave` would start two epochs ahead, and has no argument to say otherwise.
    """
    return interleave_op._ParallelInterleaveDataset(
        numbers,
        epoch,
        cycle_length=1,
        block_length=1,
        num_parallel_calls=1,
        buffer_output_elements=_EPOCH_ELEMENTS,
        prefetch_input_elements=1,
        deterministic=True,
    )


def passes() -> tf.data.Dataset:
    """One number that stands for an epoch: 0 when it is first iterated, and another each time after.

    `model.fit(epochs=5)` iterates a dataset five times. A variable could count them, but could not be sent
    to other workers as the seed generator of a random dataset is.
    """

    def draw() -> tf.data.Dataset:
        variant = tf.raw_ops.RandomDatasetV2(
            seed=1,
            seed2=1,
            seed_generator=tf.raw_ops.DummySeedGenerator(),
            rerandomize_each_iteration=True,
            output_types=[tf.int64],
            output_shapes=[[]],
        )
        return tf.data.experimental.from_variant(variant, tf.TensorSpec([], tf.int64)).take(1)

    with tf.init_scope():
        first = int(next(iter(draw())))
    return draw().map(traced(lambda value: tf.bitwise.bitwise_xor(value, tf.constant(first, tf.int64))))
