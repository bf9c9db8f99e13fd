"""The pictures of a stored record, decoded as a trainer would see them."""

import io
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from msgspec import structs
from PIL import Image

from tfshard.core.base.features import Feature, Features
from tfshard.core.index.classes import Classes
from tfshard.core.media.image.picture import Picture
from tfshard.core.reading.pixels import image_format
from tfshard.core.records.batch import Record
from tfshard.core.steps.registry import as_step
from tfshard.report.scene import SIDE, Mark, Ring, Scene

_UNDECODABLE = (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError)


def picture_features(features: Features) -> list[str]:
    """Those that are shown as figures, sound among them."""

    def is_picture(name: str, feature: Feature) -> bool:
        if feature.medium:
            return feature.medium != "volume mask" and feature.content != "mask"
        if feature.content != "array" or len(dims := feature.dims or ()) not in (2, 3):
            return feature.content == "image"
        named = re.search("image|img|pixel", name, re.IGNORECASE) is not None
        return named or (feature.dtype == "uint8" and dims[2:] in ((1,), (3,), (4,)))

    return [name for name, feature in features.items() if is_picture(name, feature)]


def listed(value: Any) -> list[Any]:
    """A feature's values, whether it has none, one or many."""
    if isinstance(value, np.ndarray | np.generic):
        return np.ravel(value).tolist()
    if isinstance(value, list):
        return [each for part in value for each in (listed(part) if isinstance(part, list) else [part])]
    return [] if value is None else [value]


def text_of(value: Any) -> str:
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def stem_of(name: str) -> str:
    """What the other features of a picture start with: `image` for `image/encoded`."""
    return re.sub(r"(/encoded|_raw)$", "", name)


@dataclass(frozen=True)
class Viewer:
    """`recipe` is the manifest's, which tells where a cropped disc has come to lie."""

    features: Features
    classes: Classes
    recipe: Mapping[str, Any]
    mask_classes: Classes = field(default_factory=Classes)

    def class_name(self, value: Any) -> str:
        ids = self.classes.ids
        return self.classes.names[ids.index(value)] if value in ids else text_of(value)

    def scene(self, record: Record, name: str) -> Scene | str:
        """The feature's first picture, or why it cannot be shown."""
        value = record.get(name)
        while isinstance(value, list):
            value = value[0] if value else None
        if value is None or not len(value):
            return f"{name} is empty"
        try:
            scene = Scene.of_pixels(value) if isinstance(value, np.ndarray) else _decoded(value)
        except _UNDECODABLE:
            return f"{name} cannot be decoded"
        stem = stem_of(name)

        def part(suffix: str) -> list[Any]:
            return listed(record.get(f"{stem}/{suffix}"))

        scene.marks = self._marks(record, stem)
        self._add_masks(scene, record, stem)
        xs, ys, seen = (part(f"object/keypoint/{axis}") for axis in ("x", "y", "visibility"))
        scene.points = [(x, y) for x, y, flag in zip(xs, ys, seen or [1] * len(xs), strict=False) if flag]
        for circle in zip(part("circles/x"), part("circles/y"), part("circles/radius"), strict=False):
            scene.add_circle(*circle)
        if part("circle/found") == [1]:
            scene.rings += self._disc(part("circle/radius")[0], scene.size)
        return scene

    def _marks(self, record: Record, stem: str) -> list[Mark]:
        def numbers(*names: str) -> list[Any]:
            typed = (n for n in names if n in self.features and self.features[n].type != "bytes")
            return listed(record.get(next(typed, "")))

        sides = (numbers(f"{stem}/object/bbox/{side}") for side in ("xmin", "ymin", "xmax", "ymax"))
        boxes = list(zip(*sides, strict=False))
        if flat := numbers("objects/bbox"):  # TensorFlow Datasets' layout
            boxes = list(zip(flat[1::4], flat[::4], flat[3::4], flat[2::4], strict=False))
        labels = numbers(f"{stem}/object/class/label", "objects/label")
        crowds = numbers(f"{stem}/object/is_crowd", "objects/is_crowd")
        texts = list(map(text_of, listed(record.get(f"{stem}/object/class/text"))))
        texts = texts or list(map(self.class_name, labels))
        marks = []
        for at, box in enumerate(boxes):
            text = texts[at] if at < len(texts) else "no label"
            number = labels[at] if at < len(labels) else self.classes.id_of.get(text, 0)
            marks.append(Mark(box, text, number, any(crowds[at : at + 1])))
        return marks

    def _add_masks(self, scene: Scene, record: Record, stem: str) -> None:
        alone = len(picture_features(self.features)) == 1
        for name, feature in self.features.items():
            if feature.content != "mask" or not (alone or name.startswith(f"{stem}/")):
                continue
            for at, data in enumerate(listed(record.get(name))):
                own = scene.marks[at].number if "/object/" in name and at < len(scene.marks) else None
                try:
                    scene.add_mask(np.asarray(opened(data)), own)
                except _UNDECODABLE:
                    continue

    def _disc(self, radius: float, size: tuple[int, int]) -> list[Ring]:
        """The stored circle is in the source's pixels, so its crop is put through the later resizes."""
        steps = list(self.recipe.get("steps", ()))
        crops = [at for at, step in enumerate(steps) if step["step"] == "crop-circle"]
        if not crops or any("function" in step or "class" in step for step in steps[crops[-1] :]):
            return []
        side = max(round(2 * radius * (1 + steps[crops[-1]].get("margin", 0))), 1)
        corners = np.array([[side / 2, side / 2, 0], [side / 2 + radius, side / 2 + radius, 0]])
        picture = structs.replace(Picture.from_array(np.zeros((side, side), np.uint8)), circles=corners)
        for step in steps[crops[-1] :]:
            if step["step"] == "resize":
                resize: Any = as_step(step)
                picture = resize(picture)
        if picture.size != size or picture.circles is None:
            return []
        centre, corner = picture.circles[:, :2] / size
        return [Ring(*centre, *(corner - centre))]


def opened(data: bytes) -> Image.Image:
    """Only the formats that TensorFlow decodes."""
    kind = image_format(data)
    if kind is None:
        raise ValueError("not an image")
    return Image.open(io.BytesIO(data), formats=[kind.upper()])


def _decoded(data: bytes) -> Scene:
    """An EXIF orientation is ignored, as TensorFlow ignores it."""
    image = opened(data)
    size = image.size
    image.draft(None, (SIDE, SIDE))
    deep = image.mode.startswith("I")
    return Scene.of_pixels(np.asarray(image if deep else image.convert("RGB")), size)
