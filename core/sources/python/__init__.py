"""Sources that can be read only once: a program's streams, and standard input.

Each is copied to the job's scratch folder as it is consumed, and is an ordinary source from then on. Nothing pins
down what a stream held the last time, so its copy is never used by a later run.
"""

import contextlib
import itertools
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from tfshard.core import storage
from tfshard.core.base.errors import TfshardError, UsageError
from tfshard.core.index.listing import Location
from tfshard.core.records.spool import Rows, Spool, StandardInput, write_spool
from tfshard.core.records.widening import concatenated
from tfshard.core.sources.python.streams import is_stream, pieces_of

_COPIED_BYTES = 1 << 20


def needs_spool(locations: Sequence[Location]) -> bool:
    return any(_is_unread_input(each.target) or is_stream(each.target) for each in locations)


def spooled(locations: Sequence[Location], new_path: Callable[[str], str]) -> tuple[Location, ...]:
    """Consumes every stream. `new_path` gives the path of a scratch file from its name; a failure leaves none."""
    if sum(_is_unread_input(each.target) for each in locations) > 1:
        raise UsageError(
            "- is among the sources twice, and standard input can be read only once. Name it once."
        )
    paths: list[str] = []

    def path() -> str:
        paths.append(new_path(f"spool-{len(paths)}"))
        return paths[-1]

    try:
        return tuple(replace(each, target=_spooled(each.target, path)) for each in locations)
    except BaseException:
        _remove(paths)
        raise


def remove_spools(locations: Sequence[Location]) -> None:
    _remove([t.path for each in locations if isinstance(t := each.target, Spool | StandardInput) and t.path])


def held(locations: Sequence[Location]) -> tuple[Location, ...]:
    """With every stream read into memory, for a job that has no scratch folder when it looks at its source."""
    return tuple(
        replace(each, target=_joined(list(pieces_of(each.target)))) if is_stream(each.target) else each
        for each in locations
    )


def _is_unread_input(target: Any) -> bool:
    return isinstance(target, StandardInput) and target.path is None


def _spooled(target: Any, new_path: Callable[[], str]) -> Any:
    if _is_unread_input(target):
        return _copy_of_input(new_path)
    if not is_stream(target):
        return target
    pieces = pieces_of(target)
    head = list(itertools.islice(pieces, 2))
    return head[0] if len(head) == 1 else write_spool(new_path(), _emptying(head, pieces))


def _emptying(head: list[Rows], rest: Iterator[Rows]) -> Iterator[Rows]:
    while head:
        yield head.pop(0)
    yield from rest


def _joined(pieces: list[Rows]) -> Rows:
    return (
        list(itertools.chain.from_iterable(pieces)) if isinstance(pieces[0], list) else concatenated(pieces)
    )


def _copy_of_input(new_path: Callable[[], str]) -> StandardInput:
    if sys.stdin is None or sys.stdin.isatty():
        raise UsageError(
            "- stands for standard input, and nothing is piped into it. Pipe a table in, or name a file."
        )
    if not (head := sys.stdin.buffer.read(_COPIED_BYTES)):
        raise UsageError("standard input is empty. Check the command that writes to it.")
    with storage.writing(path := new_path(), sync=False) as stream:
        stream.write(head)
        shutil.copyfileobj(sys.stdin.buffer, stream, _COPIED_BYTES)
    return StandardInput(path)


def _remove(paths: Sequence[str]) -> None:
    """The failure that led here is the one to report."""
    with contextlib.suppress(TfshardError, OSError):
        storage.remove_all(paths)
