"""The installed package, which is called tfshard or tfshard-slim."""

import functools
import importlib.metadata

SLIM = "tfshard-slim"


@functools.cache
def distribution() -> importlib.metadata.Distribution:
    try:
        return importlib.metadata.distribution("tfshard")
    except importlib.metadata.PackageNotFoundError:
        return importlib.metadata.distribution(SLIM)
