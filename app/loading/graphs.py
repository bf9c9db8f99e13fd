"""What the stages of the loader have in common: their records, their seeds, and how they are traced."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import tensorflow as tf

from tfshard.core.base.hashing import hash_text

Record = dict[str, Any]
"""Tensors by key, of one record or of a batch."""

_Function = TypeVar("_Function", bound=Callable[..., Any])


def traced(function: _Function) -> _Function:
    """Keeps AutoGraph off our own code, which it would take seconds to convert and whose errors it would wrap."""
    return tf.autograph.experimental.do_not_convert(lambda *values: function(*values))


def mapped(
    dataset: tf.data.Dataset, function: Callable[..., Any], calls: int = tf.data.AUTOTUNE
) -> tf.data.Dataset:
    return dataset.map(traced(function), num_parallel_calls=calls, deterministic=True)


def seed_of(purpose: str, seed: int, epoch: Any, position: Any = 0) -> tf.Tensor:
    """A stateless seed. No global seed enters it, nor anything that ran before."""
    base = tf.constant(hash_text(f"{purpose}:{seed}") >> 1, tf.int64)
    return tf.stack([tf.bitwise.bitwise_xor(base, epoch), tf.cast(position, tf.int64)])


def takes_seed(function: Callable[..., Any]) -> bool:
    """Whether a user's function wants a second argument."""
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        return False
    positional = [
        each for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)
    ]
    return len(positional) > 1 and (
        positional[1].default is positional[1].empty or positional[1].name in ("seed", "rng")
    )
