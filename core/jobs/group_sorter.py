"""The second half of a shuffle on one machine: from staged segments to staged blocks."""

from collections.abc import Iterator, Sequence

from tfshard.core.dataset import shuffle
from tfshard.core.dataset.context import JobContext
from tfshard.core.dataset.pieces import Piece
from tfshard.core.dataset.staging import Staged, Stager, already_staged
from tfshard.core.index.stage import Sink

Groupings = Sequence[tuple[shuffle.Grouping, list[Piece]]]


def spans_of(groupings: Groupings) -> Iterator[tuple[int, range, range]]:
    """What a `GroupSorter` takes: a grouping's number, a range of its segments, and the groups in them."""
    return ((at, *span) for at, (grouping, _) in enumerate(groupings) for span in grouping.spans())


class GroupSorter(Sink):
    def __init__(self, groupings: Groupings, context: JobContext) -> None:
        self._groupings, self._context = groupings, context
        self._files: dict[int, shuffle.SegmentFiles] = {}

    def take(self, items: Iterator[tuple[int, range, range]]) -> list[Staged]:
        return [part for item in items for part in self._staged(*item)]

    def _staged(self, at: int, span: range, groups: range) -> Iterator[Staged]:
        (grouping, pieces), context = self._groupings[at], self._context
        earlier = [already_staged(context, grouping.chunk(group)) for group in groups]
        if all(earlier):
            yield from (part for parts in earlier for part in parts or ())
            return
        if at not in self._files:
            self._files = {at: shuffle.SegmentFiles(pieces)}
        stager = Stager(context)
        for group, blocks in shuffle.local_groups(grouping, self._files[at], span, groups, context):
            for load in shuffle.sorted_loads(grouping, group, blocks, context):
                context.scratch.check()
                yield from stager.add(load)
