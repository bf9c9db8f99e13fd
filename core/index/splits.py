"""Which split an input belongs to."""

import hashlib
import math
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfshard.core.base.errors import DataError, UsageError
from tfshard.core.base.hashing import Hashes, hash_texts, salted
from tfshard.core.base.settings import Settings, option, parse_pairs
from tfshard.core.records.batch import Assignment
from tfshard.core.records.encoder import hash_rows
from tfshard.core.records.storable import storable_table

DEFAULT_SPLIT = "train"
SPLIT_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}")
"""A split's name becomes part of file names."""

Shares = tuple[tuple[str, float], ...]
Hashing = Literal["text", "rows"]
"""How a key is hashed. Tables have always had a hash of their own, and their rows must keep their splits."""

_CLASS_BITS = np.uint64(24)


def fold_name(fold: int) -> str:
    return f"fold{fold}"


def is_training(split: str) -> bool:
    """Any other split is held out."""
    return split == DEFAULT_SPLIT or bool(re.fullmatch(r"fold\d+", split))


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
class Like:
    """The dataset that --split-like names, as the launcher found it.

    Attributes:
        fingerprint: Changes whenever its records do.
        feature: Holds its records' groups. Without one they are the file names, or what `pattern` finds in those.
        shares: With `seed` and `hashing`, how it would have placed a group that it lacks.
    """

    root: str
    fingerprint: str
    splits: tuple[str, ...]
    feature: str | None
    pattern: str | None
    shares: Shares
    seed: int
    hashing: Hashing


