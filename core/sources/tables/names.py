"""The names of columns: those that a file gives, and those that an option means."""

import fnmatch
import re
from collections.abc import Iterable, Sequence

from tfshard.core.base.errors import UsageError, nearest

_COUNTED = re.compile(r"(.*?)(\d+)\.\.\1(\d+)")
_LONGEST_RANGE = 1_000_000
_LISTED = 8


def distinct(given: Sequence[str]) -> tuple[tuple[str, ...], list[str]]:
    """Names for a header's cells, and a warning if any had to be made up."""
    names: dict[str, None] = {}
    written = set(given)
    made = []
    for position, name in enumerate(given, 1):
        if not name or name in names:
            stem, count = name, 2
            name = f"{stem}_2" if stem else f"column{position}"
            while name in names or name in written:
                count += 1
                name = f"{stem or f'column{position}'}_{count}"
            made.append(name)
        names[name] = None
    warning = (
        f"columns with no name, or the name of another, are called {listed(made)}. Change that with --rename."
    )
    return tuple(names), [warning] * bool(made)


def counted_up(item: str) -> list[str]:
    """`I1..I3` as I1, I2, I3, and anything else as itself."""
    match = _COUNTED.fullmatch(item)
    if not match or not 0 <= int(match[3]) - int(match[2]) < _LONGEST_RANGE:
        return [item]
    return [f"{match[1]}{number:0{len(match[2])}}" for number in range(int(match[2]), int(match[3]) + 1)]


def chosen(items: Iterable[str], names: Sequence[str], flag: str) -> list[str]:
    """The columns that some names, ranges and patterns stand for."""
    known = set(names)
    return list(dict.fromkeys(name for item in items for name in _meant(item, names, known, flag)))


def _meant(item: str, names: Sequence[str], known: set[str], flag: str) -> Sequence[str]:
    for each in (counted_up(item), [item], counted_up(item.strip())):
        if known.issuperset(each):
            return each
    first, dots, last = item.strip().partition("..")
    if dots and first in known and last in known and names.index(first) <= names.index(last):
        return names[names.index(first) : names.index(last) + 1]
    if matching := [name for name in names if fnmatch.fnmatchcase(name, item.strip())]:
        return matching
    raise no_column(last if dots and first in known and last not in known else item, names, flag)


def no_column(name: str, names: Sequence[str], flag: str) -> UsageError:
    other_case = [each for each in names if each.casefold() == name.casefold()]
    hint = f" Did you mean {other_case[0]}?" if other_case else nearest(name, names)
    return UsageError(
        f'{flag} names "{name}", which is no column.{hint} The columns are {listed(names, 40)}.'
    )


def listed(names: Sequence[str], most: int = _LISTED) -> str:
    shown = (name if name.isprintable() else repr(name) for name in names[:most])
    return ", ".join(shown) + (f" and {len(names) - most:,} more" if len(names) > most else "")
