"""What each feature becomes when it is loaded."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from tfshard.core.base.features import Feature, Shape
from tfshard.core.reading.survey import OBJECT_PREFIX
from tfshard.core.reading.values import shape_features

Role = Literal["value", "array", "image", "mask", "object masks"]

BOX = tuple(f"{OBJECT_PREFIX}bbox/{side}" for side in ("xmin", "ymin", "xmax", "ymax"))
KEYPOINT = tuple(f"{OBJECT_PREFIX}keypoint/{part}" for part in ("x", "y", "visibility", "num"))
RECORD = "record"
RECORD_ID = "record_id"
PRESENT = "/present"

_DEFAULTS = {"int64": 0, "float": 0.0, "bytes": b""}
_DTYPES = {"int64": "int64", "float": "float32"}


@dataclass(frozen=True)
class Field:
    """The feature `name`, which is yielded as `key`.

    Attributes:
        sizes: The features that give its shape.
        default: Stands for a missing value, and pads a list.
        warns: A missing value is reported when it is first met.
    """

    name: str
    key: str
    feature: Feature
    role: Role
    sizes: tuple[str, ...]
    default: Any
    warns: bool = False

    @property
    def is_picture(self) -> bool:
        return self.role in ("image", "mask", "object masks")

    @property
    def is_model_input(self) -> bool:
        """It is an image, a clip, a volume or a sound: what a model gets unless columns are named."""
        return self.role == "image" or self.feature.medium == "audio"

    @property
    def is_stack(self) -> bool:
        """It is a clip or a volume, whose first axis runs over pictures."""
        return self.is_picture and self.feature.medium is not None

    @property
    def first_axis(self) -> int:
        """That of a picture's height."""
        return int(self.is_stack or self.role == "object masks")

    @property
    def sides(self) -> Shape:
        """A picture's height and width, as far as they are known."""
        return self.dims[-3:-1]

    @property
    def dims(self) -> Shape:
        return self.feature.dims if self.feature.dims is not None else (None,) * (3 if self.is_picture else 1)

    @property
    def channels(self) -> int:
        """Where grey and colour images are mixed, all are loaded as colour."""
        return self.dims[-1] or (3 if self.role == "image" else 1)

    @property
    def dtype(self) -> str:
        """Of the numbers that it is decoded to."""
        if self.role == "array" and self.feature.encoding:
            return str(self.feature.dtype)
        return _DTYPES.get(self.feature.type) or self.feature.dtype or "uint8"

    @property
    def scales_uint16(self) -> bool:
        """Its 16-bit values are levels from black to white. A volume's are measurements."""
        return self.feature.medium != "volume"

    @property
    def is_whole(self) -> bool:
        """Its pixels have a known range, which becomes that from 0 to 255."""
        return self.dtype == "uint8" or (self.dtype == "uint16" and self.scales_uint16)

    @property
    def is_list(self) -> bool:
        """Records hold any number of its values."""
        return self.feature.sequence or None in self.feature.shape

    @property
    def is_fixed_array(self) -> bool:
        """Raw bytes that are decoded a batch at a time."""
        return (
            self.role == "array"
            and self.feature.type == "bytes"
            and None not in self.dims
            and not (self.feature.encoding or self.feature.medium)
        )

    @property
    def is_text(self) -> bool:
        return self.feature.type == "bytes" and self.role == "value"


def fields_of(features: Mapping[str, Feature], decode: bool = True) -> list[Field]:
    fields = []
    for name, feature in features.items():
        if name.startswith(OBJECT_PREFIX):
            feature = replace(feature, shape=(None,))
        role = _role(name, feature, features) if decode else "value"
        short = name.removesuffix("/frames" if feature.medium == "video" else "/encoded")
        key = short if role != "value" and short not in features else name
        sizes = shape_features(name, features) if role != "value" else ()
        fields.append(
            Field(name, key, feature, role, sizes, _DEFAULTS[feature.type] if role == "value" else 0)
        )
    return fields


def _role(name: str, feature: Feature, features: Mapping[str, Feature]) -> Role:
    if name == f"{OBJECT_PREFIX}mask" and feature.content == "mask":
        return "object masks"
    if feature.encoding or feature.medium == "audio":
        return "array"
    if feature.medium:
        return "mask" if feature.medium == "volume mask" or feature.content == "mask" else "image"
    if feature.sequence or (feature.type == "bytes" and feature.shape != ()):
        return "value"
    if feature.content in ("image", "mask"):
        return feature.content
    if feature.content == "array" and len(feature.dims or ()) == 3 and f"{name}/shape" not in features:
        return "image"
    return "array" if feature.content == "array" or shape_features(name, features) else "value"
