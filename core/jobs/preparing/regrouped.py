"""Chunks that carry their records, because those were made of many inputs. Chunk 0 has the account of the inputs."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from tfshard.core.base.errors import DataError
from tfshard.core.dataset.chunks import Encoded, RefChunk
from tfshard.core.dataset.tally import RejectRow, Tally
from tfshard.core.jobs.conversion import Encoding, applied
from tfshard.core.records.batch import Batch, Ref
from tfshard.core.steps.step import Step


class Cargo(Protocol):
    """The detail of such a chunk's only ref."""

    def batches(self) -> Iterator[Batch]: ...

    @property
    def tally(self) -> Tally:
        """What it adds to the account."""


@dataclass
class Account:
    """Of some inputs. Each batch's rejects stand under its place in the source."""

    tally: Tally = field(default_factory=Tally)
    rejects: list[tuple[tuple[int, int], list[RejectRow]]] = field(default_factory=list)

    def add(self, batch: Batch, chunk: RefChunk, number: int, unit: str) -> None:
        tally = Encoding(unit, ledger=True).account(batch, chunk.refs)[0]
        self.rejects += [((chunk.number, number), tally.rejects)] * bool(tally.rejects)
        self.tally.add(replace(tally, rejects=[]))

    @classmethod
    def sum(cls, parts: Sequence["Account"], most_rejects: int) -> "Account":
        """Beyond the limit the job fails, so more rejects need not be kept."""
        total, count = cls(), 0
        for part in parts:
            total.tally.add(part.tally)
        for place, rows in sorted(
            (each for part in parts for each in part.rejects), key=lambda each: each[0]
        ):
            if count <= most_rejects:
                total.rejects.append((place, rows))
                count += len(rows)
        return total

    def chunk(self, count: int) -> RefChunk:
        """The first of so many."""
        rows = [row for _, own in self.rejects for row in own]
        tally = replace(self.tally, rejects=rows, accounts=sorted(self.tally.accounts))
        name = name_of(
            repr(
                (
                    sorted(tally.inputs.items()),
                    sorted(tally.repairs.items()),
                    sorted(tally.warnings),
                    rows,
                    tally.accounts,
                )
            ).encode()
        )
        return RefChunk(0, count == 1, [Ref("inputs", name, 0, "", tally)])


def name_of(*parts: bytes | np.ndarray) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(b"%d:" % len(part))
        digest.update(part)  # type: ignore[arg-type]
    return digest.hexdigest()[:32]


def chunk_of(cargo: Cargo, name: str, number: int, count: int, source_size: int) -> RefChunk:
    """`name` changes with the cargo. The chunks after the first share the source's size evenly."""
    size = source_size * number // (count - 1) - source_size * (number - 1) // (count - 1)
    return RefChunk(number, number == count - 1, [Ref("records", name, size, "", cargo, number)])


@dataclass(frozen=True)
class Regrouped:
    """Their reader. The job gives it its `encoding`."""

    steps: Sequence[Step] = ()
    encoding: Encoding = field(default_factory=Encoding)

    def __call__(self, refs: Sequence[Ref]) -> Iterator[Encoded]:
        cargo, ledger = refs[0].detail, self.encoding.ledger
        tally = cargo if isinstance(cargo, Tally) else cargo.tally
        yield Encoded.of(replace(tally, accounts=tally.accounts * ledger))
        encode: Callable[[Batch, Sequence[Ref]], Encoded] = replace(self.encoding, ledger=False)
        for batch in () if isinstance(cargo, Tally) else cargo.batches():
            for step in self.steps:
                batch = applied(step, batch)
            encoded = encode(batch, refs)
            for row in encoded.tally.rejects:
                raise DataError(
                    f"a sequence cannot be stored: {row['detail']}. Leave out that column, or give it another type."
                )
            # Nightly makes all such records anew or keeps them all, so none needs the id of an input.
            ids = np.zeros(len(encoded.records), np.uint64) if ledger else None
            yield replace(encoded, tally=replace(encoded.tally, inputs=Counter()), ids=ids)
