"""The manifest, whose presence is what makes a folder a dataset."""

import json
import posixpath
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from tfshard.core import storage
from tfshard.core.base.documents import parse_json
from tfshard.core.base.errors import DamagedFile, DataError
from tfshard.core.base.features import Feature, Features
from tfshard.core.dataset.manifest_form import check_form
from tfshard.core.index.classes import Classes

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
LATEST = "LATEST"
"""Stands in a nightly root where a dataset has its manifest, and names the latest version."""
META = "_meta"
REJECTS = f"{META}/rejected.jsonl"
RUN = f"{META}/run.json"
ACCOUNTS = f"{META}/inputs.ledger"
SCHEMA = "schema.pbtxt"
COLUMNS = "columns.json"
FITTED = "fitted.json"
VOCABULARY, TOKENIZER = "vocabulary-", "tokenizer."
"""How the names of the files that FITTED refers to begin."""
WORK = "_work"
"""Exists while a job is writing to the folder, and after one that did not finish."""
MARKER = f"{WORK}/tfshard-job.json"
FIRST_RELEASE_LIST = f"{WORK}/commit.json"
"""Where the first release began a commit by listing the files that it would replace."""
LEASE = "_lease.json"


@dataclass(frozen=True)
class Shard:
    """`path` is relative to the dataset; `crc32c`, in hexadecimal, is that of the whole file."""

    path: str
    records: int
    bytes: int
    crc32c: str
    raw_bytes: int = 0

    @property
    def index_path(self) -> str:
        return self._meta("index")

    @property
    def ledger_path(self) -> str:
        return self._meta("ledger")

    def _meta(self, suffix: str) -> str:
        folder, name = posixpath.split(self.path)
        return posixpath.join(folder, META, f"{name}.{suffix}")


@dataclass(frozen=True)
class SplitEntry:
    """`class_counts` follows the manifest's classes; for detection it counts objects. `tokens` leaves out padding."""

    shards: tuple[Shard, ...]
    class_counts: tuple[int, ...] = ()
    tokens: int | None = None

    @property
    def records(self) -> int:
        return sum(shard.records for shard in self.shards)

    @property
    def bytes(self) -> int:
        return sum(shard.bytes for shard in self.shards)


@dataclass(frozen=True)
class InputCounts:
    read: int = 0
    converted: int = 0
    rejected: int = 0
    filtered: int = 0


@dataclass(frozen=True)
class Manifest:
    """Attributes:
    label: The feature that holds the label.
    repairs: How many of each kind were made.
    rejects: How many inputs were rejected for each reason.
    files: The dataset's other files, besides the shards and their indexes and ledgers.
    foreign: Present when the shards are someone else's files, which have no blocks: what `index` noted.
    mask_classes: What the values of its segmentation masks stand for.
    """

    compression: str
    splits: Mapping[str, SplitEntry]
    features: Features
    classes: Classes = field(default_factory=Classes)
    label: str | None = None
    inputs: InputCounts = field(default_factory=InputCounts)
    repairs: Mapping[str, int] = field(default_factory=dict)
    rejects: Mapping[str, int] = field(default_factory=dict)
    recipe: Mapping[str, Any] = field(default_factory=dict)
    files: tuple[str, ...] = ()
    foreign: Mapping[str, Any] | None = None
    mask_classes: Classes = field(default_factory=Classes)

    @property
    def records(self) -> int:
        return sum(split.records for split in self.splits.values())

    @property
    def shards(self) -> list[Shard]:
        return [shard for split in self.splits.values() for shard in split.shards]

    @property
    def all_files(self) -> list[str]:
        """Every file of the dataset but its manifest."""
        names = list(self.files)
        with_ledgers = any(posixpath.basename(ACCOUNTS) in name for name in names)
        for shard in self.shards:
            names += [shard.path, shard.index_path, *[shard.ledger_path] * with_ledgers]
        return names

    @property
    def is_interim(self) -> bool:
        """It names the shards where they were assembled, because their job has not finished its commit."""
        return self.foreign is None and any(shard.path.startswith(f"{WORK}/") for shard in self.shards)

    def to_bytes(self) -> bytes:
        splits = {
            name: {"records": split.records, "class_counts": split.class_counts}
            | ({} if split.tokens is None else {"tokens": split.tokens})
            | {"shards": [asdict(shard) for shard in split.shards]}
            for name, split in self.splits.items()
        }
        document = {
            "format": "tfshard",
            "format_version": FORMAT_VERSION,
            "compression": self.compression,
            "records": self.records,
            "features": {name: feature.to_json() for name, feature in self.features.items()},
            "label": self.label,
            "classes": self.classes.names,
            "class_ids": self.classes.ids,
            **({"mask_classes": self.mask_classes.id_of} if self.mask_classes else {}),
            "splits": splits,
            "inputs": asdict(self.inputs),
            "repairs": dict(sorted(self.repairs.items())),
            "rejects": dict(sorted(self.rejects.items())),
            "recipe": self.recipe,
            "files": self.files,
        } | ({} if self.foreign is None else {"foreign": self.foreign})
        return (json.dumps(document, indent=1) + "\n").encode()


def prepares_rows(name: str) -> bool:
    """Whether one of a dataset's files tells how raw rows become its records."""
    return name in (COLUMNS, FITTED) or name.startswith((VOCABULARY, TOKENIZER))


def read_manifest(folder: str) -> Manifest | None:
    """The folder's manifest; None if it has none, or only some other program's file of that name."""
    path = storage.join(folder, MANIFEST)
    if (content := storage.read_if_there(path)) is None:
        return None
    try:
        document = parse_json(content)
        if not isinstance(document, dict) or document.get("format") != "tfshard":
            return None
        if type(version := document.get("format_version")) is not int:
            raise ValueError("it has no format_version")
        if version <= FORMAT_VERSION:
            check_form(document)
            return _parse(document)
    except ValueError as error:
        cause = str(error).rstrip(".")
        raise DamagedFile(
            f"{path} is damaged: {cause}. Restore it, or convert again into a new folder. "
            "If it is only an index, delete it."
        ) from None
    raise DataError(
        f"{path} has format_version {version}, and this tfshard reads up to {FORMAT_VERSION}. Upgrade tfshard."
    )


def _parse(document: dict[str, Any]) -> Manifest:
    names = tuple(document["classes"])
    return Manifest(
        compression=document["compression"],
        splits={name: _parse_split(split) for name, split in document["splits"].items()},
        features={name: Feature.from_json(feature) for name, feature in document["features"].items()},
        classes=Classes(names, tuple(document.get("class_ids", range(len(names))))),
        label=document.get("label"),
        inputs=InputCounts(*(document["inputs"][key] for key in asdict(InputCounts()))),
        repairs=document.get("repairs", {}),
        rejects=document.get("rejects", {}),
        recipe=document["recipe"],
        files=tuple(document.get("files", ())),
        foreign=document.get("foreign"),
        mask_classes=Classes.from_ids(document.get("mask_classes", {})),
    )


def _parse_split(split: dict[str, Any]) -> SplitEntry:
    shards = (
        Shard(s["path"], s["records"], s["bytes"], s["crc32c"], s.get("raw_bytes", 0))
        for s in split["shards"]
    )
    return SplitEntry(tuple(shards), tuple(split.get("class_counts", ())), split.get("tokens"))
