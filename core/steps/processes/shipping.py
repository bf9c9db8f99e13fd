"""Packs a function for another process: lambdas and functions of a script or notebook too."""

import functools
import io
import sys
from collections.abc import Callable
from typing import Any

import cloudpickle

from tfshard.core.base.errors import UsageError

_CACHED = type(functools.cache(len))
# What the script is called in a child that multiprocessing has started anew.
_SPAWNED_SCRIPT = "__mp_main__"


def packed(function: Callable[..., Any]) -> bytes:
    """What `pickle.loads` turns into the function again."""
    _send_script_by_value()
    stream = io.BytesIO()
    try:
        _Pickler(stream).dump(function)
    except Exception as error:
        raise UsageError(
            f"the function cannot be sent to a worker process: {str(error).rstrip('.')}. "
            "Create that object inside a function marked @functools.cache, so that each worker makes its own."
        ) from None
    return stream.getvalue()


def _send_script_by_value() -> None:
    """cloudpickle does that for `__main__`. A script under another name it would have the worker import."""
    script = sys.modules.get(_SPAWNED_SCRIPT)
    if script and script.__name__ == _SPAWNED_SCRIPT:
        cloudpickle.register_pickle_by_value(script)


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        # A cached function pickles as its name, and a worker cannot look up the names of a script.
        if isinstance(value, _CACHED) and (
            value.__module__ in ("__main__", _SPAWNED_SCRIPT) or "<" in value.__qualname__
        ):
            return _cached, (value.__wrapped__, value.cache_parameters())
        return super().reducer_override(value)


def _cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Callable[..., Any]:
    return functools.lru_cache(**parameters)(function)
