"""From what the user typed to the files that it means."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tfshard.core import storage
from tfshard.core.base.errors import UsageError
from tfshard.core.index.splits import SPLIT_NAME
from tfshard.core.storage import File
from tfshard.core.storage.compression import is_hidden as is_hidden


class NoSource(UsageError):
    """A source is not there, or is empty."""


@dataclass(frozen=True)
class Location:
    """One source as it was given: a path or glob, or a Python value, and the split that it names."""

    target: Any
    split: str | None = None

    @classmethod
    def parse(cls, text: str) -> "Location":
        """Reads `train=a.csv` as a named split, unless a file has that very name."""
        name, equals, target = text.partition("=")
        if equals and SPLIT_NAME.fullmatch(name) and not os.path.lexists(text.split("/")[0]):
            return cls(target, name)
        return cls(text)


@dataclass(frozen=True)
class Listing:
    """What a location holds.

    Attributes:
        root: The folder that the files' names are relative to.
        files: In name order. Empty for a Python value.
        is_file: The location named one file, and was neither a folder nor a glob.
        hidden: How many hidden and system files were left out.
        value: The Python value, or None.
        shadowed: The members of an archive whose name a later one has too.
    """

    split: str | None
    root: str = ""
    files: Sequence[File] = ()
    is_file: bool = False
    hidden: int = 0
    value: Any = None
    shadowed: Sequence[File] = ()


def list_location(location: Location, skip: Sequence[str] = ()) -> Listing:
    """Lists a file, folder or glob, without going into the folders in `skip`."""
    if not isinstance(location.target, str):
        return Listing(location.split, value=_as_arrow(location.target))
    path = location.target
    if file := storage.stat(path):
        return Listing(location.split, storage.parent(file.path), [file], is_file=True)
    if storage.is_folder(path):
        root, found = storage.absolute(path), storage.walk(path, skip)
    elif storage.is_glob(path):
        root, found = storage.glob(path, skip)
    else:
        raise NoSource(f"{path} does not exist. Check the path of the source.")
    files = [file for file in found if not is_hidden(file.name)]
    if not files:
        raise NoSource(f"there are no files in {path}. Check the path of the source.")
    return Listing(location.split, root, files, hidden=len(found) - len(files))


def _as_arrow(value: Any) -> Any:
    """A frame of polars or the like as an Arrow table. It may be a stream, which can be read only once."""
    if not hasattr(value, "__arrow_c_stream__") or hasattr(value, "iloc"):
        return value
    import pyarrow as pa

    from tfshard.core.records.arrow_types import usable

    try:
        return usable(value if isinstance(value, pa.Table) else pa.table(value))
    except (pa.ArrowException, TypeError) as error:
        raise UsageError(
            f"the {type(value).__name__} cannot be read as a table: {error}. Give it columns."
        ) from None
