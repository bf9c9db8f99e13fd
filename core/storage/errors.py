"""Failures of storage that stop a job. None is an OSError, which a source would take for one bad input."""

from tfshard.core.base.errors import DataError


class Busy(DataError):
    """Another job is writing there."""


class StoreError(DataError):
    """An object store refused a request, or kept failing."""


class Refused(StoreError):
    """The account has no right to that path."""


def changed(path: str) -> DataError:
    return DataError(f"{path} changed while it was being read. Run again once it is complete.")
