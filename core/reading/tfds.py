"""What the metadata of TensorFlow Datasets says of the records beside it: their label, types and shapes."""

import contextlib
import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tfshard.core import storage
from tfshard.core.base.documents import parse_json
from tfshard.core.base.features import DTYPE, Encoding, Feature, Features, Shape
from tfshard.core.base.text import text_of
from tfshard.core.index.classes import Classes
from tfshard.core.reading.labels import MAX_CLASSES, MAX_SIDECAR_BYTES
from tfshard.core.storage import File

UNUSED = "unused {}"
"""What an export calls an id that has no class, since a ClassLabel can have no gap."""

_MALFORMED = (LookupError, TypeError, ValueError, AttributeError, RecursionError)
_STORED_AS = {"int64": "int64", "float": "float32"}


@dataclass(frozen=True)
class _Leaf:
    """`outer` has the lengths of the sequences that it lies in."""

    kind: str
    content: dict[str, Any]
    outer: Shape

    @property
    def dims(self) -> Shape:
        own = self.content.get("shape", {}).get("dimensions", ())
        return (*self.outer, *(None if int(size) < 0 else int(size) for size in own))


@dataclass(frozen=True)
class TfdsMetadata:
    label: str | None
    leaves: dict[str, _Leaf]

    @classmethod
    def among(cls, others: Sequence[File]) -> "TfdsMetadata | None":
        documents: dict[str, Any] = {}
        for file in others:
            name = posixpath.basename(file.name)
            if name in ("dataset_info.json", "features.json") and file.size <= MAX_SIDECAR_BYTES:
                with contextlib.suppress(ValueError):
                    documents[name] = parse_json(text_of(storage.read(file.path)))
        label, leaves, info = None, {}, documents.get("dataset_info.json")
        with contextlib.suppress(*_MALFORMED):
            leaves = dict(_leaves("", documents["features.json"], ()))
        if not leaves and not (
            isinstance(info, dict) and {"moduleName", "fileFormat", "supervisedKeys"} & set(info)
        ):
            return None
        with contextlib.suppress(*_MALFORMED):
            keys = documents["dataset_info.json"]["supervisedKeys"]
            label = str(keys.get("output") or keys["tuple"]["items"][1]["featureKey"])
        return cls(label, leaves)

    def classes(self, label: str | None) -> Classes:
        """Named by their digits."""
        count = 0
        with contextlib.suppress(*_MALFORMED):
            count = int(self.leaves[label or ""].content["numClasses"])
        return Classes().with_ids({number: str(number) for number in range(min(count, MAX_CLASSES))})

    def described(self, features: Features) -> Features:
        """Those of `features` that it knows better than their values can tell."""
        known = {}
        for name, feature in features.items():
            # An array with several dimensions of unknown length is stored as NAME/value beside NAME/shape.
            leaf = self.leaves.get(name) or self.leaves.get(name.removesuffix("/value"))
            with contextlib.suppress(*_MALFORMED):
                if (
                    leaf
                    and not feature.sequence
                    and (better := _described(feature, leaf, name in self.leaves))
                ):
                    known[name] = better
        return known


def _leaves(path: str, node: dict[str, Any], outer: Shape) -> Iterator[tuple[str, _Leaf]]:
    if "featuresDict" in node:
        for name, child in node["featuresDict"]["features"].items():
            yield from _leaves(posixpath.join(path, name), child, outer)
    elif "sequence" in node:
        length = int(node["sequence"].get("length", 0))
        yield from _leaves(path, node["sequence"]["feature"], (*outer, length if length > 0 else None))
    elif "video" in node:
        yield path, _Leaf("image", node["video"], outer)
    else:
        kinds = node.keys() & {"tensor", "image", "boundingBox", "audio", "classLabel"}
        yield from ((path, _Leaf(kind, node[kind], outer)) for kind in kinds)


def _described(feature: Feature, leaf: _Leaf, alone: bool) -> Feature | None:
    dims, dtype = leaf.dims, str(leaf.content.get("dtype"))
    if not re.fullmatch(DTYPE, dtype) or (leaf.outer and not alone):
        return None
    if leaf.kind == "image":
        several = len(dims) == 4 and feature.type == "bytes" and dtype in ("uint8", "uint16")
        return replace(feature, shape=(None,), dtype=dtype, dims=dims, encoding="images") if several else None
    if alone and dims.count(None) > 1:
        return None
    encoding: Encoding = "numbers"
    if feature.type == "bytes":
        if (stated := str(leaf.content.get("encoding")).lower()) not in ("bytes", "zlib"):
            return None
        encoding = "zlib" if stated == "zlib" else "raw"
    elif len(dims) < 2 and dtype == _STORED_AS[feature.type]:
        return None
    shape = (None,) if None in (leaf.outer if feature.type == "bytes" else dims) else feature.shape
    return replace(feature, shape=shape, content=None, dtype=dtype, dims=dims, encoding=encoding)
