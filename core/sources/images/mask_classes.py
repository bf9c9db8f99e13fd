"""What the values or colours of segmentation masks stand for, and masks as class ids."""

import csv
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from msgspec import structs

from tfshard.core import storage
from tfshard.core.base.errors import Rejected, UsageError
from tfshard.core.base.settings import parse_pairs
from tfshard.core.base.text import lines_of
from tfshard.core.index.classes import Classes
from tfshard.core.index.edits import BACKGROUND, VOID
from tfshard.core.index.label_map import parse_label_map, told_apart
from tfshard.core.media.image.geometry import Pixels
from tfshard.core.media.image.masks import palette_of, read_mask
from tfshard.core.media.image.options import PictureOptions
from tfshard.core.media.image.picture import Picture
from tfshard.core.storage.parts import Content

LIST_NAMES = re.compile(
    r"(.*/)?_?(label_?map|class_?names|classes|class_?dict|labels|label_colou?rs|id2label)\.(txt|csv|json|pbtxt)",
    re.IGNORECASE,
)
LARGEST_LIST = 100_000
NEAREST = "colours of a JPEG mask replaced by the nearest class"
BINARY = "mask value 255 stored as 1"
UNKNOWN_COLOUR = "the mask has a colour of no class"

_VOC_VOID = 0xE0E0C0
_GREY = 0x010101
_COLOUR_LINES = (
    re.compile(r"(?P<name>.+?):\s*(?P<r>\d+),\s*(?P<g>\d+),\s*(?P<b>\d+)\s*(:[^:]*){0,2}"),
    re.compile(r"(?P<r>\d+)\s+(?P<g>\d+)\s+(?P<b>\d+)\s+(?P<name>.+)"),
    re.compile(r"(?P<name>.+?)\s*,\s*(?P<r>\d+)\s*,\s*(?P<g>\d+)\s*,\s*(?P<b>\d+)"),
)
_SHOWN = 6


