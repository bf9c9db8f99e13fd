"""A file as a listing saw it."""

import functools
import operator
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any


@dataclass(frozen=True, slots=True)
class File:
    """Attributes:
    path: Absolute, or a URL.
    name: Relative to the folder that was listed, with forward slashes.
    stamp: Changes when the file is written: its modification time, or an object's version.
    """

    path: str
    name: str
    size: int
    stamp: str

    @property
    def fingerprint(self) -> str:
        return f"{self.size}:{self.stamp}"

    def __reduce__(self) -> tuple[Any, ...]:
        # A dataclass with slots would look its fields up again for every instance.
        kind: type = type(self)
        return kind, _values_of(kind)(self)


@functools.cache
def _values_of(kind: type) -> Callable[[File], tuple[Any, ...]]:
    return operator.attrgetter(*(field.name for field in fields(kind)))
