"""A scene as HTML: the picture inside the page, with its shapes and labels laid over it."""

import base64
import io
import math
from collections.abc import Iterator

import numpy as np
from PIL import Image

from tfshard.core.media.image.geometry import Pixels
from tfshard.report.markup import Content, Html, shortened, tag
from tfshard.report.scene import Mark, Scene
from tfshard.report.widgets import colour_of, css_colour

# Below this side the single pixels matter, so they are kept exactly and drawn as squares.
_COARSE = 100
# More labels would hide the picture, so only the largest box of a class has one. The others have its colour.
_MOST_LABELS = 8
_MOST_SHAPES = 2000


def figure(scene: Scene | str, *caption: Content) -> Html:
    """Text in place of a scene says why there is no picture."""
    shown = tag("p", scene) if isinstance(scene, str) else drawn(scene)
    return tag("figure", tag("div.mount", shown), tag("figcaption", caption))


def drawing_switch() -> list[Html]:
    """It hides what is drawn in the elements that follow it, with no script."""
    return [
        tag("input", type="checkbox", id="drawn", checked=""),
        tag("label", " Draw boxes, masks and circles", for_="drawn"),
    ]


def drawn(scene: Scene) -> Html:
    width, height = scene.size
    coarse = max(scene.size) < _COARSE
    marks = [mark for mark in scene.marks[:_MOST_SHAPES] if all(map(math.isfinite, mark.box))]
    by_area = sorted(marks, key=lambda m: (m.box[2] - m.box[0]) * (m.box[3] - m.box[1]))
    largest = {mark.text: mark for mark in by_area}
    labelled = [mark for mark in by_area if largest[mark.text] is mark][-_MOST_LABELS:]
    shapes = list(_shapes(scene, marks))
    return tag(
        "div.scene",
        tag("img" + ".coarse" * coarse, src=_address(scene.image, coarse), alt=f"{width} by {height} pixels"),
        None if scene.regions is None else tag("img.drawn", src=_address(_tint(scene.regions), True), alt=""),
        tag("svg.drawn", shapes, viewBox="0 0 1 1", preserveAspectRatio="none") if shapes else None,
        map(_label, labelled),
        style=f"width:{min(width / height, 1):.2%};aspect-ratio:{width}/{height}",
    )


def _shapes(scene: Scene, marks: list[Mark]) -> Iterator[Html]:
    for (left, top, right, bottom), text, number, crowd in marks:
        # A path, because a rect with its corners reversed is not drawn, and such a box must be seen.
        outline = f"M{left:.4f} {top:.4f}H{right:.4f}V{bottom:.4f}H{left:.4f}Z"
        yield tag("path.box" + ".crowd" * crowd, tag("title", text), d=outline, stroke=css_colour(number))
    for corners, number in scene.outlines[:_MOST_SHAPES]:
        path = "M" + "L".join(f"{x:.3f} {y:.3f}" for x, y in corners.tolist()) + "Z"
        yield tag("path.outline", d=path, stroke=css_colour(number))
    for left, top, right, bottom in scene.tiles[:_MOST_SHAPES]:
        yield tag(
            "path.tile", d=f"M{left:.4f} {top:.4f}H{right:.4f}V{bottom:.4f}H{left:.4f}Z", stroke="#ffffff"
        )
    for ring in scene.rings[:_MOST_SHAPES]:
        x, y, across, down = (f"{value:.4f}" for value in ring)
        yield tag("ellipse.disc", cx=x, cy=y, rx=across, ry=down)
    if scene.points:
        dots = "".join(f"M{x:.4f} {y:.4f}h0" for x, y in scene.points[:_MOST_SHAPES])
        yield tag("path.point", d=dots, stroke="#ffffff")


def _label(mark: Mark) -> Html:
    left, top, right = (min(max(value, 0), 1) for value in mark.box[:3])
    side = f"right:{1 - right:.2%}" if left > 0.7 else f"left:{left:.2%}"
    place = f"{side};top:max(0px,calc({top:.2%} - 14px))"
    return tag("span.drawn", shortened(mark.text, 40), style=f"{place};background:{css_colour(mark.number)}")


def _tint(regions: Pixels) -> Image.Image:
    numbers, places = np.unique(regions, return_inverse=True)
    colours = [(*colour_of(number - 1), 130) if number else (0, 0, 0, 0) for number in numbers.tolist()]
    return Image.fromarray(np.array(colours, np.uint8)[places.reshape(regions.shape)])


def _address(image: Image.Image, exact: bool) -> str:
    kind, data = "png" if exact else "jpeg", io.BytesIO()
    image.save(data, kind, quality=85)
    return f"data:image/{kind};base64,{base64.b64encode(data.getvalue()).decode()}"
