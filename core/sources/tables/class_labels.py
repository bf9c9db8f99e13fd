"""The names that Hugging Face's ClassLabel columns have for their numbers."""

import fnmatch
from collections.abc import Mapping, Sequence

import pyarrow as pa

from tfshard.core.base.errors import DataError
from tfshard.core.records.arrow_types import class_names
from tfshard.core.sources.tables.names import listed
from tfshard.core.sources.tables.options import TableOptions


class ClassLabels:
    """`schemas` are those of a source's tables, by what a message calls each."""

    def __init__(self, schemas: Mapping[str, pa.Schema]) -> None:
        self._names = {
            name: {column: names for column, names in class_names(schema).items() if column in schema.names}
            for name, schema in schemas.items()
        }

    def names_of(self, column: str) -> list[str]:
        lists = {tuple(own[column]): name for name, own in self._names.items() if column in own}
        if len(lists) > 1:
            first, second, *_ = lists.values()
            raise DataError(f"{first} and {second} number their classes differently. Convert them apart.")
        return list(next(iter(lists), ()))

    def labelled(self, label: str | None, options: TableOptions) -> tuple[str | None, list[str]]:
        """The label, which such data has without being told, and a warning of names that are lost."""
        named = list({column: None for own in self._names.values() for column in own})
        if options.columns:
            named = [name for name in named if name == label or _matches(name, options.columns)]
        named = [name for name in named if not _matches(name, options.drop)]
        label = label or next((name for name in ("label", "labels", *named) if name in named), None)
        renamed = dict(options.rename)
        lost = [name for name in named if label not in (name, renamed.get(name))]
        warning = (
            f"only the label's class names are kept, and not those of {listed(lost)}. Choose it with --label."
        )
        return label, [warning] * bool(lost)


def _matches(name: str, patterns: Sequence[str]) -> bool:
    return any(name == each or fnmatch.fnmatchcase(name, each) for each in patterns)
