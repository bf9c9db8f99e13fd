"""Pictures as plain arrays for a user's own step, and back again."""

import io
import sys
from collections import Counter
from typing import Any

import numpy as np
from msgspec import structs

from tfshard.core.base.errors import Rejected
from tfshard.core.base.hashing import hash_text
from tfshard.core.media.image.geometry import TURNS, Pixels, whole
from tfshard.core.media.image.masks import fitted_mask
from tfshard.core.media.image.objects import Objects
from tfshard.core.media.image.picture import CROPPED_AWAY, Picture
from tfshard.core.records.batch import Record

_SOURCE_ID = "image/source_id"
_SAMPLED = 64
# Correlations. A smooth image is much like itself at any scale, so the cut must also win by a margin.
_ALIKE = 0.8
_MARGIN = 0.02


def expose(record: Record) -> Record:
    """A record in which each picture, and all that moves with it, is an array that the step may write to."""
    exposed = dict(record)
    for key, picture in record.items():
        if isinstance(picture, Picture):
            exposed[key] = picture.pixels.copy()
            exposed |= {f"{key}/{name}": value for name, value in picture.findings.items()}
            exposed |= {f"{key}/{name}": array.copy() for name, array in _arrays_of(picture).items()}
    return exposed


def restore(changed: Record, original: Record) -> Record:
    """Undoes `expose` on a record that a step made from `original`."""
    record = dict(changed)
    for key, picture in original.items():
        if isinstance(picture, Picture) and record.get(key) is not None:
            record[key] = _restored(key, record, picture)
    for key, value in record.items():
        if is_pillow(value):
            record[key] = structs.replace(Picture.from_array(pillow_pixels(value)), natural_format="png")
    return record


def with_own_ids(records: list[Record]) -> list[Record]:
    """Evaluators take records that share a source id for one image, so each tile of an image gets its own."""
    ids = [record.get(_SOURCE_ID) for record in records]
    counts = Counter(each for each in ids if isinstance(each, str))
    for at, (record, shared) in enumerate(zip(records, ids, strict=True)):
        if isinstance(shared, str) and counts[shared] > 1:
            # 53 bits survive JSON and float64.
            record[_SOURCE_ID] = str(hash_text(f"{shared}/{at}") >> 11)
    return records


def pillow_pixels(image: Any) -> Pixels:
    plain = image.mode in ("L", "RGB", "RGBA", "F") or image.mode.startswith("I")
    return np.asarray(image if plain else image.convert("L" if image.mode == "1" else "RGB"))


def pillow_file(image: Any) -> bytes:
    """Saved without loss, so that it is opened as any file is: upright, and over the background."""
    file = io.BytesIO()
    plain = image.convert("RGB") if image.mode in ("CMYK", "YCbCr", "HSV") else image
    plain.save(file, "TIFF" if image.mode in ("F", "I") else "PNG", exif=image.getexif(), compress_level=1)
    return file.getvalue()


def is_pillow(value: Any) -> bool:
    module = sys.modules.get("PIL.Image")
    return isinstance(value, getattr(module, "Image", ()))


def _arrays_of(picture: Picture) -> dict[str, Pixels]:
    arrays = {"mask": picture.mask, "circles": picture.circles, **picture.more_masks}
    if (objects := picture.objects) is not None:
        parts = {
            "bbox": objects.boxes,
            "keypoints": objects.keypoints,
            "masks": objects.masks,
            **objects.columns,
        }
        arrays |= {f"object/{name}": values for name, values in parts.items()}
    return {name: array for name, array in arrays.items() if array is not None}


