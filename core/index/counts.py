"""What a scan counts on its way, with a few examples to show."""

from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any

_SHOWN = 3


@dataclass
class Counts:
    """Adds up in any order. A kind is a word, or a (word, value) pair of which there are not too many."""

    numbers: Counter[Any] = field(default_factory=Counter)
    examples: dict[Any, list[Any]] = field(default_factory=dict)

    def __getitem__(self, kind: Hashable) -> int:
        return self.numbers[kind]

    def add(self, kind: Hashable, count: int = 1) -> None:
        if count:
            self.numbers[kind] += count

    def add_each(self, kind: Hashable, examples: Iterable[Any]) -> None:
        """Counts them, and keeps the first few in sorted order."""
        if more := list(examples):
            self.add(kind, len(more))
            self._keep(kind, more)

    def of(self, word: str) -> dict[Any, int]:
        """The count of each value that was paired with `word`."""
        pairs = (kind for kind in self.numbers if type(kind) is tuple and kind[0] == word)
        return {kind[1]: self.numbers[kind] for kind in pairs}

    def only(self, kind: Hashable, name: Hashable) -> "Counts":
        """That one kind, under another name."""
        return Counts(Counter({name: self[kind]}), {name: self.examples.get(kind, [])})

    def first(self, kind: Hashable) -> Any:
        return self.examples[kind][0]

    def some(self, kind: Hashable) -> str:
        return some_of(self.examples[kind], self[kind])

    @staticmethod
    def sum(parts: "list[Counts]") -> "Counts":
        total = Counts()
        for part in parts:
            total.numbers.update(part.numbers)
            for kind, examples in part.examples.items():
                total._keep(kind, examples)
        return total

    def _keep(self, kind: Hashable, examples: list[Any]) -> None:
        self.examples[kind] = sorted([*self.examples.get(kind, ()), *examples])[:_SHOWN]


@dataclass
class Remarks:
    """Lines for the summary."""

    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def some_of(names: list[str], count: int | None = None) -> str:
    """The first few of `count` names."""
    return ", ".join(map(storable_text, names[:_SHOWN])) + ", ..." * ((count or len(names)) > _SHOWN)


def storable_text(text: str) -> str:
    """A file's name may hold bytes that are not UTF-8. They are spelled out."""
    if text.isascii():
        return text
    return text.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")
