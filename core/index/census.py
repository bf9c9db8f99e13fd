"""The first pass over a source's items: each becomes a row of the index with a key of its own, and is counted."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from tfshard.core.base.errors import Rejected, UsageError, nearest
from tfshard.core.base.hashing import hash_text, hash_texts
from tfshard.core.base.units import counted
from tfshard.core.index.classes import Classes, is_integer
from tfshard.core.index.copies import content_hashes
from tfshard.core.index.counts import Counts
from tfshard.core.index.flow import Flow, Summary, report
from tfshard.core.index.grouping import hashes_of, run_starts
from tfshard.core.index.items import ROW, Item, Scanned, items_in, position_of, with_columns
from tfshard.core.index.splits import DEFAULT_SPLIT, SplitOptions, Splitter, group_in
from tfshard.core.storage import File
from tfshard.core.storage.parts import place_of

_ENOUGH_NAMES = 1000
"""With fewer distinct names than this, repeated names make the shares noticeably rough."""


@dataclass(frozen=True)
class Keying:
    """Where kinds of source differ. Ledgers and splits depend on it, so a kind's own must never change.

    Attributes:
        repeat_mark: Stands between a repeated key and its number.
        objects: An item's labels are those of its objects. --stratify then goes by the rarest of them, and by
            the file's name; otherwise by their combination, and by the whole path.
    """

    repeat_mark: str = "#"
    objects: bool = False


@dataclass
class Census:
    """Of all the items, before any --limit.

    Attributes:
        counts: The source's own, and: `items`; `repeated`, with the name of each that is there more than once;
            `sequential`, for those that must be read in order; and by value, `label` and `split`.
        names: The file names that decide splits, while they are few.
    """

    counts: Counts = field(default_factory=Counts)
    names: set[str] = field(default_factory=set)

    @staticmethod
    def sum(parts: "list[Census]") -> "Census":
        names = sorted(set().union(*(part.names for part in parts)))[:_ENOUGH_NAMES]
        return Census(Counts.sum([part.counts for part in parts]), set(names))

    def classes(self, declared: Classes, known: Classes) -> Classes:
        """Numbers the labels after the classes that the source has `declared`, or that an earlier version had."""
        # A rejected input's label counts too, so that ids do not shift when a missing file turns up.
        labels = set(self.counts.of("label"))
        # But a row of units or totals, which names no image, must not turn numbers into names.
        if (sound := self.counts.of("sound label")) and all(map(is_integer, sound)):
            labels = set(filter(is_integer, labels))
        return Classes.found(labels | set(declared.names), known or declared) if labels or declared else known

    def warnings(self, options: SplitOptions) -> list[str]:
        counts, lines = self.counts, []
        paths = counts["divided by name"] - counts["repeats"]
        if 0 < len(self.names) * 4 <= paths and len(self.names) < _ENOUGH_NAMES and not options.fits:
            lines.append(
                f"a file's name decides its split, and {paths:,} images have only {counted(len(self.names), 'name')}, "
                "so the shares are rough. To split by the whole path, give --group-by '.*/.*'."
            )
        bare = Counts.sum([counts.only(("unlabelled", split), "bare") for split in counts.of("labelled")])
        if bare["bare"]:
            some = counted(bare["bare"], "image has", "images have")
            lines.append(f"{some} no label, though others do: {bare.some('bare')}.")
        return lines


def take_census(
    scanned: Flow[Scanned], columns: Summary[Collection[str]], options: SplitOptions, keying: Keying
) -> tuple[Flow[pa.Table], Summary[Census]]:
    """The rows, as a kept flow. `columns` are the names that --group-by may mean; any other is an expression."""
    first = scanned.map(lambda each, names: [_rows(each, names, options, keying)], columns).kept()
    by_key = first.map(lambda pair: [pair[0]]).grouped()
    unique = by_key.map(lambda rows: [_with_unique_keys(rows, options, keying)]).kept()
    census = first.plus(unique).map(lambda pair: [pair[1]]).summary(Census.sum)
    return unique.map(lambda pair: [pair[0]]), census.map(
        lambda own, names: _checked(own, names, options), columns
    )


def _rows(
    scanned: Scanned, columns: Collection[str], options: SplitOptions, keying: Keying
) -> tuple[pa.Table, Census]:
    items, census = scanned.items, Census(Counts.sum([scanned.counts]))
    if options.group_by and options.group_by not in columns:
        _group_by_pattern(items, options.group_by, census.counts)
    places: list[tuple[str, int] | None] = [None] * len(items)
    for at, item in enumerate(items):
        if item.problem:
            item.files = ()
        for file in item.files:
            if type(file) is not File:
                places[at] = places[at] or place_of(file)
    census.counts.add("sequential", sum(map(bool, places)))
    _count(items, census.counts)
    table = [
        hash_texts(item.key for item in items),
        [item.position for item in items],
        [place and position_of(*place) for place in places],
        [item.total_size for item in items],
        [item.split for item in items],
        Splitter(options).hashes(_groups(items, options, keying, census))
        if options.divides(None)
        else [0] * len(items),
        hash_texts(map(_stratum, items)) if options.stratify else [0] * len(items),
        [item.packed() for item in items],
    ]
    report("inputs found", len(items))
    return pa.table(table, schema=ROW), census


def _count(items: Sequence[Item], counts: Counts) -> None:
    counts.add("items", len(items))
    for (label, split, sound), count in Counter((i.label, i.split, not i.problem) for i in items).items():
        counts.add(("split", split), count)
        counts.add(("labelled", split or DEFAULT_SPLIT), count * (label is not None))
        for name in [label] if isinstance(label, str) else label or ():
            counts.add(("label", name), count)
            counts.add(("sound label", name), count * sound)
    bare = [item for item in items if item.label is None and not item.problem]
    for split in {item.split for item in bare}:
        counts.add_each(("unlabelled", split or DEFAULT_SPLIT), (i.key for i in bare if i.split == split))


def _groups(items: Sequence[Item], options: SplitOptions, keying: Keying, census: Census) -> Iterator[str]:
    """What decides each item's split."""
    # cat/1.jpg and dog/1.jpg would move together, and --stratify promises exact shares instead of stability.
    whole_path = options.stratify and not keying.objects
    divided = set(filter(options.divides, {item.split for item in items}))
    free = [item for item in items if item.group is None and item.split in divided]
    named = [item.name.rpartition("/")[2] for item in free if item.name]
    census.counts.add("divided by name", len(named))
    census.names.update(sorted(set(named))[:_ENOUGH_NAMES])
    nameless = [item for item in free if item.name is None and item.files]
    contents = dict(zip(map(id, nameless), content_hashes([item.files[0] for item in nameless]), strict=True))
    for item in items:
        if item.group is not None:
            yield item.group
        elif item.name is not None:
            yield item.name if whole_path else item.name.rpartition("/")[2]
        else:
            yield contents.get(id(item)) or item.key


