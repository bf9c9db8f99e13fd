"""The splitter that a source uses. For --split-like, the workers read where that dataset has each group."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from tfshard.core.base.errors import DataError, UsageError
from tfshard.core.base.hashing import Hashes, digest
from tfshard.core.base.units import counted
from tfshard.core.index.counts import Counts, storable_text
from tfshard.core.index.flow import HASH, Flow, Summary, joined, report
from tfshard.core.index.grouping import hashes_of, run_starts
from tfshard.core.index.splits import Hashing, Like, Placed, SplitOptions, Splitter
from tfshard.core.index.stratifying import fit_splitter
from tfshard.core.reading.collection import Collection, RecordFile
from tfshard.core.reading.finding import find
from tfshard.core.reading.parsing import to_arrow
from tfshard.core.reading.stream import stream
from tfshard.core.sources.tfrecords.dividing import FILE_NAME, Divider


def splitter_for(
    options: SplitOptions, start: Summary[Any], inputs: Flow[pa.Table], hashing: Hashing = "text"
) -> Summary[Splitter]:
    """`inputs` are those of `fit_splitter`. They are run once if `options.fits`, and otherwise never."""
    if not (like := options.like):
        return fit_splitter(options, start, inputs, hashing)
    plain = Splitter(options, hashing)
    if plain.keys_have_one_class:
        raise UsageError(
            f"the images of {options.split_like} are split by their file names, and rows have none. "
            "Name a column that both have with --group-by."
        )
    files = start.flow(lambda _: _files(like)).spread()
    theirs = files.map(lambda file: _their_groups(plain, *file))
    both = theirs.plus(inputs.map(lambda table: [_our_groups(plain, table)])).grouped().map(_joined).kept()
    counts = both.map(lambda each: [each[0]]).summary(Counts.sum)
    return (
        both.map(lambda each: [[each[1:]]])
        .summary(joined)
        .map(lambda shared, counts: _with_places(plain, shared, counts), counts)
    )


def fingerprint_of(dataset: Collection) -> str:
    shards = {
        name: [file.shard and file.shard.crc32c for file in files] for name, files in dataset.splits.items()
    }
    return digest(shards)


def groups_in(file: RecordFile, splitter: Splitter) -> Iterator[list[str]]:
    """The groups of each run of records in a shard of the dataset. A record may have none."""
    like = splitter.options.like
    assert like
    divider = Divider(Splitter(replace(splitter.options, key=like.feature, group_by=like.pattern)))
    name = like.feature or FILE_NAME
    for records in stream(file):
        table = to_arrow(records)
        if name in table.column_names and table[name].null_count < len(table):
            yield sorted(set(divider.groups(table.select([name]).drop_null(), file.path) or ()))
        report("records read for --split-like", len(records))


def _files(like: Like) -> Iterator[tuple[str, RecordFile]]:
    dataset = find(like.root)
    if fingerprint_of(dataset) != like.fingerprint:
        raise DataError(
            f"{like.root}, which --split-like names, has changed since the job began. Run it again."
        )
    dataset.check()
    return ((split, file) for split, files in dataset.splits.items() for file in files)


_OURS = -1
"""In place of a split, for a group of the source."""


def _table(places: Hashes, code: int, groups: list[str] | None = None) -> pa.Table:
    names = (
        pa.array(map(storable_text, groups), pa.string()) if groups else pa.nulls(len(places), pa.string())
    )
    return pa.table({HASH: places, "code": np.full(len(places), code, np.int32), "group": names})


def _their_groups(splitter: Splitter, split: str, file: RecordFile) -> Iterator[pa.Table]:
    for groups in groups_in(file, splitter):
        yield _table(splitter.places(splitter.hashes(groups), None), splitter.names.index(split), groups)


def _our_groups(splitter: Splitter, inputs: pa.Table) -> pa.Table:
    return _table(np.unique(splitter.places(hashes_of(inputs), None)), _OURS)


def _joined(groups: pa.Table) -> Iterator[tuple[Counts, Hashes, Any]]:
    """With the places and the splits of the groups that both have."""
    groups = groups.sort_by([(HASH, "ascending"), ("code", "ascending")])
    places, codes = hashes_of(groups), groups["code"].to_numpy()
    starts = run_starts(places)
    ends = np.append(starts[1:], len(places)) - 1
    ours, last = codes[starts] == _OURS, codes[ends]
    first = np.minimum.reduceat(np.where(codes == _OURS, codes.max(), codes), starts)
    counts = Counts()
    counts.add("groups", int(ours.sum()))
    counts.add("lacking", int((last == _OURS).sum()))
    parted = first < last
    names = groups["group"].take(ends[parted]).to_pylist()
    counts.add_each("parted", zip(names, first[parted].tolist(), last[parted].tolist(), strict=True))
    shared = ours & (last != _OURS)
    yield counts, places[starts[shared]], last[shared]


def _with_places(splitter: Splitter, shared: list[tuple[Hashes, Any]], counts: Counts) -> Splitter:
    name = str(splitter.options.split_like).rstrip("/").rpartition("/")[2]
    if counts["parted"]:
        group, *splits = counts.first("parted")
        raise DataError(
            f"--split-like cannot follow {name}, which has {counted(counts['parted'], 'group')} in more than "
            f'one split, such as "{group}" in {" and ".join(splitter.names[code] for code in splits)}. '
            "Give a --group-by or a --key that it keeps together."
        )
    if shared:
        places, codes = map(np.concatenate, zip(*shared, strict=True))
        order = np.argsort(places)
        splitter = replace(splitter, placed=Placed(places[order], codes[order]))
    if not counts["lacking"]:
        return splitter
    warning = (
        f"{name} lacks {counts['lacking']:,} of the source's {counted(counts['groups'], 'group')}. "
        "They were split as its own shares and seed would have split them."
    )
    return replace(splitter, warnings=(warning,))