@dataclass(frozen=True)
class MaskClasses:
    """`colours` has the id of each colour, as 0xRRGGBB."""

    classes: Classes = field(default_factory=Classes)
    colours: Mapping[int, int] = field(default_factory=dict)

    @classmethod
    def named(cls, names: Sequence[str]) -> "MaskClasses":
        return cls(Classes.from_ids(told_apart((name, at) for at, name in enumerate(names))))

    @classmethod
    def coloured(cls, pairs: Sequence[tuple[str, str]]) -> "MaskClasses":
        """From what `parse_colours` gives. A name may have several colours."""
        names = list(dict.fromkeys(name for name, _ in pairs))
        return cls(
            cls.named(names).classes, {int(colour[1:], 16): names.index(name) for name, colour in pairs}
        )

    @classmethod
    def read(cls, data: bytes, path: str) -> "MaskClasses":
        """Raises UsageError for a file that is no list of classes."""
        lines = [line for line in lines_of(data) if not line.startswith("#") and line != "__ignore__"]
        if pairs := _colours_in(lines):
            return cls.coloured(pairs)
        if any(map(_COLOUR_LINES[0].fullmatch, lines)):
            odd = next((line for line in lines if not _colours_in([line])), lines[-1])
            raise UsageError(f'{path} has the line "{odd}" among lines such as "leaf:200,40,90::".')
        if not path.lower().endswith(".csv"):
            return cls(parse_label_map("\n".join(lines).encode(), path).classes())
        rows = [[cell.strip() for cell in row] for row in csv.reader(lines[1:])]
        if not rows or not all(
            len(row) == 2 and row[0].isdecimal() and int(row[0]) < 1 << 16 for row in rows
        ):
            raise UsageError(f"{path} has neither a value nor a colour for each class.")
        return cls(Classes.from_ids(told_apart((name, int(value)) for value, name in rows)))

    def on(self, picture: Picture, content: Content, options: PictureOptions) -> Picture:
        """The picture with this mask."""
        if not self.classes:
            return picture.with_mask(content, options)
        ids, repairs = self.ids_in(content, options)
        return structs.replace(picture.with_mask(ids, options), repairs=picture.repairs + repairs)

    def ids_in(self, content: Content, options: PictureOptions) -> tuple[Pixels, tuple[str, ...]]:
        """The mask, and what was repaired."""
        values = np.atleast_3d(content if isinstance(content, np.ndarray) else read_mask(content, options))
        if not self.classes or values.dtype != np.uint8:
            return values, ()
        lossy, palette = False, None
        if isinstance(content, bytes):
            lossy, palette = content.startswith(b"\xff\xd8"), palette_of(content)
        packed = packed_colours(values)
        found, places = np.unique(packed, return_inverse=True)
        ids, repairs = self._ids(found.tolist(), values.shape[2] == 1, palette, lossy)
        if ids is None:
            return values, ()
        return np.array(ids, np.uint8 if max(ids) < 256 else np.uint16)[places].reshape(
            *values.shape[:2], 1
        ), repairs

    def _ids(
        self, found: list[int], single: bool, palette: Any, lossy: bool
    ) -> tuple[list[int] | None, tuple[str, ...]]:
        """None where the mask is to stay as it is."""
        greys = [each // _GREY for each in found] if all(each % _GREY == 0 for each in found) else None
        shown = (
            [palette[index] if index < len(palette) else -1 for index in greys]
            if palette and single and greys
            else found
        )
        known = {_VOC_VOID: VOID, **self.colours}
        if self.colours and known.keys() >= set(shown):
            return [known[each] for each in shown], ()
        binary = self.classes.ids == (0, 1)
        if lossy and (self.colours or binary):
            colours = self.colours or {0: 0, 255 * _GREY: 1}
            parts = [np.array(list(each))[:, None] >> np.array([16, 8, 0]) & 255 for each in (found, colours)]
            nearest = np.square(parts[0][:, None] - parts[1]).sum(axis=2).argmin(axis=1)
            return np.array(list(colours.values()))[nearest].tolist(), (NEAREST,)
        if greys and binary and set(greys) <= {0, 255}:
            return [each // 255 for each in greys], (BINARY,) * (255 in greys)
        if greys and (not self.colours or {*self.classes.ids, VOID} >= set(greys)):
            return greys, ()
        if not self.colours:
            return None, ()
        stray = next(each for each in shown if each not in known)
        raise Rejected(UNKNOWN_COLOUR, f"#{stray:06x}; give every colour a class with --mask-colors")

    def doubts(self, sample: Sequence[Content], options: PictureOptions) -> list[str]:
        """Of some masks whose values will not be class ids once they are stored."""
        found: set[int] = set()
        channels = 1
        for content in sample:
            try:
                values = self.ids_in(content, options)[0]
            except Rejected:
                continue
            if values.dtype == np.uint8:
                found |= set(np.unique(packed_colours(values)).tolist())
                channels = max(channels, values.shape[2])
        if channels > 1:
            shown = [f"#{each:06x}" for each in sorted(found)[:_SHOWN]]
            what = "colours"
        elif (greys := sorted(each // _GREY for each in found)) and _are_levels(greys, self.classes):
            shown, what = list(map(str, greys[:_SHOWN])), "grey levels"
        else:
            return []
        example = ",".join(
            f"{name}={value}" for name, value in zip((BACKGROUND, "thing"), shown, strict=False)
        )
        return [
            f"the masks hold the {what} {', '.join(shown)}{', ...' * (len(found) > _SHOWN)}, and were stored as they "
            f"are. For class ids, say what each means, as in --mask-colors {example}."
        ]


def packed_colours(values: Pixels) -> Pixels:
    if values.shape[2] < 3:
        return values[..., 0].astype(np.int32) * _GREY
    red, green, blue = (values[..., at].astype(np.int32) for at in range(3))
    return red << 16 | green << 8 | blue


def parse_colours(value: Any) -> tuple[tuple[str, str], ...]:
    """Each name with its colour as #rrggbb, from pairs or from the path of a list."""
    if not isinstance(value, str | Mapping | list | tuple) or (isinstance(value, str) and "=" not in value):
        if storage.stat(path := storage.absolute(value)) is None:
            raise ValueError("expected NAME=COLOUR,... or a file that lists them")
        pairs = _colours_in(
            [line for line in lines_of(storage.read(path, 0, LARGEST_LIST)) if line[0] != "#"]
        )
        if not pairs:
            raise ValueError("the file does not give a colour for each name")
    else:
        pairs = [(name, _colour(text)) for name, text in parse_pairs(value)]
    if len(dict(map(reversed, pairs))) < len(set(pairs)):  # type: ignore[arg-type]
        raise ValueError("two classes have the same colour")
    black = any(colour == "#000000" for _, colour in pairs)
    return tuple(pairs if black or not pairs else [(BACKGROUND, "#000000"), *pairs])


def _colour(text: str) -> str:
    if re.fullmatch(r"#[0-9a-f]{6}", text := text.strip().lower()):
        return text
    parts = re.split(r"[\s,:]+", text.strip("()[]"))
    if len(parts) not in (1, 3) or not all(part.isdecimal() and int(part) < 256 for part in parts):
        raise ValueError(f"{text!r} is no colour; write #RRGGBB, R,G,B or one grey level")
    return "#" + bytes(map(int, parts * (3 // len(parts)))).hex()


def _colours_in(lines: list[str]) -> list[tuple[str, str]]:
    for form in _COLOUR_LINES:
        matches = list(map(form.fullmatch, lines))
        # A CSV file may have a header.
        matches = matches[1:] if form is _COLOUR_LINES[-1] and matches[:1] == [None] else matches
        if matches and all(match and max(int(match[part]) for part in "rgb") < 256 for match in matches):
            return [(m["name"].strip(), _colour(" ".join(m.group(*"rgb")))) for m in matches if m]
    return []


def _are_levels(greys: list[int], classes: Classes) -> bool:
    """Class ids are small or dense, and 255 beside such ids marks what is to be ignored."""
    if classes:
        return not {*classes.ids, 0, VOID} >= set(greys)
    others = [each for each in greys if each not in (0, VOID)]
    return (VOID in greys and not others) or bool(others and (others[0] >= 32 or len(others) > 200))
