"""`load(python_map=...)`: the one stage with Python in it, which only hands records to worker processes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from tfshard.core.base.errors import DataError
from tfshard.core.base.run_options import usable_cores
from tfshard.core.steps.processes.channel import Failure
from tfshard.loading.graphs import Record, mapped, seed_of, takes_seed
from tfshard.loading.options import LoadOptions
from tfshard.loading.plan import Plan
from tfshard.loading.python_call import Arrays, PythonCall
from tfshard.loading.workers import Workers, while_python_runs

# A graph must know what the function returns, so it is first tried on this many records.
_TRIALS = 8


class PythonMap:
    def __init__(self, records: tf.data.Dataset, plan: Plan, options: LoadOptions) -> None:
        """`records` are decoded, and yield `(number, record)`."""
        assert options.python_map
        workers = options.workers or usable_cores()
        # A record is on its way while the one before it is being worked on.
        self.calls = 2 * workers
        self._seed = options.seed
        self._given: dict[str, tf.TensorSpec] = records.element_spec[1]
        texts = frozenset(key for key, field in plan.fields.items() if field.feature.content == "text")
        self._workers = Workers(
            PythonCall(options.python_map, takes_seed(options.python_map), texts), workers
        )
        fixed = (
            {field.key for field in plan.pictures} if options.supervised and not options.image_size else set()
        )
        self._specs = self._tried(
            records, free={f.key for f in plan.pictures if options.image_size}, fixed=fixed
        )

    def applied(self, records: tf.data.Dataset, epoch: tf.Tensor) -> tf.data.Dataset:
        def apply(number: tf.Tensor, record: Record) -> tuple[tf.Tensor, Record]:
            inputs = [seed_of("python", self._seed, epoch, number), *(record[key] for key in self._given)]
            with while_python_runs():
                dtypes = [spec.dtype for spec in self._specs.values()]
                values = tf.nest.flatten(tf.numpy_function(self._call, inputs, dtypes))
            for value, spec in zip(values, self._specs.values(), strict=True):
                value.set_shape(spec.shape)
            return number, dict(zip(self._specs, values, strict=True))

        return mapped(records, apply, self.calls)

    def _tried(self, records: tf.data.Dataset, free: set[str], fixed: set[str]) -> dict[str, tf.TensorSpec]:
        """The pictures in `free` will be resized. Those in `fixed` must have one size, so they are believed to."""
        with tf.init_scope():
            trials = [
                (record, [self._seed, int(n)]) for n, record in records.take(_TRIALS).as_numpy_iterator()
            ]
        if not trials:
            return self._given
        outcomes = self._workers.map(trials)
        results = [outcome for outcome in outcomes if not isinstance(outcome, Failure)]
        if not results:
            raise _failed(trials[0][1][1], outcomes[0])
        specs = {}
        for key in results[0]:
            given = self._given.get(key)
            sources = self._given.values() if given is None else [given]
            steady = key in fixed or (
                key not in free and all(each.shape.is_fully_defined() for each in sources)
            )
            specs[key] = _spec([result[key] for result in results if key in result], given, steady)
        return specs

    def _call(self, seed: NDArray[np.int64], *values: Any) -> list[Any]:
        (result,) = self._workers.map([(dict(zip(self._given, values, strict=True)), seed.tolist())])
        if not isinstance(result, Failure):
            result = {key: _shaped(array, self._specs.get(key)) for key, array in result.items()}
        if problem := result if isinstance(result, Failure) else _mismatch(result, self._specs):
            raise _failed(int(seed[1]), problem)
        return [
            result[key].astype(spec.dtype.as_numpy_dtype, copy=False) for key, spec in self._specs.items()
        ]


def _failed(number: int, problem: object) -> DataError:
    return DataError(f"python_map failed on record {number}: {problem}.")


def _spec(arrays: Sequence[NDArray[Any]], given: tf.TensorSpec | None, steady: bool) -> tf.TensorSpec:
    # An empty list says nothing of its type.
    filled = [array for array in arrays if array.size]
    dtype = tf.as_dtype(np.result_type(*(filled or arrays)))
    if given is not None and not filled:
        dtype = given.dtype
    elif dtype == tf.float64 and (given is None or given.dtype != tf.float64):
        dtype = tf.float32
    rank = (filled or arrays)[0].ndim
    sizes = [{array.shape[axis] for array in arrays if array.ndim == rank} for axis in range(rank)]
    dims = [
        min(each) if len(each) == 1 and (steady or 0 < axis == rank - 1) else None
        for axis, each in enumerate(sizes)
    ]
    return tf.TensorSpec(dims, dtype)


def _shaped(array: NDArray[Any], spec: tf.TensorSpec | None) -> NDArray[Any]:
    """An empty list stands for no rows of any shape, as for the boxes of an image that has none left."""
    if spec is None or array.shape != (0,):
        return array
    return array.reshape(0, *(size or 0 for size in spec.shape[1:]))


def _mismatch(result: Arrays, specs: Mapping[str, tf.TensorSpec]) -> str | None:
    if result.keys() != specs.keys():
        return f"it returned the keys {', '.join(result)}, and for the first records {', '.join(specs)}"
    for key, spec in specs.items():
        array, dtype = result[key], np.dtype(spec.dtype.as_numpy_dtype)
        casts = not array.size or np.can_cast(
            array.dtype, dtype, "same_kind" if dtype.kind == "f" else "safe"
        )
        if not (casts and spec.shape.is_compatible_with(array.shape)):
            return (
                f"it returned {array.dtype} of shape {array.shape} for {key!r}, and for the first records "
                f"{dtype} of shape {spec.shape}. Keep to one type and shape, or give image_size"
            )
    return None
