"""What every source has in common."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol

import pyarrow as pa

from tfshard.core.dataset.chunks import Encoded, RefChunk
from tfshard.core.dataset.tally import Tally
from tfshard.core.index.classes import Classes
from tfshard.core.index.flow import Flow, Summary
from tfshard.core.index.listing import Listed, Listing
from tfshard.core.records.batch import Batch, Ref
from tfshard.core.sources.options import SourceSettings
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
        decoded: A user's own code makes its records.
        sized: Its `size` is real, and not only a measure of work.
        carried: What is known of the records that its reader will not count.
        masks: The features that hold masks of class ids.
        mask_classes: What their values stand for.
        columns: Features that some or all of its records have, as far as they are known.
        named_in_records: The names of its classes stand beside their ids, and nowhere else.
        made_with: The recipe that its records have been through already.
        spanning: The flag, if any, under which a record depends on other inputs than its own.
        texts: Those of a table's `columns` that hold text.
        transient: Those that are read only to make sequences.
        refused: The flags for tables that this source does not take, and that no warning may advise.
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
    decoded: bool = False
    sized: bool = True
    masks: tuple[str, ...] = ()
    mask_classes: Classes = field(default_factory=Classes)
    columns: tuple[str, ...] = ()
    named_in_records: bool = False
    made_with: Mapping[str, Any] = field(default_factory=dict)
    spanning: str | None = None
    texts: tuple[str, ...] = ()
    transient: tuple[str, ...] = ()
    refused: tuple[str, ...] = ()


@dataclass(frozen=True)
class Contents:
    """Attributes:
    closing_steps: Run after the user's own, and turn what the reader gave into features.
    quick_reader: It may give the records that `reader` and all the steps would, in a batch that is `finished`.
    opening_steps: Run between the edits and the user's steps, and make what those steps take.
    last_steps: Run after all others, on features.
    """

    info: SourceInfo
    reader: Reader
    closing_steps: tuple[Step, ...] = ()
    quick_reader: Reader | None = None
    opening_steps: tuple[Step, ...] = ()
    last_steps: tuple[Step, ...] = ()


class Index(Protocol):
    """A source that the workers have scanned."""

    @property
    def contents(self) -> Summary[Contents]: ...

    def origins(self) -> Flow[pa.Table]:
        """Rows of `ROW`, one for each key, with its ledger `id` as one more column."""

    def chunks(self, only: Flow[pa.Table] | None = None) -> Flow[RefChunk]:
        """Of all the source, or of `only` some rows of `origins`."""


class Source(Protocol):
    """A kind of source: it finds and reads. Derive from `ItemSource`, or give a `RangeIndex`: they do the rest.

    It travels inside the functions of a flow, so it holds nothing but its format and its settings.
    """

    formats: ClassVar[tuple[str, ...]]
    format: str
    settings: SourceSettings

    def __init__(self, format: str, settings: SourceSettings) -> None:
        self.format, self.settings = format, settings

    @classmethod
    def detect(cls, listings: Sequence[Listing], settings: SourceSettings) -> str | None:
        """Which of its `formats` a sample looks like, if any."""

    @property
    def description(self) -> str:
        """Completes "--flag does not apply to ..."."""

    @property
    def lists_files(self) -> bool:
        """Whether each of its rows names a file that planning must find."""
        return False

    def options(self) -> Collection[str]:
        """The flags that it takes, of those that say how to read. Any other is refused."""

    def advice(self, flag: str) -> str:
        """What to do about a flag that it does not take."""
        return "Leave it out."

    def settle(self, listings: Sequence[Listing]) -> None:
        """Decides what its format leaves open, and refuses what it cannot do. It comes before `options`."""
        return

    def check(self, listings: Sequence[Listing]) -> None:
        """Raises what a sample shows to be wrong already, before a job is sent to a cluster."""
        return

    def index(self, listed: Listed, hints: Sequence[Any] = ()) -> Index:
        """Builds flows and nothing else. `hints` are those of SchemaWidened, or an earlier night's `resolved`."""