def _restored(key: str, record: Record, before: Picture) -> Picture:
    """Takes the picture's parts out of `record`."""
    value = record[key]
    picture = before.with_pixels(pillow_pixels(value) if is_pillow(value) else value)
    new, old = picture.pixels, before.pixels
    # A copy, because the step may go on to change the same array for its next record.
    picture = (
        before if new.dtype == old.dtype and np.array_equal(new, old) else picture.with_pixels(new.copy())
    )
    mask, circles = record.pop(f"{key}/mask", None), record.pop(f"{key}/circles", None)
    more = {name: record.pop(f"{key}/{name}") for name in before.more_masks if f"{key}/{name}" in record}
    objects = None if before.objects is None else _objects(f"{key}/object/", record, before.objects, picture)
    unmoved = objects and before.objects and np.array_equal(objects.boxes, before.objects.boxes)
    if unmoved and picture.size != before.size and not _stayed_in_place(new, old):
        raise Rejected(
            "a step resized the image but not its boxes",
            f'change "{key}/object/bbox" (pixels) with it, or use the built-in resize',
        )
    if objects and (objects.boxes != objects.boxes.clip(0, (*picture.size, *picture.size))).any():
        count, objects = len(objects), objects.reframed(whole(picture.size), picture.size)
        picture = structs.replace(picture, repairs=picture.repairs + (CROPPED_AWAY,) * (count - len(objects)))
    return structs.replace(
        picture,
        mask=None if mask is None else fitted_mask(np.array(mask), picture.size, TURNS[1]),
        objects=objects,
        more_masks={name: fitted_mask(np.array(each), picture.size, TURNS[1]) for name, each in more.items()},
        circles=None if circles is None else np.array(circles, np.float64).reshape(-1, 3),
        findings={name: record.pop(f"{key}/{name}") for name in before.findings if f"{key}/{name}" in record},
    )


def _stayed_in_place(new: Pixels, old: Pixels) -> bool:
    """Whether `new` is `old` cut or padded at the right and the bottom, perhaps in other tones, and not scaled."""
    height, width = min(len(new), len(old)), min(new.shape[1], old.shape[1])
    if np.array_equal(new[:height, :width], old[:height, :width]):
        return True
    rows, columns = (np.linspace(0, side - 1, min(side, _SAMPLED)).astype(int) for side in (height, width))

    def tones(pixels: Pixels, y: float = 1, x: float = 1) -> Any:
        places = np.ix_(((rows + 0.5) * y).astype(int), ((columns + 0.5) * x).astype(int))
        grey = np.nan_to_num(pixels[places].mean(axis=2, dtype=np.float64)).ravel()
        return (grey - grey.mean()) / grey.std() if np.ptp(grey) else np.zeros_like(grey)

    now, cut, scaled = tones(new), tones(old), tones(old, len(old) / len(new), old.shape[1] / new.shape[1])
    if not (now.any() or cut.any()):
        return True
    likeness = abs(np.mean(now * cut))
    return bool(likeness > _ALIKE and likeness > abs(np.mean(now * scaled)) + _MARGIN)


def _objects(prefix: str, record: Record, before: Objects, picture: Picture) -> Objects | None:
    if record.get(prefix + "bbox") is None:
        return None
    given = {name.removeprefix(prefix): record.pop(name) for name in list(record) if name.startswith(prefix)}
    try:
        boxes = np.array(given.pop("bbox"), np.float64).reshape(-1, 4)
        parts = {name: np.array(values) for name, values in given.items() if values is not None}
    except (ValueError, TypeError) as error:
        raise Rejected("a step left malformed objects", str(error)) from None
    count = len(boxes)
    for name, values in parts.items():
        if values.shape[:1] != (count,):
            raise Rejected(
                "a step left malformed objects",
                f'{count} boxes, but "{prefix}{name}" has shape {values.shape}',
            )
        if not count and name in before.columns:
            parts[name] = before.columns[name][:0]
    keypoints, masks = parts.pop("keypoints", None), parts.pop("masks", None)
    if keypoints is not None:
        if count and (keypoints.ndim != 3 or keypoints.shape[2] != 3):
            raise Rejected("a step left malformed objects", f'"{prefix}keypoints" must be N x K x 3')
        keypoints = keypoints.astype(np.float64) if count else np.zeros((0, 0, 3))
    if masks is not None:
        if count and masks.shape[1:] != (picture.height, picture.width):
            raise Rejected("mask and image differ in size", f'"{prefix}masks" has shape {masks.shape}')
        masks = (masks != 0).astype(np.uint8).reshape(count, picture.height, picture.width)
    if not (np.isfinite(boxes).all() and (boxes[:, :2] <= boxes[:, 2:]).all()):
        raise Rejected("a step left malformed objects", f'"{prefix}bbox" must be left, top, right, bottom')
    return Objects(boxes, parts, keypoints, masks)
