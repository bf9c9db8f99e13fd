"""Which split an input belongs to."""

import math
import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfshard.core.base.errors import DataError, UsageError
from tfshard.core.base.hashing import Hashes, salted
from tfshard.core.base.settings import Settings, option, parse_pairs
from tfshard.core.index.flow import Flow, Summary, joined
from tfshard.core.records.batch import Assignment

DEFAULT_SPLIT = "train"
SPLIT_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}")
"""A split's name becomes part of file names."""

Shares = tuple[tuple[str, float], ...]


def fold_name(fold: int) -> str:
    return f"fold{fold}"


def group_in(path: str, expression: re.Pattern[str]) -> str | None:
    """What --group-by captures or, with no brackets, matches. Only an expression with a `/` sees the folders."""
    match = expression.search(path if "/" in expression.pattern else path.rpartition("/")[2])
    return "/".join(filter(None, match.groups() or [match[0]])) if match else None


def parse_shares(value: Any) -> Shares:
    try:
        shares = tuple((name, float(share)) for name, share in parse_pairs(value))
    except ValueError:
        raise ValueError("expected shares such as train=0.9,validation=0.1") from None
    names = [name for name, _ in shares]
    if not all(map(SPLIT_NAME.fullmatch, names)) or len(set(names)) < len(names):
        raise ValueError("each split needs its own name, made of letters, digits, '_', '.' and '-'")
    total = sum(share for _, share in shares)
    if shares and not (all(share > 0 for _, share in shares) and math.isclose(total, 1, abs_tol=1e-6)):
        raise ValueError(f"the shares must be positive and add up to 1, not {total:g}")
    return shares


@dataclass(frozen=True)
class SplitOptions(Settings):
    """Splits and order"""

    split: Shares = option(
        (),
        "Shares such as train=0.9,validation=0.1. They divide the inputs that name no split, or name train.",
        metavar="NAME=SHARE,...",
        parse=parse_shares,
        unset="everything in train",
    )
    folds: int | None = option(
        None, "Divide train into the splits fold0, fold1, ... for cross-validation.", metavar="K", minimum=2
    )
    split_column: str | None = option(None, "The column that names each input's split.", metavar="COLUMN")
    key: str | None = option(
        None,
        "The column whose value decides the split.",
        metavar="COLUMN",
        unset="the file's name, or the row's content",
    )
    group_by: str | None = option(
        None,
        "Keep a group in one split: a column, or a regular expression on the image's file name.",
        metavar="COLUMN|REGEX",
    )
    stratify: bool = option(
        False, "Give each class exact shares. Records may then change split when data is added."
    )
    shuffle: bool | None = option(
        None, "Shuffle all records.", unset="labelled images are shuffled, rows keep their order"
    )
    seed: int = option(0, "Seeds the splits and the shuffle.", metavar="N")

    def check(self) -> None:
        if self.key and self.group_by:
            raise UsageError("--key and --group-by both decide the split. Give one of them.")
        if self.folds and self.split and DEFAULT_SPLIT not in dict(self.split):
            raise UsageError(
                "--folds divides the split train, and --split names none. Add a share for train."
            )
        if self.stratify and len(self.shares) == 1:
            raise UsageError("--stratify needs something to divide. Add --split or --folds.")

    @property
    def shares(self) -> Shares:
        """The shares, train replaced by its folds, sorted so that the order typed has no effect."""
        shares = dict(self.split or ((DEFAULT_SPLIT, 1.0),))
        if self.folds:
            each = shares.pop(DEFAULT_SPLIT) / self.folds
            shares.update({fold_name(fold): each for fold in range(self.folds)})
        return tuple(sorted(shares.items()))

    def check_divides(self, named: Collection[str | None]) -> None:
        """`named` are the splits that a source's inputs have of their own."""
        if self.divides(None) and not any(map(self.divides, named)):
            found = ", ".join(sorted(map(str, named)))
            raise UsageError(f"--split and --folds divide the split train, and the source has only {found}.")

    def divides(self, named: str | None) -> bool:
        """Whether inputs of the split `named` need their keys hashed."""
        return named in (None, DEFAULT_SPLIT) and len(self.shares) > 1


