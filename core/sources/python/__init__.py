"""Sources that can be read only once: a program's streams, and standard input.

Each is copied to the job's scratch folder as it is consumed, and is an ordinary source from then on. Nothing pins
down what a stream held the last time, so its copy is never used by a later run.
"""

import contextlib
import itertools
import re
import shutil
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from tfshard.core import storage
from tfshard.core.base.errors import TfshardError, UsageError
from tfshard.core.index.listing import Location
from tfshard.core.records.spool import Rows, Spool, StandardInput, write_spool
from tfshard.core.records.widening import concatenated
from tfshard.core.sources.python.streams import is_stream, pieces_of
from tfshard.core.sources.tables.formats import format_of
from tfshard.core.sources.tables.options import TableOptions
from tfshard.core.sources.tables.text_file import TextFile

_COPIED_BYTES = 1 << 20
# Without a column of numbers a CSV looks like lines of text, unless it starts with names that have no spaces.
_HEADER = re.compile(rb'"?\w+"?(,"?\w+"?)+\r?\n')


def needs_spool(locations: Sequence[Location]) -> bool:
    return any(_is_unread_input(each.target) or is_stream(each.target) for each in locations)


def spooled(
    locations: Sequence[Location],
    new_path: Callable[[str], str],
    progress: Callable[[Mapping[str, int]], None] = lambda counts: None,
) -> tuple[Location, ...]:
    """Consumes every stream. `new_path` gives the path of a scratch file from its name; a failure leaves none."""
    if sum(_is_unread_input(each.target) for each in locations) > 1:
        raise UsageError(
            "- is among the sources twice, and standard input can be read only once. Name it once."
        )
    paths: list[str] = []

    def path(name: str) -> str:
        paths.append(new_path(f"{name}-{len(paths)}"))
        return paths[-1]

    try:
        return tuple(replace(each, target=_spooled(each.target, path, progress)) for each in locations)
    except BaseException:
        _remove(paths)
        raise


def remove_spools(locations: Sequence[Location]) -> None:
    _remove([t.path for each in locations if isinstance(t := each.target, Spool | StandardInput) and t.path])


def shown(text: str, locations: Sequence[Location]) -> str:
    """Sources name a file by its path, and that of standard input's copy means nothing to the user."""
    for each in locations:
        if isinstance(each.target, StandardInput) and each.target.path:
            text = StandardInput.shown(text, each.target.path)
    return text


@contextlib.contextmanager
def hiding_copies(locations: Sequence[Location]) -> Iterator[None]:
    try:
        yield
    except TfshardError as error:
        error.args = tuple(shown(each, locations) if isinstance(each, str) else each for each in error.args)
        raise


def held(locations: Sequence[Location]) -> tuple[Location, ...]:
    """With every stream read into memory, for a job that has no scratch folder when it looks at its source."""
    return tuple(
        replace(each, target=_joined(list(pieces_of(each.target)))) if is_stream(each.target) else each
        for each in locations
    )


def _is_unread_input(target: Any) -> bool:
    return isinstance(target, StandardInput) and target.path is None


def _spooled(
    target: Any, new_path: Callable[[str], str], progress: Callable[[Mapping[str, int]], None]
) -> Any:
    if _is_unread_input(target):
        return _copy_of_input(new_path)
    if not is_stream(target):
        return target
    pieces = _counted(pieces_of(target), progress)
    head = list(itertools.islice(pieces, 2))
    return head[0] if len(head) == 1 else write_spool(new_path("spool"), _emptying(head, pieces))


def _counted(pieces: Iterator[Rows], progress: Callable[[Mapping[str, int]], None]) -> Iterator[Rows]:
    rows = 0
    for piece in pieces:
        progress({"rows read": (rows := rows + len(piece))})
        yield piece


def _emptying(head: list[Rows], rest: Iterator[Rows]) -> Iterator[Rows]:
    while head:
        yield head.pop(0)
    yield from rest


def _joined(pieces: list[Rows]) -> Rows:
    return (
        list(itertools.chain.from_iterable(pieces)) if isinstance(pieces[0], list) else concatenated(pieces)
    )


def _copy_of_input(new_path: Callable[[str], str]) -> StandardInput:
    if sys.stdin is None or sys.stdin.isatty():
        raise UsageError(
            "- stands for standard input, and nothing is piped into it. Pipe a table in, or name a file."
        )
    if not (head := sys.stdin.buffer.read(_COPIED_BYTES)):
        raise UsageError("standard input is empty. Check the command that writes to it.")
    with storage.writing(path := new_path(StandardInput.FILE), sync=False) as stream:
        stream.write(head)
        shutil.copyfileobj(sys.stdin.buffer, stream, _COPIED_BYTES)
    return StandardInput(path, _suffix_of(path))


def _suffix_of(path: str) -> str:
    """Nothing for what cannot be read, which its reader will explain."""
    with contextlib.suppress(TfshardError):
        if copy := storage.stat(path):
            format = format_of(copy, TableOptions())
            if format == "text" and _HEADER.match(TextFile.open(copy, None)[1]):
                return ".csv"
            return "" if format in (None, "text") else f".{format}"
    return ""


def _remove(paths: Sequence[str]) -> None:
    """The failure that led here is the one to report."""
    with contextlib.suppress(TfshardError, OSError):
        storage.remove_all(paths)
