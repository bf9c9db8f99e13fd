"""Features that seem to be places in an image, and that a step would leave behind."""

import re
from collections.abc import Iterable, Sequence

from tfshard.core.steps.image.step import PictureStep
from tfshard.core.steps.step import Step

_WORD = re.compile(
    r"[xy]\d{0,3}|[xy](min|max|center|centre|c)|(min|max|c)[xy]|b?box(es)?|bndbox|rect(angle)?s?|coord(inate)?s?"
    r"|polygons?|(key)?points?|landmarks?|segmentation|roi|circles"
)
_SIDES = {"left", "top"}
_LISTED = 8


def coordinate_warnings(names: Iterable[str], steps: Sequence[Step], way_out: str) -> list[str]:
    """`names` are those of the features that are stored as they are."""
    moving = next((step for step in steps if isinstance(step, PictureStep) and step.moves_pixels), None)
    # A step of the user's own may be there to move them.
    if moving is None or not all(isinstance(step, PictureStep) for step in steps):
        return []
    words = {
        name: re.findall(r"[a-z]+\d*", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()) for name in names
    }
    sided = {word for each in words.values() for word in each} >= _SIDES
    found = [
        n for n, each in words.items() if any(_WORD.fullmatch(w) or (sided and w in _SIDES) for w in each)
    ]
    if not found:
        return []
    listed = ", ".join(found[:_LISTED]) + ", ..." * (len(found) > _LISTED)
    return [
        f"--{moving.name} moves the pixels, and what looks like coordinates is stored unchanged: {listed}. {way_out}"
    ]