def _stratum(item: Item) -> str:
    return repr(sorted(item.label) if isinstance(item.label, tuple) else item.label)


def _group_by_pattern(items: Sequence[Item], pattern: str, counts: Counts) -> None:
    try:
        expression = re.compile(pattern)
    except re.error as error:
        raise UsageError(
            f"--group-by {pattern} is neither a column nor a regular expression: {error}."
        ) from None
    sound = [item for item in items if not item.problem]
    counts.add_each("matched against", ((item.name or item.key).rpartition("/")[2] for item in sound))
    for item in sound:
        if (group := group_in(item.name or "", expression)) is None:
            item.reject(Rejected("no group", f"--group-by {pattern} does not match its name"))
        else:
            item.group = group
            counts.add("literal group" if group == pattern else "group")


def _with_unique_keys(rows: pa.Table, options: SplitOptions, keying: Keying) -> tuple[pa.Table, Census]:
    """Repeats of a key are numbered in the source's order."""
    census, hashes = Census(), hashes_of(rows).copy()
    starts = run_starts(hashes)
    if len(starts) == len(rows):
        return rows, census
    items, packed = list(items_in(rows)), rows["item"].to_pylist()
    groups, splitter = hashes_of(rows, "group").copy(), Splitter(options)
    for run in np.split(np.arange(len(rows)), starts[1:]):
        first, *repeats = sorted(run.tolist(), key=lambda at: items[at].position)
        for number, at in enumerate(repeats, 2):
            items[at].key += f"{keying.repeat_mark}{number}"
            hashes[at], packed[at] = hash_text(items[at].key), items[at].packed()
            if items[at].problem and items[at].group is None and items[at].name is None:
                # Its key is all that can decide its split, which is a part of its fingerprint.
                groups[at] = splitter.hashes([items[at].key])[0]
        census.counts.add("repeats", len(repeats))
        if (name := items[first].name) and sum(not items[at].problem for at in run) > 1:
            census.counts.add_each("repeated", [name.rpartition("/")[2]])
    return with_columns(rows, hash=hashes, group=groups, item=packed), census


def _checked(census: Census, columns: Collection[str], options: SplitOptions) -> Census:
    counts, pattern = census.counts, str(options.group_by)
    # A misspelt column matches no name, or is itself a part of them all.
    if (
        counts["matched against"]
        and not counts["group"]
        and not (counts["literal group"] and counts["items"] < 3)
    ):
        raise UsageError(
            f"--group-by {pattern} is not a column, and as a regular expression it finds no groups in names "
            f"such as {counts.first('matched against')}.{nearest(pattern, columns)} "
            r"To make 10_left and 10_right one group, give '^(\d+)_'."
        )
    if counts["items"]:
        options.check_divides(counts.of("split"))
    if options.stratify and not counts.of("labelled"):
        raise UsageError("--stratify needs classes, and these inputs have none. Leave it out, or label them.")
    return census
