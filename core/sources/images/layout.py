"""What the folders above some images mean: wrappers, splits and classes."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from tfshard.core.index.split_names import IMAGES
from tfshard.core.index.splits import SPLIT_NAME

_Parts = tuple[str, ...]

NOT_CLASSES = frozenset(
    {
        "images",
        "image",
        "imgs",
        "img",
        "jpegimages",
        "jpg",
        "png",
        "data",
        "unknown",
        "unlabeled",
        "unlabelled",
    }
)
"""A folder of such a name is a class only when it has other classes beside it."""


def meanings(
    folders: Iterable[str], class_folder: str, *, named: str | None = None, wrapped: bool = False
) -> dict[str, tuple[str | None, str | None]]:
    """The split and the class of each folder that holds images.

    Args:
        folders: Relative paths, "" for the top.
        named: The split that was given for all of them.
        wrapped: They are an archive's, where one folder around everything is a custom and never a class.
    """
    below = {folder: tuple(folder.split("/")) if folder else () for folder in folders}
    while (top := _only_top(below.values())) and (named or not IMAGES.split_called(top)):
        if not (wrapped or top.lower() in NOT_CLASSES or any(len(parts) > 1 for parts in below.values())):
            break
        below = {folder: parts[1:] for folder, parts in below.items()}
        wrapped = False
    layered = not named and _are_splits(below.values())
    by_split: dict[str | None, dict[str, _Parts]] = defaultdict(dict)
    for folder, parts in below.items():
        if layered and parts:
            by_split[IMAGES.split_called(parts[0]) or parts[0]][folder] = parts[1:]
        else:
            by_split[named][folder] = parts
    return {
        folder: (split, _class_of(parts, class_folder))
        for split, inside in by_split.items()
        for folder, parts in _unwrapped(inside, split).items()
    }


def _only_top(paths: Collection[_Parts]) -> str | None:
    tops = {parts[:1] for parts in paths}
    return next(iter(tops))[0] if len(tops) == 1 and () not in tops else None


def _are_splits(paths: Collection[_Parts]) -> bool:
    """`train` beside `car` and `bus` is a class. Beside `test`, or a folder with the same classes, a split."""
    inner: dict[str, set[str]] = defaultdict(set)
    for parts in filter(None, paths):
        inner[parts[0]].update(name for name in parts[1:2] if name.lower() not in NOT_CLASSES)
    splits = [top for top in inner if IMAGES.split_called(top)]
    others = [top for top in inner if not IMAGES.split_called(top)]
    if not splits or not all(map(SPLIT_NAME.fullmatch, others)):
        return len(splits) > 1
    return not others or len(splits) > 1 or all(inner[top] & inner[splits[0]] for top in others)


def _unwrapped(inside: dict[str, _Parts], split: str | None) -> dict[str, _Parts]:
    """Passes over `test/images/` and `train/train/`."""
    while (top := _only_top(inside.values())) and (
        top.lower() in NOT_CLASSES or (split and split in (top, IMAGES.split_called(top)))
    ):
        inside = {folder: parts[1:] for folder, parts in inside.items()}
    return inside


def _class_of(parts: _Parts, class_folder: str) -> str | None:
    if not parts or class_folder == "none":
        return None
    return parts[0 if class_folder == "first" else -1]
