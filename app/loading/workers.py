"""The life of the processes behind `python_map`.

TensorFlow keeps a graph's Python functions for ever, and does not tell when an iterator is dropped. So workers
end when they have been idle for a while, and start again when they are needed.
"""

import atexit
import contextlib
import functools
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import tensorflow as tf

from tfshard.core.base.errors import DataError
from tfshard.core.steps.processes.pool import Pool
from tfshard.core.steps.processes.shipping import packed

IDLE_SECONDS = 60.0

# Long enough for a thread that has just passed the gate to enter Python, be turned away and leave.
_LEAVING_SECONDS = 0.25
_exiting = threading.Event()
_pools: set[Pool] = set()


class Workers:
    def __init__(self, function: Callable[[Any], Any], count: int) -> None:
        self._function = packed(function)
        self._count = count
        self._lock = threading.Lock()
        self._pool: Pool | None = None
        self._started = self._ended = 0

    def map(self, items: Sequence[Any]) -> list[Any]:
        with self._lock:
            if _exiting.is_set():
                raise DataError("Python is exiting.")
            if self._pool is None:
                self._pool = Pool(self._function, self._count)
                _pools.add(self._pool)
                threading.Thread(target=self._end_when_idle, args=(self._pool,), daemon=True).start()
            pool = self._pool
            self._started += 1
        try:
            return pool.map(items)
        finally:
            with self._lock:
                self._ended += 1

    def _end_when_idle(self, pool: Pool) -> None:
        while True:
            before = self._ended
            time.sleep(IDLE_SECONDS)
            with self._lock:
                if self._started == before:
                    self._pool = None
                    break
        _pools.discard(pool)
        pool.close()


@contextlib.contextmanager
def while_python_runs() -> Iterator[None]:
    """Operations that are made in here fail once the interpreter has begun to exit.

    A prefetching thread that entered Python then would never come back, and the exit would wait for it.
    """
    running = tf.raw_ops.ReadVariableOp(resource=_gate(), dtype=tf.bool)
    with tf.control_dependencies([tf.Assert(running, ["Python is exiting."])]):
        yield


@functools.cache
def _gate() -> tf.Tensor:
    # Not a tf.Variable, which a distribution strategy would mirror.
    with tf.init_scope(), tf.device("CPU:0"):
        gate = tf.raw_ops.VarHandleOp(dtype=tf.bool, shape=[], shared_name="tfshard_python_runs")
        tf.raw_ops.AssignVariableOp(resource=gate, value=True)
    atexit.register(_shut, gate)
    return gate


def _shut(gate: tf.Tensor) -> None:
    tf.raw_ops.AssignVariableOp(resource=gate, value=False)
    _exiting.set()
    for pool in list(_pools):
        pool.close()
    time.sleep(_LEAVING_SECONDS)
