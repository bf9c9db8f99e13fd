"""The steps that one worker does alone, for 100 million records in a million chunks and 10,000 shards.

The steps are the job's own functions, each in a process of its own.
Only the data is simulated: no staged file exists, and each shard is an empty file.
"""

import pickle
import sys
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from benchmarks.measure import run, scratch
from benchmarks.results import Table, whole
from tfshard.core.base.features import Feature
from tfshard.core.base.hashing import digest
from tfshard.core.dataset.chunks import chunks_in_order
from tfshard.core.dataset.commit import Claim, commit
from tfshard.core.dataset.context import JobContext
from tfshard.core.dataset.draft import Outline, draft
from tfshard.core.dataset.gathering import Pack, unpacked
from tfshard.core.dataset.manifest import Shard, read_manifest
from tfshard.core.dataset.options import ShardOptions
from tfshard.core.dataset.pieces import Piece, Span
from tfshard.core.dataset.scratch import Scratch
from tfshard.core.dataset.staging import Place, Staged
from tfshard.core.dataset.tally import Tally
from tfshard.core.records.batch import Ref

CHUNKS = 1_000_000
CHUNK_BYTES = 8_000_000
SPLITS = {"train": 90, "validation": 10}
FEATURES = {f"column{number}": Feature("int64") for number in range(40)}
# As many as one bundle of a cluster's worker is likely to hold.
PARTS_A_PACK = 100


def work_in(folder: Path, chunks: int) -> JobContext:
    taken = Scratch.at(str(folder / "out"))
    taken.take()
    return JobContext(taken, ShardOptions(shards=max(chunks // 100 // len(SPLITS), 1)))


def plan(folder: Path, chunks: int) -> str:
    def refs() -> Iterator[Ref]:
        for number in range(chunks):
            name = f"part-{number // 100:05}.csv"
            yield Ref(name, "800000000:1", CHUNK_BYTES, f"gs://bucket/source/{name}", number, number % 100)

    made = sum(1 for _ in chunks_in_order(refs(), chunks * CHUNK_BYTES))
    return f"{made:,} chunks"


def staged(number: int, chunks: int) -> Staged:
    def path(part: object) -> str:
        return f"gs://bucket/datasets/name/_work/staged/0-{number}-0-{name}-{part}.{digest(name, part)[:16]}"

    name, pieces = digest(number), []
    indexes = path("index")
    for at, (split, records) in enumerate(SPLITS.items()):
        size = records * 80_000 + number % 1000
        data, index = Span(path(at), 0, size), Span(indexes, at * 360, 360)
        pieces.append(Piece(split, records, size + 999, data, index))
    labels = {split: Counter({number % 1000: records}) for split, records in SPLITS.items()}
    tally = Tally(100, Counter(read=100, converted=100), labels=labels, features=FEATURES)
    return Staged(Place(0, number, 0, 2, True, number == chunks - 1), tuple(pieces), tally)


def pack(folder: Path, chunks: int) -> str:
    """On a cluster the workers share this, each for its own bundles."""
    count = -(-chunks // PARTS_A_PACK)
    packs = [
        Pack(staged(number, chunks) for number in range(first, chunks, count)).to_bytes()
        for first in range(count)
    ]
    (folder / "packs").write_bytes(pickle.dumps(packs))
    return f"{sum(map(len, packs)) / 1e6:,.0f} MB for the one worker"


def lay_out(folder: Path, chunks: int) -> str:
    parts = unpacked(pickle.loads((folder / "packs").read_bytes()))
    made, plans = draft(parts, [0], Outline(open_classes=True), work_in(folder, chunks))
    largest = max(len(pickle.dumps(each)) for each in plans)
    shards = [Shard(each.name, each.records, each.records * 80_000, "00000000") for each in plans]
    (folder / "draft").write_bytes(pickle.dumps((made, shards)))
    return f"{len(plans):,} shards, whose plans take up to {largest / 1e3:.0f} kB"


def publish(folder: Path, chunks: int) -> str:
    made, shards = pickle.loads((folder / "draft").read_bytes())
    context = work_in(folder, chunks)
    commit(made.with_shards(shards), made.folder, context, Claim("command", None))
    manifest = read_manifest(context.output)
    assert manifest
    assert manifest.records == chunks * 100
    return f"{manifest.records:,} records in a manifest of {len(manifest.to_bytes()) / 1e6:.1f} MB"


STEPS = {step.__name__: step for step in (plan, pack, lay_out, publish)}


def lone_steps() -> Iterator[Table]:
    rows = []
    with scratch() as folder:
        for name in STEPS:
            if name == "publish":
                made, shards = pickle.loads((folder / "draft").read_bytes())
                signed = Scratch.at(str(folder / "out")).signed
                assembled = [replace(shard, path=signed(shard.path)) for shard in shards]
                for path in (path for shard in assembled for path in (shard.path, shard.index_path)):
                    Path(made.folder, path).touch()
            step = run(sys.executable, "-m", "benchmarks.cluster_scale", name, folder)
            seconds, result = step.stdout.strip().split(" ", 1)
            rows.append((name.replace("_", " "), whole(float(seconds)), whole(step.peak_bytes / 1e6), result))
    yield Table("lone steps", ("step", "seconds", "peak MB", "result"), rows)


if __name__ == "__main__":
    started = time.perf_counter()
    outcome = STEPS[sys.argv[1]](Path(sys.argv[2]), CHUNKS)
    print(f"{time.perf_counter() - started:.1f} {outcome}")
