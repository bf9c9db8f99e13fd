"""What `Split.load` can be asked for."""

import dataclasses
import numbers
import secrets
import typing
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypedDict

from tfshard.core.base.errors import UsageError, nearest
from tfshard.core.base.settings import parse_size
from tfshard.core.sources.annotations.options import BoxFormat
from tfshard.loading.steps import whole_number


@dataclass(frozen=True)
class Augment:
    """Random changes to a record's images, the same for each of them. Masks, boxes and keypoints follow.

    Attributes:
        flip: Mirror left and right, half of the time.
        flip_vertical: Mirror top and bottom, half of the time.
        rotate: Turn by up to this many degrees either way. The corners are filled with 0.
        crop: Keep a random window with at least this share of the area, and resize it. 1 keeps all.
        brightness: Multiply the values by a factor within this much of 1.
        contrast: Likewise, their distance from the image's mean.
        saturation: Likewise, their distance from grey.
        hue: Turn the colours by up to this share of the colour circle either way.
    """

    flip: bool = False
    flip_vertical: bool = False
    rotate: float = 0.0
    crop: float = 1.0
    brightness: float = 0.0
    contrast: float = 0.0
    saturation: float = 0.0
    hue: float = 0.0

    def __post_init__(self) -> None:
        limits = {"rotate": 180, "crop": 1, "brightness": 1, "contrast": 1, "saturation": 1, "hue": 0.5}
        for name, limit in limits.items():
            value = getattr(self, name)
            if (
                isinstance(value, bool)
                or not isinstance(value, numbers.Real)
                or not 0 <= float(value) <= limit
            ):
                raise UsageError(f"Augment's {name} must be a number from 0 to {limit}, not {value!r}.")
        for name in ("flip", "flip_vertical"):
            if getattr(self, name) not in (True, False):
                raise UsageError(f"Augment's {name} must be True or False, not {getattr(self, name)!r}.")


DEFAULT_AUGMENT = Augment(flip=True, crop=0.5, brightness=0.2, contrast=0.2, saturation=0.2)

Transform = Augment | Callable[..., Any]


class LoadArguments(TypedDict, total=False):
    columns: Sequence[str] | None
    supervised: bool
    label: str | bool | None
    one_hot: bool
    image_size: int | tuple[int, int] | None
    decode: bool
    training: bool | None
    shuffle: bool
    balance: bool
    shuffle_bytes: int | str
    seed: int | None
    repeat: bool
    epochs: int | None
    start_step: int
    drop_remainder: bool
    cache: bool
    shard: Any
    augment: bool | Transform | Sequence[Transform] | None
    python_map: Callable[..., Any] | None
    workers: int | None
    ragged: bool
    max_boxes: int | None
    box_format: BoxFormat
    defaults: Mapping[str, Any]
    with_mask: bool
    with_id: bool | str


@dataclass(frozen=True)
class LoadOptions:
    """`training=True` turns `shuffle` on. `training=False` turns off `shuffle`, `balance`, `augment`,
    `python_map`, `repeat`, `epochs`, `start_step` and `drop_remainder`, so that one set of options serves for
    validation too.

    Attributes:
        batch_size: Records in a batch, on this host. None gives single records.
        columns: The features to load; with `supervised`, the model's inputs.
        supervised: Yield `(inputs, label)` in place of a dict, with only the text that `columns` names. Packed
            records give `(tokens, next tokens)`, with -1 for a next token that is padding.
        label: The feature that `supervised` takes for the label. False yields the inputs alone.
        one_hot: Give a class label as a vector with one place for each of `classes`. See `num_classes`.
        image_size: Stretch images and masks to `(height, width)`, or to a square.
        decode: False leaves images, masks and raw arrays as the bytes that are stored.
        balance: Draw the classes equally often, by repeating rare records and skipping common ones. It shuffles.
        shuffle_bytes: About how much memory the shuffle buffer takes.
        seed: Fixes the order and the augmentation. It is drawn afresh if not given.
        repeat: Go on for ever.
        epochs: Go through the records this many times.
        start_step: Begin with the batch of this number, counted from 0 across epochs.
        cache: Keep the decoded records in memory after the first epoch.
        shard: `(host, hosts)`, or a `tf.distribute.InputContext`.
        augment: An `Augment`, a Keras layer, a TensorFlow function of a record, a list of those, or True.
        python_map: A Python function of a record, run in worker processes before `augment`.
        workers: How many processes run `python_map`; by default, one for each core.
        ragged: Batch what varies in length as `tf.RaggedTensor`, not by padding.
        max_boxes: With `supervised`, pad boxes and labels with -1 to this many, and cut them there with a warning.
        box_format: The form of `supervised` boxes, by Keras's names.
        defaults: By feature, what stands for a missing value, and pads a list.
        with_mask: Add `NAME/present`, which is False where a value was missing or is padding.
        with_id: Add each record's number in the split, or the feature of this name.
    """

    batch_size: int | None = None
    columns: tuple[str, ...] | None = None
    supervised: bool = False
    label: str | bool | None = None
    one_hot: bool = False
    image_size: tuple[int, int] | None = None
    decode: bool = True
    shuffle: bool = False
    balance: bool = False
    shuffle_bytes: int = 256_000_000
    seed: int = 0
    repeat: bool = False
    epochs: int | None = None
    start_step: int = 0
    drop_remainder: bool = False
    cache: bool = False
    shard: tuple[int, int] | None = None
    augment: tuple[Transform, ...] = ()
    python_map: Callable[..., Any] | None = None
    workers: int | None = None
    ragged: bool = False
    max_boxes: int | None = None
    box_format: BoxFormat = "xyxy"
    defaults: Mapping[str, Any] = field(default_factory=dict)
    with_mask: bool = False
    with_id: bool | str = False

    @classmethod
    def of(cls, batch_size: int | None, arguments: Mapping[str, Any]) -> "LoadOptions":
        for name in arguments.keys() - LoadArguments.__annotations__:
            raise UsageError(f"load has no option {name!r}.{nearest(name, LoadArguments.__annotations__)}")
        given = {
            name: value
            for name, value in {"batch_size": batch_size, **arguments}.items()
            if value is not None
        }
        training = given.pop("training", None)
        if training:
            given.setdefault("shuffle", True)
        elif training is not None:
            given = {name: value for name, value in given.items() if name not in _TRAINING_ONLY}
        if given.get("balance") is True and not given.setdefault("shuffle", True):
            raise UsageError("balance draws the records at random. Leave out shuffle=False.")
        given = {name: _PARSERS.get(name, _same)(name, value) for name, value in given.items()}
        if given.get("start_step") and "seed" not in given and any(map(given.get, _TRAINING_ONLY[:3])):
            raise UsageError("start_step continues a run, and needs the seed that the run had. Give seed=.")
        given.setdefault("seed", secrets.randbits(63))
        return cls(**given)

    def __post_init__(self) -> None:
        if self.repeat and self.epochs:
            raise UsageError("repeat and epochs both say how long to go on. Give one of them.")
        if self.ragged and self.max_boxes:
            raise UsageError("max_boxes pads, and ragged does not. Give one of them.")
        if self.workers and not self.python_map:
            raise UsageError("workers is the number of processes for python_map. Give that too, or neither.")
        if not self.decode and (self.supervised or self.image_size or self.augment):
            raise UsageError("supervised, image_size and augment need pixels. Leave out decode=False.")
        for setting in dataclasses.fields(self):
            chosen = getattr(self, setting.name) != setting.default
            if setting.name in _SUPERVISED_ONLY and chosen and not self.supervised:
                raise UsageError(f"{setting.name} shapes the label of supervised=True. Give that too.")


