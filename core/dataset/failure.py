"""How the error of a cluster's worker reaches whoever started the job. A runner would bury it in tracebacks."""

import contextlib
import json

from tfshard.core import storage
from tfshard.core.base.errors import DataError, SchemaWidened, TfshardError, UsageError
from tfshard.core.dataset.context import JobContext
from tfshard.core.dataset.scratch import Superseded


def record(context: JobContext, error: TfshardError) -> None:
    if isinstance(error, Superseded):
        # The folder is no longer this run's to write to.
        return
    noted = {"message": str(error), "usage": isinstance(error, UsageError)}
    noted |= {"hint": error.hint} if isinstance(error, SchemaWidened) else {}
    with contextlib.suppress(OSError, TfshardError):
        storage.write(_path(context), json.dumps(noted).encode())


def recorded(context: JobContext) -> TfshardError | None:
    try:
        noted = json.loads(storage.read(_path(context)))
    except (OSError, ValueError, storage.StoreError):
        return None
    if "hint" in noted:
        return SchemaWidened(noted["message"], noted["hint"])
    return (UsageError if noted["usage"] else DataError)(noted["message"])


def forget(context: JobContext) -> None:
    storage.remove(_path(context))


def _path(context: JobContext) -> str:
    return context.scratch.aside(f"failure-{context.scratch.owner}")