@dataclass(frozen=True)
class SplitOptions(Settings):
    """Splits and order"""

    split: Shares = option(
        (),
        "Shares such as train=0.9,validation=0.1. They divide the inputs that name no split, or name train.",
        metavar="NAME=SHARE,...",
        parse=parse_shares,
        unset="everything in train",
        takes="str | Mapping[str, float] | Sequence[str | tuple[str, float]]",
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
    split_like: str | None = option(
        None,
        "Put each group in the split where this dataset has it. Its own --group-by or --key is the default.",
        metavar="DATASET",
        recorded=False,
    )
    shuffle: bool | None = option(
        None, "Shuffle all records.", unset="labelled images are shuffled, rows keep their order"
    )
    seed: int = option(0, "Seeds the splits and the shuffle.", metavar="N")
    like: Like | None = None

    def check(self) -> None:
        if self.split_like and (self.split or self.folds or self.stratify):
            raise UsageError(
                "--split-like takes the splits from its dataset. Leave out --split, --folds and --stratify."
            )
        if self.key and self.group_by:
            raise UsageError("--key and --group-by both decide the split. Give one of them.")
        if self.folds and self.split and DEFAULT_SPLIT not in dict(self.split):
            raise UsageError(
                "--folds divides the split train, and --split names none. Add a share for train."
            )
        if self.stratify and len(self.shares) == 1:
            raise UsageError("--stratify needs something to divide. Add --split or --folds.")

    def recorded(self, *, defaults: bool = False) -> dict[str, Any]:
        values = super().recorded(defaults=defaults)
        if like := self.like:
            values["split_like"] = {
                "fingerprint": like.fingerprint,
                "split": dict(like.shares),
                "seed": like.seed,
                "hashing": like.hashing,
            }
        return values

    @property
    def shares(self) -> Shares:
        """The shares, train replaced by its folds, sorted so that the order typed has no effect."""
        if self.like:
            return self.like.shares
        shares = dict(self.split or ((DEFAULT_SPLIT, 1.0),))
        if self.folds:
            each = shares.pop(DEFAULT_SPLIT) / self.folds
            shares.update({fold_name(fold): each for fold in range(self.folds)})
        return tuple(sorted(shares.items()))

    @property
    def fits(self) -> bool:
        """Whether the splitter must see all inputs before it can place one."""
        return self.stratify or bool(self.like)

    def check_divides(self, named: Collection[str | None]) -> None:
        """`named` are the splits that a source's inputs have of their own."""
        if self.divides(None) and not any(map(self.divides, named)):
            found = ", ".join(sorted(map(str, named)))
            raise UsageError(f"--split and --folds divide the split train, and the source has only {found}.")

    def divides(self, named: str | None) -> bool:
        """Whether inputs of the split `named` need their keys hashed."""
        return bool(self.like) or (named in (None, DEFAULT_SPLIT) and len(self.shares) > 1)

    def divides_each(self, named: Assignment) -> NDArray[np.bool_]:
        return named.matching(self.divides)


@dataclass(frozen=True)
class Placed:
    """The splits of some places, or of whole buckets of places that differ only in their last `low_bits`."""

    buckets: Hashes = field(default_factory=lambda: np.empty(0, np.uint64))
    codes: NDArray[np.int32] = field(default_factory=lambda: np.empty(0, np.int32))
    low_bits: int = 0

    def find(self, places: Hashes) -> tuple[NDArray[np.bool_], NDArray[np.int32]]:
        """Which of the places are here, and the splits of those."""
        found, at = find_sorted(self.buckets, places >> np.uint64(self.low_bits))
        return found, self.codes[at]


@dataclass(frozen=True)
class Splitter:
    """Puts inputs into splits, a batch at a time.

    A key's hash gives it a place between 0 and 2**64, and each split has its share of that range.

    Attributes:
        strata: The sorted hashes of the classes whose range is cut at their own row of `thresholds` instead.
        placed: Overrides both, with indexes into `names`. Under --split-like it overrides named splits too.
    """

    options: SplitOptions
    hashing: Hashing = "text"
    strata: Hashes = field(default_factory=lambda: np.empty(0, np.uint64))
    thresholds: Hashes = field(default_factory=lambda: np.empty((0, 1), np.uint64))
    placed: Placed = field(default_factory=Placed)
    warnings: tuple[str, ...] = ()

    def __call__(self, named: Assignment, keys: Hashes | None, strata: Hashes | None = None) -> Assignment:
        """Args:
        named: The split that the source gives to each input; train for those that may be divided.
        keys: The hash of each one's group. None will do where `options.divides` none of them.
        strata: The hash of each one's class, for --stratify.
        """
        for name in named.names:
            if not SPLIT_NAME.fullmatch(name):
                raise DataError(f"{name!r} cannot name a split. Use letters, digits, '_', '.' and '-'.")
        if DEFAULT_SPLIT not in named.names and not self.options.like:
            return named
        names = tuple(dict.fromkeys([*self.names, *(name for name in named.names if name != DEFAULT_SPLIT)]))
        recoded = [-1 if name == DEFAULT_SPLIT else names.index(name) for name in named.names]
        codes = np.array(recoded, np.int32)[named.codes]
        if keys is None or not self.options.divides(None):
            return Assignment(names, np.maximum(codes, 0))
        places = self.places(keys, strata)
        divided = self.by_shares(places, strata)
        found, fixed = self.placed.find(places)
        divided[found] = fixed
        return Assignment(names, np.where((codes < 0) | (found & bool(self.options.like)), divided, codes))

    @property
    def names(self) -> tuple[str, ...]:
        like = self.options.like
        return tuple(dict.fromkeys([*dict(self.options.shares), *(like.splits if like else ())]))

    def hashes(self, keys: Iterable[str] | pa.Array) -> Hashes:
        """Of keys as text. Under --split-like they are hashed as that dataset's were."""
        if (self.options.like or self).hashing == "text":
            return hash_texts(map(key_text, keys.to_pylist()) if isinstance(keys, pa.Array) else keys)
        if not isinstance(keys, pa.Array):
            keys = pa.array([key.encode("utf-8", "surrogateescape") for key in keys], pa.large_binary())
        return hash_rows(storable_table(pa.table({"key": keys})))

    @property
    def keys_have_one_class(self) -> bool:
        """A row that has no key is known by its content and its label."""
        return self.hashing == "rows" and not (self.options.key or self.options.group_by)

    def places(self, keys: Hashes, strata: Hashes | None) -> Hashes:
        places = salted(keys, "split", (self.options.like or self.options).seed)
        if self.options.stratify and self.keys_have_one_class:
            return places >> _CLASS_BITS << _CLASS_BITS
        return places

    @property
    def edges(self) -> NDArray[np.float64]:
        """Where each share but the last one ends, between 0 and 1."""
        return np.cumsum([share for _, share in self.options.shares])[:-1]

    def by_shares(self, places: Hashes, strata: Hashes | None) -> NDArray[np.int32]:
        codes = np.searchsorted(self.edges, (places >> np.uint64(11)) / 2.0**53, "right").astype(np.int32)
        if strata is not None and len(self.strata):
            found, at = find_sorted(self.strata, strata)
            codes[found] = sum(places[found] >= column[at] for column in self.thresholds.T)
        return codes

    @property
    def resolved(self) -> dict[str, str]:
        """What it has learnt from the data. Work that was staged with anything else is void."""
        learnt = self.strata, self.thresholds, self.placed.buckets, self.placed.codes
        name = hashlib.blake2b(b"".join(each.tobytes() for each in learnt), digest_size=16).hexdigest()
        return {"strata": name} if self.options.stratify else {}


def key_text(value: Any) -> str:
    return value.decode(errors="surrogateescape") if isinstance(value, bytes) else str(value)


def find_sorted(known: Hashes, wanted: Hashes) -> tuple[NDArray[np.bool_], NDArray[np.intp]]:
    """Which of `wanted` are in the sorted `known`, and where those are."""
    at = np.searchsorted(known, wanted)
    found = at < len(known)
    found[found] = known[at[found]] == wanted[found]
    return found, at[found]
