"""What the options say of each column, once the source's columns are known."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from tfshard.core.base.errors import UsageError
from tfshard.core.base.settings import Pairs
from tfshard.core.sources.options import SourceSettings
from tfshard.core.sources.tables.column_types import Kind
from tfshard.core.sources.tables.names import chosen, no_column


@dataclass(frozen=True)
class Columns:
    """Every name is a column's name in the source, before --rename.

    Attributes:
        opened: The objects whose fields are columns of their own, because an option names one as `NAME/FIELD`.
        key: The column that --key or --group-by names.
        later: Columns that --type or --label names and that only a step can make.
        time: The column that --split-by-time names.
        transient: Those of `kept` that are needed only to make sequences.
    """

    kept: tuple[str, ...] = ()
    opened: tuple[str, ...] = ()
    declared: Mapping[str, str] = field(default_factory=dict)
    lists: Mapping[str, str] = field(default_factory=dict)
    fill: Mapping[str, str] = field(default_factory=dict)
    log1p: frozenset[str] = frozenset()
    buckets: Mapping[str, str] = field(default_factory=dict)
    rename: Mapping[str, str] = field(default_factory=dict)
    label: str | None = None
    key: str | None = None
    split: str | None = None
    later: frozenset[str] = frozenset()
    time: str | None = None
    transient: tuple[str, ...] = ()

    def stored_as(self, name: str) -> str:
        return self.rename.get(name, name)


def opened_kinds(kinds: Mapping[str, Kind], opened: Sequence[str]) -> dict[str, Kind]:
    def walk(name: str, kind: Kind) -> Iterator[tuple[str, Kind]]:
        if name in opened and isinstance(kind, dict):
            for child, each in kind.items():
                yield from walk(f"{name}/{child}", each)
        else:
            yield name, kind

    return dict(pair for name, kind in kinds.items() for pair in walk(name, kind))


def columns_of(kinds: Mapping[str, Kind], settings: SourceSettings) -> Columns:
    options, splits = settings.tables, settings.splits
    times = settings.times
    # A sequence's rows belong together, unless they are split by time.
    by_sequence = times.sequences_by if splits.divides(None) and not times.split_by_time else None
    singles = (
        settings.source.label,
        splits.key or splits.group_by or by_sequence,
        splits.split_column,
        times.split_by_time,
    )
    of_sequences = {"--sequences-by": times.sequences_by, "--order-by": times.order}
    pairs = options.rename + options.type + options.lists + options.fill + options.hash_buckets
    named = [
        *options.columns,
        *options.drop,
        *options.log1p,
        *(name for name, _ in pairs),
        *filter(None, (*singles, *of_sequences.values())),
        *(name for pairs in settings.fits.named.values() for name, _ in pairs),
    ]
    opened = tuple(sorted({name[:at] for name in named for at, each in enumerate(name) if each == "/"}))
    names = list(opened_kinds(kinds, opened))
    rename = {_one(old, names, {}, "--rename"): new for old, new in options.rename}
    exact = [name for name, kind in options.type if kind == "float64" and name.isidentifier()]
    unknown = {*exact, *filter(None, singles[:1])} - {*names, *rename.values()}
    later = frozenset(unknown if settings.steps else ())

    def by_column(given: Pairs, flag: str) -> dict[str, str]:
        return {
            name: value
            for item, value in given
            for name in ([item] if item in later else chosen([item], names, flag))
        }

    grouping = "--key" if splits.key else "--group-by" if splits.group_by else "--sequences-by"
    flags = ("--label", grouping, "--split-column", "--split-by-time")
    label, key, split, time = (
        name if name is None or (name in later and flag == "--label") else _one(name, names, rename, flag)
        for name, flag in zip(singles, flags, strict=True)
    )
    dropped = set(chosen(options.drop, names, "--drop"))
    if label in dropped:
        raise UsageError(f'--drop leaves out "{label}", which is the label. Keep it, or give no --label.')
    wanted = {*chosen(options.columns, names, "--columns"), label} if options.columns else set(names)
    kept = tuple(name for name in names if name in wanted and name not in dropped)
    if not kept:
        raise UsageError("--columns and --drop leave no column. Keep at least one.")
    made_later = set() if not settings.steps else set(of_sequences.values()) - {*names, *rename.values()}
    needed = {
        _one(name, names, rename, flag)
        for flag, name in of_sequences.items()
        if name and name not in made_later
    }
    transient = tuple(sorted(needed - set(kept)))
    kept += transient
    buckets = by_column(options.hash_buckets, "--hash-buckets")
    for name in sorted(buckets.keys() & {*needed, time}):
        raise UsageError(
            f'--hash-buckets would mix up the values of "{name}", which orders or groups the rows. Leave it out.'
        )
    _check_distinct([rename.get(name, name) for name in kept])
    return Columns(
        kept,
        opened,
        by_column(options.type, "--type"),
        by_column(options.lists, "--lists"),
        by_column(options.fill, "--fill"),
        frozenset(chosen(options.log1p, names, "--log1p")),
        buckets,
        rename,
        label,
        key,
        split,
        later,
        time,
        transient,
    )


def _one(name: str, names: Sequence[str], rename: Mapping[str, str], flag: str) -> str:
    """A column by its old name or its new one."""
    old = next((old for old, new in rename.items() if new == name), name)
    if old not in names:
        raise no_column(name, names, flag)
    return old


def _check_distinct(stored: list[str]) -> None:
    if "" in stored:
        raise UsageError("--rename gives a column an empty name. Write OLD=NEW.")
    if len(set(stored)) < len(stored):
        twice = next(name for name in stored if stored.count(name) > 1)
        raise UsageError(f'after --rename two columns are called "{twice}". Rename or drop one of them.')
