"""Any TFRecords in portions that workers can read apart."""

from collections.abc import Iterator, Sequence
from typing import cast

from tfshard.core.base.errors import UsageError, nearest
from tfshard.core.dataset.pieces import PIECE_BYTES, Piece, shard_piece
from tfshard.core.reading.collection import Collection, RecordFile
from tfshard.core.reading.stream import stream
from tfshard.core.records.blocks import Codec, Compression
from tfshard.core.records.framing import Framed

Portion = RecordFile | tuple[Piece, Codec]


def files_in(collection: Collection, splits: Sequence[str]) -> list[RecordFile]:
    """The files of the named splits, or of all."""
    for name in splits:
        if name not in collection.splits:
            known = collection.splits
            raise UsageError(
                f"{collection.root} has no split {name!r}, only {', '.join(known)}.{nearest(name, known)}"
            )
    return [file for name in dict.fromkeys(splits or collection.splits) for file in collection.splits[name]]


def portions(file: RecordFile) -> Iterator[Portion]:
    """A shard is cut between its blocks. A file from elsewhere has none, and stays whole."""
    if file.shard is None or file.index_path is None or not file.path.endswith(f"/{file.shard.path}"):
        yield file
        return
    piece, index = shard_piece(
        file.path.removesuffix(f"/{file.shard.path}"), "", file.shard, with_ledger=False
    )
    codec = Codec(cast(Compression, file.compression))
    yield from ((part, codec) for part in piece.cut(index, -(-piece.raw_bytes // PIECE_BYTES)))


def runs_of(portion: Portion) -> Iterator[Framed]:
    return stream(portion) if isinstance(portion, RecordFile) else iter([portion[0].read_records(portion[1])])
