"""Shortens the start of a command, in a process that is tfshard's alone. As a library, tfshard does none of this.

Beam imports every cloud client that is installed, and Arrow imports pandas to see whether a list is a Series.
Both take a failed import to mean "not installed", so hiding those packages saves over a second.

A command must give what a program would, so pandas comes back for good when anything arrives that could tell: a
user's code, a cluster's runner, or nanoseconds, the one kind of value that Arrow hands to pandas.
"""

import contextlib
import gc
import logging
import sys
import threading
from collections.abc import Iterator

from tfshard.core.base import memory

_UNUSED_BY_A_LOCAL_JOB = frozenset(
    ["apitools", "azure", "boto3", "botocore", "bson", "dask", "google.api_core", "google.auth", "google.cloud",
     "hdfs", "IPython", "oauth2client", "pymongo", "tensorflow", "torch"]
)  # fmt: skip
_USUAL_THRESHOLDS = gc.get_threshold()
# Imports and listings make many objects and no garbage.
_STARTING_THRESHOLD = 200_000


class _Hider:
    def __init__(self) -> None:
        self.names: frozenset[str] = frozenset()

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name in self.names:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)


_hider = _Hider()
_unhiding = threading.Lock()


def own_process() -> None:
    _hider.names = frozenset(["pandas"])
    sys.meta_path.insert(0, _hider)
    gc.set_threshold(_STARTING_THRESHOLD)
    memory.keep_for_next_batch()


def hide_nothing() -> None:
    with _unhiding:
        if _hider.names:
            _hider.names = frozenset()
            if arrow := sys.modules.get("pyarrow"):
                # Arrow remembers that pandas was missing until it is asked for something that needs it.
                with contextlib.suppress(ImportError):
                    arrow.nulls(0).to_pandas()


@contextlib.contextmanager
def importing_beam(*, local: bool) -> Iterator[None]:
    if not local:
        hide_nothing()
    before = _hider.names
    _hider.names = before | _UNUSED_BY_A_LOCAL_JOB if local else before
    # Beam warns of each client that it cannot import, and gives a root logger that has no handler one for good.
    silence = logging.NullHandler()
    logging.getLogger().addHandler(silence)
    try:
        yield
    finally:
        logging.getLogger().removeHandler(silence)
        _hider.names = before
        if _hider in sys.meta_path:
            gc.freeze()
            gc.set_threshold(*_USUAL_THRESHOLDS)
