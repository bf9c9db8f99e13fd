"""What a manifest must look like for the rest of tfshard to trust it. Keys that are not named here may be added."""

import posixpath
from typing import Annotated, Any, Literal, NotRequired, TypedDict

import msgspec

from tfshard.core.base.features import DTYPE, Content, Encoding, FeatureType, LogicalType, Medium

_Count = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]
_Id = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]
_Size = Annotated[int, msgspec.Meta(ge=0, le=2**31 - 1)]
_Shape = Annotated[list[_Size | None], msgspec.Meta(max_length=32)]
_Compression = Literal["none", "gzip", "zlib"]

_SMALLEST_RECORD = 16
_DEFLATE_AT_BEST = 1032


class _Feature(TypedDict):
    type: FeatureType
    shape: Annotated[list[_Size | None], msgspec.Meta(max_length=1)]
    optional: NotRequired[bool]
    content: NotRequired[Content | None]
    dtype: NotRequired[Annotated[str, msgspec.Meta(pattern=rf"^({DTYPE})\Z")] | None]
    dims: NotRequired[_Shape | None]
    sequence: NotRequired[bool]
    encoding: NotRequired[Encoding]
    logical_type: NotRequired[LogicalType]
    vocabulary_size: NotRequired[_Count]
    medium: NotRequired[Medium]
    sample_rate: NotRequired[_Count]


class _Shard(TypedDict):
    path: str
    records: _Count
    bytes: _Count
    crc32c: Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{8}\Z")]
    raw_bytes: NotRequired[_Count]


class _Split(TypedDict):
    records: _Count
    class_counts: NotRequired[list[_Id]]
    tokens: NotRequired[_Count]
    shards: list[_Shard]


class _Inputs(TypedDict):
    read: _Count
    converted: _Count
    rejected: _Count
    filtered: _Count


class _Step(TypedDict):
    step: str


class _Recipe(TypedDict):
    steps: NotRequired[list[_Step]]


class _ForeignFile(TypedDict):
    stamp: str
    compression: _Compression


class _Foreign(TypedDict):
    kind: str
    layout: str | None
    files: dict[str, _ForeignFile]


class _Manifest(TypedDict):
    compression: _Compression
    records: _Count
    features: dict[str, _Feature]
    label: NotRequired[str | None]
    classes: list[str | int | float]
    class_ids: NotRequired[list[_Id]]
    mask_classes: NotRequired[dict[str, Annotated[int, msgspec.Meta(ge=0, le=65535)]]]
    splits: dict[str, _Split]
    inputs: _Inputs
    repairs: NotRequired[dict[str, _Count]]
    rejects: NotRequired[dict[str, _Count]]
    recipe: _Recipe
    files: NotRequired[list[str]]
    foreign: NotRequired[_Foreign]


def check_form(document: dict[str, Any]) -> None:
    """Raises ValueError with the cause."""
    if missing := sorted(_Manifest.__required_keys__ - document.keys()):
        raise ValueError(f"it lacks {missing[0]!r}")
    try:
        msgspec.convert(document, _Manifest)
    except msgspec.ValidationError as error:
        raise ValueError(str(error).replace(" - at `$.", " at `")[:300]) from None
    _check_classes(document)
    for name, feature in document["features"].items():
        decodes = feature.get("dtype") and (feature.get("encoding") == "numbers") == (
            feature["type"] != "bytes"
        )
        axes = {"audio": 2, "video": 3}.get(feature.get("medium"), 4)
        is_medium = feature["type"] == "bytes" and len(feature.get("dims") or ()) == axes
        if (
            ("encoding" in feature and not decodes)
            or ("logical_type" in feature and feature["type"] != "int64")
            or ("medium" in feature and not is_medium)
        ):
            raise ValueError(f"its feature {name[:200]!r} cannot be decoded as it says")
    paths = [shard["path"] for split in document["splits"].values() for shard in split["shards"]]
    listed = [*paths, *document.get("files", ())]
    if len(set(map(inside, listed))) < len(listed):
        raise ValueError("it lists a file twice")
    for name, split in document["splits"].items():
        _check_split(name, split, "foreign" in document)
    total = sum(split["records"] for split in document["splits"].values())
    if total != document["records"]:
        raise ValueError(f"it says {document['records']} records, and its splits add up to {total}")
    if not paths:
        raise ValueError("it lists no shard")
    if document["compression"] == "zlib" and "foreign" not in document:
        raise ValueError("a dataset's compression is gzip or none")


def inside(path: str) -> str:
    if not path or posixpath.isabs(path) or ".." in path.split("/") or "://" in path or "\0" in path:
        raise ValueError(f"the path {path[:200]!r} leads out of the dataset's folder")
    return path


def _check_classes(document: dict[str, Any]) -> None:
    count, label = len(document["classes"]), document.get("label")
    ids = document.get("class_ids", range(count))
    if not len(ids) == len(set(ids)) == count:
        raise ValueError(f"it has {count} classes, and {len(set(ids))} different ids for them")
    if label is not None and label not in document["features"]:
        raise ValueError(f"its label {label[:200]!r} is not one of its features")
    for name, split in document["splits"].items():
        if len(split.get("class_counts", ())) not in (0, count):
            raise ValueError(f"it has {count} classes, and counts {len(split['class_counts'])} in {name}")


def _check_split(name: str, split: dict[str, Any], foreign: bool) -> None:
    total = sum(shard["records"] for shard in split["shards"])
    if total != split["records"]:
        raise ValueError(f"it says {split['records']} records in {name}, whose shards add up to {total}")
    if not foreign and not (split["shards"] and all(shard["records"] for shard in split["shards"])):
        raise ValueError(f"the split {name} has a shard with no record, or no shard")
    for shard in split["shards"]:
        if (
            max(shard["records"] * _SMALLEST_RECORD, shard.get("raw_bytes", 0))
            > shard["bytes"] * _DEFLATE_AT_BEST
        ):
            raise ValueError(
                f"{shard['path']} cannot hold {shard['records']:,} records in {shard['bytes']:,} bytes"
            )
