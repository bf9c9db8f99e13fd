"""Folders named `name=value`, in which Spark keeps a column in place of storing it in the records."""

import contextlib
import re
from dataclasses import replace
from typing import Any

from tfshard.core.base.errors import DataError
from tfshard.core.index.classes import is_integer
from tfshard.core.index.listing import folder_values
from tfshard.core.reading.collection import Collection, RecordFile
from tfshard.core.reading.parsing import parse_typed
from tfshard.core.reading.stream import stream

_DECIMAL = re.compile(r"-?\d{1,7}(\.\d{1,9})?")


def with_partitions(collection: Collection) -> Collection:
    """Each file knows the values of its folders, unless its records hold those features themselves."""
    found = {file.path: dict(folder_values(file.name)) for file in collection.files if not file.index_path}
    names = {name for values in found.values() for name in values}
    if names:
        names -= _features_in([file for file in collection.files if found.get(file.path)], names)
    if not names:
        return collection
    parse = {name: _parser({values.get(name) for values in found.values()}) for name in sorted(names)}

    def completed(file: RecordFile) -> RecordFile:
        own = found.get(file.path, {})
        pairs = ((name, parse[name](own[name])) for name in parse if own.get(name) is not None)
        return replace(file, partitions=tuple(pairs))

    manifest = collection.manifest
    return replace(
        collection,
        splits={split: tuple(map(completed, files)) for split, files in collection.splits.items()},
        # An index from before these features were known does not describe them.
        manifest=manifest if manifest and names <= manifest.features.keys() else None,
    )


def _features_in(files: list[RecordFile], names: set[str]) -> set[str]:
    """Those of the first record. One that is no Example can take none, so it is said to have all `names`."""
    for file in files:
        with contextlib.suppress(DataError):
            for run in stream(file, run_bytes=1 << 16):
                try:
                    return set(parse_typed(run.payload(0)))
                except DataError:
                    return names
    return names


def _parser(texts: set[str | None]) -> Any:
    """Numbers only where each comes back as it was written, so that a code such as 007 stays text."""
    given = [text for text in texts if text is not None]
    if all(is_integer(text) and str(int(text)) == text for text in given):
        return int
    return (
        float
        if all(_DECIMAL.fullmatch(t) and t in (f"{float(t):g}", f"{float(t):g}.0") for t in given)
        else str
    )
