"""A look at a folder that costs no more when the folder is huge."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from tfshard.core.storage.file import File
from tfshard.core.storage.partition import Partition

_Item = TypeVar("_Item")

_FEWEST_NAMES = 32
_LONGEST_EXTENSION = 10


def sample(partition: Partition, most: int, mapped: Callable[..., Iterable[Any]]) -> tuple[list[File], bool]:
    """Goes breadth first. Each level leaves part of the limits to those below it."""
    limits = partition.sample_limits
    folders_left, names_left = limits.folders, limits.names * most
    by_extension: dict[str, list[list[tuple[str, Any]]]] = defaultdict(list)
    level, kept, whole = [""], 0, True
    while level and folders_left:
        opened = spaced(sorted(level), max(folders_left // 3, 1))
        share = min(names_left // 2 // len(opened), limits.names_in_a_folder * most)
        folders_left -= len(opened)
        whole &= len(opened) == len(level)
        level = []
        for found in mapped(functools.partial(partition.entries, most=max(share, _FEWEST_NAMES)), opened):
            names_left -= len(found.files) + len(found.folders)
            whole &= found.whole
            level += filter(partition.reaches, found.folders)
            for extension, names in _grouped(found.files).items():
                # The first by name, so that images come with the masks and labels that are named after them.
                first = sorted(names)[: max(most - kept, most // len(opened), 1)]
                by_extension[extension].append([(name, found.files[name]) for name in first])
                kept += len(first)
                whole &= len(first) == len(names)
    chosen = itertools.islice(_in_turn(map(_in_turn, by_extension.values())), most)
    return partition.files(dict(chosen)), whole and not level and kept <= most


def spaced(items: list[_Item], most: int) -> list[_Item]:
    """Up to `most` of `items`, evenly apart."""
    return items if len(items) <= most else [items[each * len(items) // most] for each in range(most)]


def _grouped(names: Iterable[str]) -> dict[str, list[str]]:
    """By extension. A numbered ending, as in `scan.0042`, is none."""
    groups = defaultdict(list)
    for name in names:
        ending = name.rpartition(".")[2]
        is_extension = len(ending) <= _LONGEST_EXTENSION and ending.isalnum() and ending[0].isalpha()
        groups[ending if is_extension and "." in name else ""].append(name)
    return groups


def _in_turn(groups: Iterable[Iterable[_Item]]) -> Iterator[_Item]:
    """The first of each group, then the second of each, and so on."""
    active = list(map(iter, groups))
    while active:
        turn, active = active, []
        for group in turn:
            for item in itertools.islice(group, 1):
                active.append(group)
                yield item
