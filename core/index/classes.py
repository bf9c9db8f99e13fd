"""Class names and their ids."""

import functools
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass
from typing import Any

_INTEGER = re.compile(r"-?[0-9]{1,18}")


def is_integer(name: str) -> bool:
    return _INTEGER.fullmatch(name) is not None


def parse_names(value: Any) -> tuple[str, ...]:
    if isinstance(value, Mapping | Set):
        raise ValueError("expected a list of names, in the order of their ids")
    names = tuple(map(str.strip, value.split(",")) if isinstance(value, str) else map(str, value))
    for name, count in Counter(names).items():
        if count > 1 or not name:
            raise ValueError(f'it has "{name}" twice' if name else "one of the names is empty")
    return names


@dataclass(frozen=True)
class Classes:
    """`names[i]` is stored as the label `ids[i]`. Ids ascend, and may have gaps."""

    names: tuple[str, ...] = ()
    ids: tuple[int, ...] = ()

    def __len__(self) -> int:
        return len(self.names)

    @functools.cached_property
    def id_of(self) -> dict[str, int]:
        return dict(zip(self.names, self.ids, strict=True))

    @functools.cached_property
    def name_of(self) -> dict[int, str]:
        return dict(zip(self.ids, self.names, strict=True))

    def with_ids(self, name_of: dict[int, str]) -> "Classes":
        """These classes, and those of `name_of` whose ids are new."""
        pairs = sorted((name_of | self.name_of).items())
        return Classes(tuple(name for _, name in pairs), tuple(number for number, _ in pairs))

    @classmethod
    def from_ids(cls, id_of: dict[str, int]) -> "Classes":
        names = sorted(id_of, key=id_of.__getitem__)
        return cls(tuple(names), tuple(id_of[name] for name in names))

    @classmethod
    def found(cls, labels: Iterable[str], known: "Classes | None" = None, first_id: int = 0) -> "Classes":
        """Numbers labels in name order, after the `known` ones, which keep their ids.

        When every label is an integer of at least `first_id`, each is its own id.
        """
        id_of = dict(known.id_of) if known else {}
        new = sorted(set(labels) - set(id_of))
        if all(map(is_integer, (*id_of, *new))):
            by_value = id_of | {name: int(name) for name in new}
            ids = set(by_value.values())
            if len(ids) == len(by_value) and (first_id == 0 or min(ids, default=first_id) >= first_id):
                return cls.from_ids(by_value)
        start = max(id_of.values(), default=first_id - 1) + 1
        return cls.from_ids(id_of | {name: start + offset for offset, name in enumerate(new)})


def doubts_about(classes: Classes) -> list[str]:
    """Warnings of classes that look like slips in the labels. The labels themselves are never changed."""
    warnings = []
    spellings: dict[str, list[str]] = {}
    for name in classes.names:
        plain = unicodedata.normalize("NFKC", name).casefold()
        # Other signs can be what tells two classes apart, as in B+ and B-.
        spellings.setdefault(" ".join(plain.replace("\0", "").rstrip(".").split()), []).append(name)
    if alike := [names for names in spellings.values() if len(names) > 1]:
        more = f" So are {len(alike) - 1:,} more." * (len(alike) > 1)
        warnings.append(
            f"{' and '.join(map(ascii, alike[0]))} are separate classes, though spelled alike.{more} "
            "If they mean the same, merge them with --rename-classes."
        )
    words = [name for name in classes.names if not _INTEGER.fullmatch(name)]
    if 0 < len(words) * 3 <= len(classes):
        warnings.append(
            f"most labels are whole numbers, but {words[0]!r} is not, so a label's id may differ from its value. "
            "If that label is a slip, mend it in the source."
        )
    return warnings
