"""What a dataset's features look like. The schema is merged from what was really written."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from tfshard.core.base.errors import DataError

Shape = tuple[int | None, ...]
FeatureType = Literal["int64", "float", "bytes"]
Content = Literal["text", "image", "mask", "array"]
Encoding = Literal["numbers", "raw", "zlib", "tensor", "images"]
Medium = Literal["audio", "video", "volume", "volume mask"]
LogicalType = Literal["bool", "date", "time", "timestamp", "timestamp_utc", "duration"]
DTYPE = r"bool|u?int(8|16|32|64)|float(16|32|64|128)|complex(64|128|256)"


@dataclass(frozen=True)
class Feature:
    """One feature of the records.

    Attributes:
        type: The kind of list in the Example.
        shape: `()` for one value, `(n,)` for always n, `(None,)` for any number.
        optional: Some records lack it.
        content: What bytes hold: UTF-8 `text`, an encoded `image`, a PNG `mask`, or a little-endian `array`.
        dtype: The NumPy type of the decoded values, where the stored type does not say.
        dims: The decoded shape of an image, mask or array; None for a dimension that varies.
        sequence: It is one of a SequenceExample's feature lists, and `shape` is that of one step.
        encoding: How the values of another tool's feature stand for one array of `dtype` and `dims`: as its
            `numbers`, as `raw` or `zlib` bytes, as a serialized `tensor`, or as encoded `images`.
        logical_type: What its integers were in the source. Dates are in days, and times in microseconds.
        vocabulary_size: Its integers are ids below this number, which is the size of an embedding for them.
        medium: It is a WAV file of samples x channels; a list of frames, each of which has `dims`; or an array of
            slices x height x width x channels.
        sample_rate: That of its sound, if all records agree.
    """

    type: FeatureType
    shape: Shape = ()
    optional: bool = False
    content: Content | None = None
    dtype: str | None = None
    dims: Shape | None = None
    sequence: bool = False
    encoding: Encoding | None = None
    logical_type: LogicalType | None = None
    vocabulary_size: int | None = None
    medium: Medium | None = None
    sample_rate: int | None = None

    def to_json(self) -> dict[str, Any]:
        extras = {
            "optional": self.optional or None,
            "content": self.content,
            "dtype": self.dtype,
            "dims": None if self.dims is None else list(self.dims),
            "sequence": self.sequence or None,
            "encoding": self.encoding,
            "logical_type": self.logical_type,
            "vocabulary_size": self.vocabulary_size,
            "medium": self.medium,
            "sample_rate": self.sample_rate,
        }
        return {"type": self.type, "shape": list(self.shape)} | {
            k: v for k, v in extras.items() if v is not None
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Feature":
        dims = data.get("dims")
        return cls(
            data["type"],
            tuple(data["shape"]),
            data.get("optional", False),
            data.get("content"),
            data.get("dtype"),
            None if dims is None else tuple(dims),
            data.get("sequence", False),
            data.get("encoding"),
            data.get("logical_type"),
            data.get("vocabulary_size"),
            data.get("medium"),
            data.get("sample_rate"),
        )

    def meaning(self, other: "Feature") -> "Feature":
        """Stored as this one is, and decoded as `other` is."""
        return replace(other, shape=self.shape, optional=self.optional, content=other.content or self.content)


Features = dict[str, Feature]


def merge_features(first: Mapping[str, Feature], second: Mapping[str, Feature]) -> Features:
    """The schema of two non-empty sets of records together, in name order."""
    return {
        name: _merge(name, first[name], second[name])
        if name in first and name in second
        else replace(first.get(name) or second[name], optional=True)
        for name in sorted(first.keys() | second.keys())
    }


def declare(features: Features, name: str, feature: Feature) -> None:
    """Adds what one more record holds under a name."""
    features[name] = _merge(name, features[name], feature) if name in features else feature


def merge_dims(first: Shape | None, second: Shape | None) -> Shape | None:
    if first is None or second is None or len(first) != len(second):
        return None
    return tuple(a if a == b else None for a, b in zip(first, second, strict=True))


def _merge(name: str, first: Feature, second: Feature) -> Feature:
    if first == second:
        return first
    # Raw bytes of two dtypes could not be told apart again.
    raw_clash = first.content == second.content == "array" and first.dtype != second.dtype
    if first.type != second.type or first.sequence != second.sequence or raw_clash:
        one, other = sorted(
            f"{f.dtype if raw_clash else f.type}{' steps' * f.sequence}" for f in (first, second)
        )
        of_files = raw_clash and (first.medium == "volume" or name.endswith(("/encoded", "_raw")))
        way_out = "give --dtype float32" if of_files else "convert its values to one of them"
        raise DataError(
            f'feature "{name}" holds {one} in some records and {other} in others. A feature needs one type: {way_out}.'
        )
    agreed: dict[str, Any] = {
        fact: getattr(first, fact) if getattr(first, fact) == getattr(second, fact) else None
        for fact in ("content", "dtype", "logical_type", "vocabulary_size", "medium", "sample_rate")
    }
    return replace(
        first,
        shape=first.shape if first.shape == second.shape else (None,),
        optional=first.optional or second.optional,
        dims=merge_dims(first.dims, second.dims),
        encoding=first.encoding if (first.encoding, first.dtype) == (second.encoding, second.dtype) else None,
        **agreed,
    )