_TRAINING_ONLY = (
    "shuffle",
    "augment",
    "python_map",
    "balance",
    "workers",
    "repeat",
    "epochs",
    "start_step",
    "drop_remainder",
)
_SUPERVISED_ONLY = ("label", "one_hot", "max_boxes", "box_format")


def is_layer(transform: Transform) -> bool:
    """Tells a Keras layer without importing Keras."""
    return hasattr(transform, "compute_output_shape")


def size_pair(value: Any, name: str = "image_size") -> tuple[int, int]:
    sides = tuple(value) if isinstance(value, tuple | list) else (value, value)
    if len(sides) != 2:
        raise UsageError(f"{name} must be one number, or (height, width), not {value!r}.")
    return whole_number(name, sides[0], 1), whole_number(name, sides[1], 1)


def _same(name: str, value: Any) -> Any:
    if name in ("shuffle", "balance", "repeat", "cache") and not isinstance(value, bool):
        raise UsageError(f"{name} must be True or False, not {value!r}.")
    return value


def _shard(name: str, value: Any) -> tuple[int, int]:
    if hasattr(value, "input_pipeline_id"):
        value = value.input_pipeline_id, value.num_input_pipelines
    if not isinstance(value, tuple | list) or len(value) != 2:
        raise UsageError(f"{name} must be (host, hosts) or a tf.distribute.InputContext, not {value!r}.")
    host, hosts = whole_number("the host", value[0], 0), whole_number("the number of hosts", value[1], 1)
    if host >= hosts:
        raise UsageError(f"there is no host {host} among {hosts}: they are counted from 0.")
    return host, hosts


def _augment(name: str, value: Any) -> tuple[Transform, ...]:
    if isinstance(value, bool):
        return (DEFAULT_AUGMENT,) * value
    transforms = tuple(value) if isinstance(value, tuple | list) else (value,)
    for transform in transforms:
        if isinstance(transform, type) or not (isinstance(transform, Augment) or callable(transform)):
            raise UsageError(
                f"{name} takes tfshard.Augment(...), Keras layers and functions, not {transform!r}."
            )
    return transforms


def _bytes(name: str, value: Any) -> int:
    try:
        return whole_number(name, parse_size(value), 1)
    except ValueError:
        raise UsageError(f"{name} must be a size such as 500_000_000 or '500MB', not {value!r}.") from None


def _box_format(name: str, value: Any) -> Any:
    if value not in typing.get_args(BoxFormat):
        raise UsageError(f"{name} must be one of {', '.join(typing.get_args(BoxFormat))}, not {value!r}.")
    return value


_PARSERS: dict[str, Callable[[str, Any], Any]] = {
    **dict.fromkeys(("batch_size", "epochs", "workers", "max_boxes"), lambda n, v: whole_number(n, v, 1)),
    "start_step": lambda name, value: whole_number(name, value, 0),
    "seed": lambda name, value: whole_number(name, value, 0) % (1 << 63),
    "columns": lambda _, value: (value,) if isinstance(value, str) else tuple(value),
    "image_size": lambda name, value: size_pair(value, name),
    "shard": _shard,
    "augment": _augment,
    "shuffle_bytes": _bytes,
    "box_format": _box_format,
}