@dataclass(frozen=True)
class Splitter:
    """Puts inputs into splits, a batch at a time."""

    options: SplitOptions
    hashes: Hashes | None = None
    codes: NDArray[np.int32] | None = None

    def __call__(self, named: Assignment, keys: Hashes, strata: Hashes | None = None) -> Assignment:
        """Args:
        named: The split that the source gives to each input; train for those that may be divided.
        keys: The hash of each one's group.
        strata: The hash of each one's class, for --stratify.
        """
        splits = assign(replace(self.options, stratify=False), len(keys), keys, named)
        if self.hashes is not None and self.codes is not None and DEFAULT_SPLIT in named.names:
            free = named.codes == named.names.index(DEFAULT_SPLIT)
            splits.codes[free] = self.codes[np.searchsorted(self.hashes, keys[free])]
        return splits


def fit_splitter(options: SplitOptions, start: Summary[Any], inputs: Flow[pa.Table]) -> Summary[Splitter]:
    """Only --stratify runs `inputs`.

    Args:
        inputs: Those that may be divided: the `hash` of each one's group, its `stratum`, and its `order`.
    """
    if not options.stratify:
        return start.map(lambda _: Splitter(options))

    def fitted(tables: list[pa.Table]) -> Splitter:
        if not tables:
            return Splitter(options)
        table = pa.concat_tables(tables).sort_by("order")
        keys = table["hash"].to_numpy()
        codes = assign(options, len(keys), keys, None, table["stratum"].to_numpy()).codes
        hashes, first = np.unique(keys, return_index=True)
        return Splitter(options, hashes, codes[first])

    return inputs.map(lambda table: [[table]]).summary(joined).map(fitted)


def assign(
    options: SplitOptions,
    count: int,
    keys: Hashes | None,
    named: str | Assignment | None = None,
    labels: NDArray[Any] | None = None,
) -> Assignment:
    """Puts `count` inputs into splits.

    Args:
        keys: The hash of each input's key or group; None will do where `options.divides` nothing.
        named: The split that the source itself gives to all of the inputs, or to each.
        labels: Each input's class. Only --stratify reads it, and then the inputs must be the whole source.
    """
    if not isinstance(named, Assignment):
        named = Assignment((named or DEFAULT_SPLIT,), np.zeros(count, np.int32))
    for name in named.names:
        if not SPLIT_NAME.fullmatch(name):
            raise DataError(f"{name!r} cannot name a split. Use letters, digits, '_', '.' and '-'.")
    if DEFAULT_SPLIT not in named.names:
        return named
    share_names = [name for name, _ in options.shares]
    names = tuple(dict.fromkeys([*share_names, *(name for name in named.names if name != DEFAULT_SPLIT)]))
    recode = np.array([0 if name == DEFAULT_SPLIT else names.index(name) for name in named.names], np.int32)
    codes = recode[named.codes]
    if len(share_names) > 1:
        assert keys is not None
        free = named.codes == named.names.index(DEFAULT_SPLIT)
        hashes = salted(keys[free], "split", options.seed)
        if options.stratify:
            if labels is None:
                raise UsageError("--stratify needs one class for each input. Leave it out, or give --label.")
            points = ranks_within_class(hashes, labels[free])
        else:
            points = (hashes >> np.uint64(11)) / 2.0**53
        edges = np.cumsum([share for _, share in options.shares])[:-1]
        codes[free] = np.searchsorted(edges, points, side="right")
    return Assignment(names, codes)


def ranks_within_class(hashes: Hashes, labels: NDArray[Any]) -> NDArray[np.float64]:
    """Spreads each class evenly over 0 to 1. Inputs of one key move together, in the first one's class."""
    _, first, group_of, sizes = np.unique(hashes, return_index=True, return_inverse=True, return_counts=True)
    _, classes = np.unique(labels[first], return_inverse=True)
    points = np.empty(len(first))
    by_class = np.argsort(classes, kind="stable")
    for groups in np.split(by_class, np.cumsum(np.bincount(classes))[:-1]):
        points[groups] = (np.cumsum(sizes[groups]) - sizes[groups] / 2) / max(1, sizes[groups].sum())
    return points[group_of]
