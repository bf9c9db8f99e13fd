"""How records are packed into shards."""

from dataclasses import dataclass

from tfshard.core.base.errors import UsageError
from tfshard.core.base.settings import Settings, option, parse_size
from tfshard.core.records.blocks import Codec, Compression, Level

# Large enough that opening a shard costs nothing beside reading it, small enough to give many to interleave.
DEFAULT_SHARD_SIZE = 128_000_000


@dataclass(frozen=True)
class ShardOptions(Settings):
    """Shards"""

    shards: int | None = option(
        None, "Shards in each split; fewer if it has fewer records.", metavar="N", minimum=1, unset="by size"
    )
    shard_size: int | None = option(
        None, "The size to aim for on disk.", metavar="SIZE", parse=parse_size, minimum=1, unset="128MB"
    )
    equal_shards: bool = option(False, "Balance shards by records, to within one, instead of by bytes.")
    compression: Compression = option("gzip", "How shards are compressed.")
    level: Level = option("fast", "How hard gzip works.")

    def check(self) -> None:
        if self.shards and self.shard_size:
            raise UsageError("--shards and --shard-size both set the shard count. Give one of them.")

    @property
    def codec(self) -> Codec:
        return Codec(self.compression, self.level)
