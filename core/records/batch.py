"""The batch: the one value that flows from a source, through the steps, to the encoder."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfshard.core.base.errors import Rejected
from tfshard.core.base.features import Features
from tfshard.core.records.originals import Originals

Record = dict[str, Any]


class Ref(msgspec.Struct, frozen=True):
    """A reference to the smallest part of a source that can be read alone: a file, a byte range, a row group.

    Attributes:
        key: The name of what it is part of, unique in the source, the same in every run, and with no absolute path.
        fingerprint: Changes whenever its records or their splits would: size, time, label, annotations.
        size: Its share of `SourceInfo.size`, which sets progress and the cut into chunks.
        file: The file to name in a reject.
        detail: Whatever else the source's reader needs. It must pickle.
        part: Tells apart the refs of one key, such as the byte ranges of one file.
    """

    key: str
    fingerprint: str
    size: int
    file: str
    detail: Any = None
    part: int = 0

    def with_detail(self, detail: Any) -> "Ref":
        return msgspec.structs.replace(self, detail=detail)


@dataclass(frozen=True)
class Reject:
    """An input that was left out. `ref` is its position in the chunk's refs."""

    ref: int
    number: int | None
    reason: str
    detail: str = ""


@dataclass(frozen=True)
class Assignment:
    """The split of each of some inputs: `names[codes[i]]`."""

    names: tuple[str, ...]
    codes: NDArray[np.int32]

    def __getitem__(self, index: int) -> str:
        return self.names[self.codes[index]]

    def matching(self, test: Callable[[str], bool]) -> NDArray[np.bool_]:
        """For each input, whether its split passes the test."""
        return np.array(list(map(test, self.names)), bool)[self.codes]

    @classmethod
    def of(cls, splits: Sequence[str]) -> "Assignment":
        codes = {name: code for code, name in enumerate(dict.fromkeys(splits))}
        return cls(tuple(codes), np.fromiter(map(codes.__getitem__, splits), np.int32))


@dataclass(frozen=True)
class Inputs:
    """Where each input that reached a batch's data came from.

    Attributes:
        refs: The position of its ref in the chunk.
        splits: Its split.
        numbers: Its line or row in the file, from 1; None when a ref is one input.
    """

    refs: NDArray[np.int32]
    splits: Assignment
    numbers: NDArray[np.int64] | None = None


@dataclass(frozen=True)
class Batch:
    """Some records, and the account of the inputs that they came from.

    A reader makes one with `Batch.read`. Steps derive new ones through the methods here, which keep the
    account: an input is rejected whole, filtered once it has no record left, and otherwise converted.

    Attributes:
        data: Arrow columns, or one dict for each record.
        owners: For each record, its position in `inputs`.
        read_count: Inputs read, including those that the reader rejected.
        repairs: What was changed or tolerated, counted by a short fixed phrase.
        warnings: Whole sentences for the summary; equal ones are shown once.
        declared: Features whose `content`, `dtype` and `dims` the encoder cannot see in the values.
        finished: Its reader has done the work of every step itself.
        steps_done: Its reader has done the work of this many of the image steps that come next.
        continued: It has more records of the one input that the batch before it has counted.
        originals: The stored records that it was decoded from, if any.
        counts: As in `Tally`.
    """

    data: pa.Table | list[Record]
    owners: NDArray[np.int64]
    inputs: Inputs
    read_count: int
    rejects: tuple[Reject, ...] = ()
    filtered: int = 0
    repairs: Counter[str] = field(default_factory=Counter)
    warnings: frozenset[str] = frozenset()
    declared: Features = field(default_factory=dict)
    finished: bool = False
    originals: Originals | None = None
    counts: Counter[str] = field(default_factory=Counter)
    steps_done: int = 0
    continued: bool = False

    @classmethod
    def read(cls, data: pa.Table | list[Record], inputs: Inputs, rejects: Sequence[Reject] = ()) -> "Batch":
        """A batch with one record for each of `inputs`, beside those that could not be read."""
        return cls(data, np.arange(len(data)), inputs, len(data) + len(rejects), tuple(rejects))

    def __len__(self) -> int:
        return len(self.owners)

    @property
    def table(self) -> pa.Table:
        """Of a batch that holds Arrow columns."""
        assert not isinstance(self.data, list)
        return self.data

    def records(self) -> list[Record]:
        if isinstance(self.data, list):
            return self.data
        from tfshard.core.records.arrow_types import python_columns

        columns = python_columns(self.data)
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def noting(
        self,
        repairs: Mapping[str, int] | None = None,
        warnings: Iterable[str] = (),
        declared: Features | None = None,
    ) -> "Batch":
        return replace(
            self,
            repairs=self.repairs + Counter(repairs),
            warnings=self.warnings.union(warnings),
            declared=self.declared | (declared or {}),
        )

    def with_data(
        self,
        data: pa.Table | list[Record],
        parents: NDArray[np.int64] | None = None,
        failures: Mapping[int, Rejected] | None = None,
    ) -> "Batch":
        """The batch after a step.

        Args:
            parents: For each new record, the position of the record that it was made from. None means one
                for one.
            failures: Why records of this batch were rejected, by position. Each takes its whole input along.
        """
        if parents is None and not failures:
            assert len(data) == len(self)
            return replace(self, data=data)
        owners = self.owners if parents is None else self.owners[parents]
        failed = {int(self.owners[at]): why for at, why in sorted((failures or {}).items(), reverse=True)}
        if failed:
            kept = np.flatnonzero(~np.isin(owners, list(failed)))
            data = [data[at] for at in kept] if isinstance(data, list) else data.take(kept)
            owners = owners[kept]
        rejects = tuple(self._reject(owner, why) for owner, why in sorted(failed.items()))
        dropped = (
            np.count_nonzero(np.bincount(self.owners)) - np.count_nonzero(np.bincount(owners)) - len(failed)
        )
        return replace(
            self,
            data=data,
            owners=owners,
            rejects=self.rejects + rejects,
            filtered=self.filtered + int(dropped),
        )

    def keeping(self, positions: NDArray[np.int64]) -> "Batch":
        """With these records alone."""
        if len(positions) == len(self):
            return self
        data = self.data
        return self.with_data(
            [data[at] for at in positions] if isinstance(data, list) else data.take(positions), positions
        )

    def with_outcomes(self, outcomes: Iterable[Sequence[Record] | Rejected]) -> "Batch":
        """The batch after a step that gave, for each record in turn, its new records or its rejection."""
        records: list[Record] = []
        parents: list[int] = []
        failures: dict[int, Rejected] = {}
        for position, outcome in zip(range(len(self)), outcomes, strict=True):
            if isinstance(outcome, Rejected):
                failures[position] = outcome
            else:
                records += outcome
                parents += [position] * len(outcome)
        return self.with_data(records, np.array(parents, np.int64), failures)

    def map_records(self, change: Callable[[Record], Record]) -> "Batch":
        """Changes each record, and rejects those for which `change` raises Rejected."""

        def outcome(record: Record) -> list[Record] | Rejected:
            try:
                return [change(record)]
            except Rejected as why:
                return Rejected(why.reason, why.detail)  # without the traceback, which holds pixels

        return self.with_outcomes(map(outcome, self.records()))

    def _reject(self, owner: int, why: Rejected) -> Reject:
        number = None if self.inputs.numbers is None else int(self.inputs.numbers[owner])
        return Reject(int(self.inputs.refs[owner]), number, why.reason, why.detail)
