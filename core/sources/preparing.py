"""The options that make rows ready to train on: fitted transforms, tokens, and splits and sequences in time."""

import os
from dataclasses import dataclass
from typing import Any, Literal

from tfshard.core.base.errors import UsageError
from tfshard.core.base.settings import Pairs, Settings, option, parse_pairs
from tfshard.core.index.splits import DEFAULT_SPLIT, SPLIT_NAME
from tfshard.core.sources.tables.options import by_column

STRATEGIES = ("mean", "median", "mode")
_MOST_QUANTILES = 10_000
_LONGEST_PACK = 1 << 24


def _strategies(value: Any) -> Pairs:
    pairs = by_column(value)
    if any(strategy not in STRATEGIES for _, strategy in pairs):
        raise ValueError("expected COLUMNS=mean, COLUMNS=median or COLUMNS=mode")
    return pairs


def _quantiles(value: Any) -> Pairs:
    pairs = by_column(value)
    if not all(count.isdecimal() and 2 <= int(count) <= _MOST_QUANTILES for _, count in pairs):
        raise ValueError(f"expected COLUMNS=N, with N from 2 to {_MOST_QUANTILES}")
    return pairs


def _check_needed(options: Settings, needs: dict[str, tuple[str, ...]]) -> None:
    given = options.given()
    for needed, flags in needs.items():
        for flag in (flag for flag in flags if flag in given and needed not in given):
            raise UsageError(f"{flag} is for {needed}. Give that too.")


@dataclass(frozen=True)
class FitOptions(Settings):
    """Transforms that are fitted on train"""

    vocabulary: tuple[str, ...] = option(
        (),
        "Store each value's id, from 0 for the most frequent. Unknown values get the last ids.",
        metavar="COLUMNS",
    )
    vocabulary_size: int | None = option(
        None, "Keep at most this many values in each vocabulary.", metavar="N", minimum=1, unset="all"
    )
    vocabulary_min_count: int = option(1, "Keep only values that occur this often.", metavar="N", minimum=1)
    unknown_buckets: int = option(
        1, "How many more ids there are, for unknown and missing values.", metavar="N", minimum=1
    )
    standardize: tuple[str, ...] = option((), "Store (x - mean) / standard deviation.", metavar="COLUMNS")
    quantile_buckets: Pairs = option(
        (), "Store which of N equally filled ranges a number is in.", metavar="COLUMNS=N", parse=_quantiles
    )
    impute: Pairs = option(
        (),
        "Store the mean, median or mode in place of missing values.",
        metavar="COLUMNS=HOW",
        parse=_strategies,
    )
    fitted_from: str | None = option(
        None,
        "Reuse this dataset's column options, fits and tokeniser, and fit nothing.",
        metavar="DATASET",
        recorded=False,
    )

    def check(self) -> None:
        _check_needed(
            self, {"--vocabulary": ("--vocabulary-size", "--vocabulary-min-count", "--unknown-buckets")}
        )

    @property
    def named(self) -> dict[str, Pairs]:
        """By flag, each name or pattern with its value."""
        found = {
            "--impute": self.impute,
            "--vocabulary": tuple((name, "") for name in self.vocabulary),
            "--standardize": tuple((name, "") for name in self.standardize),
            "--quantile-buckets": self.quantile_buckets,
        }
        return {flag: pairs for flag, pairs in found.items() if pairs}


@dataclass(frozen=True)
class TokenOptions(Settings):
    """Tokens"""

    tokenize: str | None = option(
        None,
        "Store input_ids in place of the text: with a tokeniser of the Hugging Face hub, a tokenizer.json, "
        "or a SentencePiece model.",
        metavar="NAME|FILE",
        takes="Path",
    )
    text_column: str | None = option(
        None, "The column to tokenise.", metavar="COLUMN", unset="text, or the only column of text"
    )
    keep_text: bool = option(False, "Store the text beside its ids.")
    special_tokens: bool | None = option(
        None,
        "Whether the tokeniser adds its own, such as [CLS] and [SEP].",
        unset="as its library does, and none with --pack",
    )
    max_tokens: int | None = option(
        None, "Cut each text to this many tokens, special ones included.", metavar="N", minimum=1, unset="all"
    )
    pack: int | None = option(
        None, "Join the documents into records of exactly N tokens.", metavar="N", minimum=2
    )
    pack_mode: Literal["stream", "whole"] = option(
        "stream", "stream lets a document run on into the next record; whole keeps it in one if it fits."
    )
    end_token: str | None = option(
        None, "The token that follows each packed document.", metavar="TOKEN", unset="the tokeniser's own"
    )

    def check(self) -> None:
        others = tuple(flag for flag in self.given() if flag != "--tokenize")
        _check_needed(self, {"--tokenize": others, "--pack": ("--pack-mode", "--end-token")})
        if self.pack and self.keep_text:
            raise UsageError("--pack stores tokens alone. Leave out --keep-text.")
        if (self.pack or 0) > _LONGEST_PACK:
            raise UsageError(f"--pack cannot be more than {_LONGEST_PACK:,}.")

    def recorded(self, *, defaults: bool = False) -> dict[str, Any]:
        """Of a path, only the last name."""
        values = super().recorded(defaults=defaults)
        if (name := self.tokenize) and (name.startswith((".", "/", "~")) or name.count("/") > 1):
            values["tokenize"] = os.path.basename(name.rstrip("/"))
        return values


@dataclass(frozen=True)
class TimeOptions(Settings):
    """Time and sequences"""

    split_by_time: str | None = option(
        None,
        "Give train the earliest rows, by the shares of --split or the times of --split-at.",
        metavar="COLUMN",
    )
    split_at: Pairs = option(
        (),
        "When each later split begins, as in validation=2024-01-01,test=2024-07-01.",
        metavar="NAME=TIME,...",
        parse=parse_pairs,
    )
    sequences_by: str | None = option(
        None, "Gather the rows that share this column's value into one record of lists.", metavar="COLUMN"
    )
    order_by: str | None = option(
        None,
        "The time or number that orders a sequence.",
        metavar="COLUMN",
        unset="that of --split-by-time, or the order of the source",
    )
    max_sequence_length: int | None = option(
        None, "Keep the latest N rows of a sequence.", metavar="N", minimum=1, unset="all"
    )
    leave_last_out: tuple[str, ...] = option(
        (),
        "Hold out a sequence's last row for each of these splits, as in validation,test.",
        metavar="NAMES",
    )

    def check(self) -> None:
        for_sequences = "--order-by", "--max-sequence-length", "--leave-last-out"
        _check_needed(self, {"--split-by-time": ("--split-at",), "--sequences-by": for_sequences})
        for flag, names in (
            ("--split-at", [name for name, _ in self.split_at]),
            ("--leave-last-out", self.leave_last_out),
        ):
            if not all(map(SPLIT_NAME.fullmatch, names)) or len({*names, DEFAULT_SPLIT}) <= len(names):
                raise UsageError(
                    f"{flag} names the splits that follow train, each once, in letters, digits, '_', '.' and '-'."
                )

    @property
    def order(self) -> str | None:
        return self.sequences_by and (self.order_by or self.split_by_time)

    @property
    def splits(self) -> tuple[str, ...]:
        """Those that it names."""
        return (*(name for name, _ in self.split_at), *self.leave_last_out)
