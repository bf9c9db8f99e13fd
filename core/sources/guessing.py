"""Finds the cuts of large files on threads, ahead of the one that hands chunks to a machine's processes."""

import itertools
from collections.abc import Iterable, Iterator

from tfshard.core.dataset.chunks import Guesses, Section
from tfshard.core.storage.ahead import MAX_BYTES, ahead

# Little enough that what was read to find the cuts is still cached when it is converted.
SPAN_BYTES = 64_000_000
_SPARE_SPANS = 2


def guessed_ahead(sections: Iterable[Section], threads: int) -> Iterator[tuple[Section, dict[str, Guesses]]]:
    """Each section with its guesses by key. These are good until the next section is asked for."""
    spans = (
        (section, start)
        for section in sections
        for start in (range(0, section.refs[0].size, SPAN_BYTES) if _is_enterable(section) else [0])
    )
    found = ahead(_guess, spans, lambda _: MAX_BYTES // (threads + _SPARE_SPANS), threads)
    for _, own in itertools.groupby(found, lambda each: each[0].number):
        section, first = next(own)
        later = (guesses for _, guesses in own)  # noqa: B031
        yield section, {section.refs[0].key: _Arriving(first, later)} if first else {}


def _is_enterable(section: Section) -> bool:
    return bool(section.uncut and section.uncut.guess)


def _guess(span: tuple[Section, int]) -> tuple[Section, Guesses]:
    section, start = span
    guess = section.uncut and section.uncut.guess
    return section, guess(start, start + SPAN_BYTES) if guess else {}


class _Arriving(Guesses):
    """Takes in the next span's guesses when an offset beyond the last span is looked for."""

    def __init__(self, first: Guesses, later: Iterator[Guesses]) -> None:
        super().__init__(first)
        self._later, self._reached = later, SPAN_BYTES

    def __contains__(self, offset: object) -> bool:
        assert isinstance(offset, int)
        while offset >= self._reached:
            self.update(next(self._later, {}))
            self._reached += SPAN_BYTES
        return super().__contains__(offset)
