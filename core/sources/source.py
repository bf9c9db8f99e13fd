"""What every source has in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tfshard.core.dataset.chunks import Encoded
from tfshard.core.dataset.ledger import ref_id
from tfshard.core.dataset.tally import Tally
from tfshard.core.index.classes import Classes
from tfshard.core.records.batch import Batch, Ref
from tfshard.core.steps.step import Step

Reader = Callable[[Sequence[Ref]], Iterator[Batch] | Iterator[Encoded]]
"""Reads a chunk: any of the source's refs, in the order given.

It travels in the job graph, so it is small and pickles, and several threads call it at once. Its batches
are bounded in decoded bytes, and their cut depends on the refs alone.
"""


@dataclass(frozen=True)
class SourceInfo:
    """What is known of a source before it is read.

    Attributes:
        format: Its name under --format.
        size: Its bytes: the sum of its refs' sizes.
        unit: What `Inputs.numbers` count.
        label: The feature that holds the label, if there is one.
        open_classes: Each whole number that the label takes is a class, also if `classes` lacks it.
        resolved: JSON values that were detected and that shape every record, such as column types. A change
            voids staged work, so it must stay the same when more files of the same kind are added.
        files: More files for the dataset's folder, by name.
        shuffle_records: The records are to be shuffled, and the order of the refs cannot do it.
        notes: Lines for the summary that say what was detected or left out.
        encoded: Its reader gives records that are already encoded, so no step can run.
        carried: What is known of the records that its reader will not count.
    """

    format: str
    size: int
    unit: str = "line"
    label: str | None = None
    classes: Classes = field(default_factory=Classes)
    open_classes: bool = False
    resolved: Mapping[str, Any] = field(default_factory=dict)
    files: Mapping[str, bytes] = field(default_factory=dict)
    shuffle_records: bool = False
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    encoded: bool = False
    carried: Tally = field(default_factory=Tally)


class Source(ABC):
    """An opened source. It pickles, because on a cluster a worker calls `refs`."""

    info: SourceInfo
    reader: Reader

    @abstractmethod
    def refs(self) -> Iterator[Ref]:
        """Every ref in output order, with --limit applied. Locally, workers read while this still runs."""

    def chain(self, steps: Sequence[Step]) -> Sequence[Step]:
        """The user's steps with those that this kind of source needs before and after them."""
        return steps

    def revised(self, hint: Any) -> "Source":
        """This source, corrected by the hint of a SchemaWidened or by an earlier night's `info.resolved`."""
        return self

    def origins(self) -> Iterator[Ref]:
        """One ref for each key, found without reading any data."""
        return self.refs()

    def refs_of(self, ids: Container[int]) -> Iterator[Ref]:
        """The refs that have one of these ledger ids."""
        return (ref for ref in self.refs() if ref_id(ref) in ids)
