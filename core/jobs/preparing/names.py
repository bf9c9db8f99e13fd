"""The stored columns that an option means. It may call one by its name in the source, or by its new one."""

import contextlib
from collections.abc import Iterable, Mapping, Sequence

from tfshard.core.base.errors import UsageError
from tfshard.core.sources.tables.names import chosen


def stored_names(item: str, columns: Sequence[str], rename: Mapping[str, str], flag: str) -> list[str]:
    """Raises UsageError if a name, range or pattern stands for none of `columns`."""
    old = {new: name for name, new in rename.items()}
    if item not in columns:
        with contextlib.suppress(UsageError):
            return [
                rename.get(name, name)
                for name in chosen([item], [old.get(each, each) for each in columns], flag)
            ]
    return chosen([item], columns, flag)


def stored_name(
    item: str, columns: Iterable[str], rename: Mapping[str, str], flag: str, *, stepped: bool
) -> str:
    """With `stepped`, it may be one that only a step makes."""
    try:
        names = stored_names(item, list(columns), rename, flag)
    except UsageError:
        if stepped:
            return item
        raise
    if len(names) > 1:
        raise UsageError(f"{flag} takes one column, and {item} stands for {len(names):,}.")
    return names[0]
