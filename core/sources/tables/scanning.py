"""The pass over all rows that some options need before the first record can be written.

One pass finds the words of a text label, the keys that the splitter is fitted to, and any type that the sample
got wrong. Such a type voids the rest, so the pass is then repeated.
"""

import json
import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from tfshard.core.index.flow import report
from tfshard.core.sources.range_source import Cut
from tfshard.core.sources.tables.dividing import Divider
from tfshard.core.sources.tables.labels import Words
from tfshard.core.sources.tables.reader import rows_and_widenings
from tfshard.core.sources.tables.schema import Schema, hint_of
from tfshard.core.sources.tables.shaping import Shaping


@dataclass(frozen=True)
class Findings:
    """`widenings` has each distinct hint for `Schema.widened`, as JSON, with the first place that gave it."""

    words: Words = field(default_factory=Words)
    widenings: Mapping[str, bytes] = field(default_factory=dict)

    @classmethod
    def sum(cls, parts: list["Findings"]) -> "Findings":
        widenings: dict[str, bytes] = {}
        for hint, place in (pair for part in parts for pair in part.widenings.items()):
            widenings[hint] = min(place, widenings.get(hint, place))
        return cls(Words.sum([part.words for part in parts]), widenings)

    @property
    def hints(self) -> list[Any]:
        """In the order of the source, which becomes that of new columns."""
        return [json.loads(hint) for hint in sorted(self.widenings, key=self.widenings.__getitem__)]


@dataclass(frozen=True)
class Scan:
    """Attributes:
    label: Gives the label alone, if its words are wanted.
    divider: If the splitter is to be fitted.
    """

    schema: Schema
    label: Shaping | None
    divider: Divider | None

    def __call__(self, cut: Cut) -> Iterator[Findings | pa.Table]:
        """The tables are the splitter's inputs."""
        tasks = (ref.detail for ref in cut.refs)
        read = ((task.input, *each) for task in tasks for each in rows_and_widenings(self.schema, task))
        for at, (input, rows, found) in enumerate(read):
            report("rows read", rows.count)
            place = struct.pack(">3I", cut.section, cut.part, at)
            if found:
                yield Findings(widenings={json.dumps(hint_of(found)): place})
                continue
            if self.label and len(rows.numbers):
                yield Findings(Words.of(self.label(rows).column(0).chunk(0)))
            if self.divider:
                yield self.divider.inputs(rows, input.split, place)
