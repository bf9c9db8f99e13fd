"""Which images a YOLO dataset has in which split, and what its classes are called."""

import posixpath
from dataclasses import dataclass, field
from typing import Any

from tfshard.core import storage
from tfshard.core.base.errors import DataError, UsageError
from tfshard.core.base.text import lines_of, text_of
from tfshard.core.base.units import counted
from tfshard.core.index.label_map import load_yaml, named_ids, parse_label_map
from tfshard.core.index.listing import Listing, is_hidden
from tfshard.core.index.split_names import DATA_FILES
from tfshard.core.sources.annotations.detection import is_name_list, is_yolo_config
from tfshard.core.sources.annotations.entries import Remarks
from tfshard.core.sources.annotations.files import content
from tfshard.core.sources.annotations.locator import Locator, normal
from tfshard.core.sources.annotations.names import is_absolute, stem
from tfshard.core.sources.images.names import has_image_name
from tfshard.core.storage import File


@dataclass
class Layout:
    """Attributes:
    images: Each one's split and path. A list of images may name one that does not exist.
    keypoints: How many there are for each object, and how many numbers each has.
    """

    root: str
    images: list[tuple[str | None, str]] = field(default_factory=list)
    classes: dict[str, int] = field(default_factory=dict)
    keypoints: tuple[int, int] = (0, 0)


def layout_of(listing: Listing, locator: Locator, remarks: Remarks) -> Layout:
    layout = Layout(listing.root)
    present = [file for file in listing.files if has_image_name(file.name)]
    if config := _config_file(listing):
        layout.root = storage.parent(config.path)
        _apply_config(config, layout, listing, locator, remarks)
    else:
        layout.classes = _class_list(listing)
    if not layout.images:
        layout.images = [(DATA_FILES.split_in(posixpath.dirname(file.name)), file.path) for file in present]
    elif others := len({file.path for file in present} - {path for _, path in layout.images}):
        remarks.notes.append(f"left out {counted(others, 'image')} that no split of the YAML file has")
    if not layout.images:
        raise UsageError(
            f"there are no images in {listing.root}. Name the data.yaml, or the folder above images/."
        )
    return layout


def _config_file(listing: Listing) -> File | None:
    if listing.is_file:
        return listing.files[0]
    configs = [file for file in listing.files if is_yolo_config(file)]
    usual = [file for file in configs if file.name in ("data.yaml", "dataset.yaml")]
    if len(usual or configs) > 1:
        names = ", ".join(file.name for file in configs)
        raise UsageError(f"{listing.root} has several YOLO configurations: {names}. Name one as the source.")
    return next(iter(usual or configs), None)


def _class_list(listing: Listing) -> dict[str, int]:
    lists = {
        file.name: parse_label_map(content(file), file.path).written
        for file in listing.files
        if is_name_list(file.name)
    }
    first = next(iter(lists.values()), {})
    if any(other != first for other in lists.values()):
        raise DataError(f"the class lists in {listing.root} differ: {', '.join(lists)}. Keep the right one.")
    return first


def _apply_config(file: File, layout: Layout, listing: Listing, locator: Locator, remarks: Remarks) -> None:
    try:
        config = load_yaml(text_of(content(file)))
        if not isinstance(config, dict):
            raise ValueError("expected keys such as train, val and names")
        layout.classes = named_ids(config.get("names") or [])
        count, numbers = map(int, config.get("kpt_shape") or (0, 0))
    except (ValueError, TypeError) as error:
        raise DataError(f"{file.path} is not a YOLO configuration: {error}. Mend the file.") from None
    layout.keypoints = count, numbers
    bases = (
        [locator.root]
        if locator.root
        else [_joined(layout.root, str(config.get("path") or ".")), layout.root]
    )
    missing = []
    for key, value in config.items():
        split = "train" if key == "default" else DATA_FILES.split_called(key)
        for place in _places(value) if split else ():
            paths = _images_at(place, bases, listing, locator)
            layout.images += [(split, path) for path in paths]
            missing += [] if paths else [f'"{key}: {place}"']
    if missing and not layout.images and listing.is_file:
        raise DataError(
            f"{file.path} says {missing[0]}, and there are no images. Give their folder with --root."
        )
    remarks.warnings += [f"{file.path} says {each}, and there are no images there." for each in missing]


def _places(value: Any) -> list[str]:
    values = value if isinstance(value, list) else [value]
    return [
        each.replace("\\", "/") for each in values if isinstance(each, str) and each not in ("", "null", "~")
    ]


def _images_at(place: str, bases: list[str], listing: Listing, locator: Locator) -> list[str]:
    """`place` is a folder, or a text file that lists images."""
    for path in _readings(place, bases):
        if not locator.reaches(path):
            continue
        if path.endswith(".txt") and (file := locator.file(path)):
            folders = [storage.parent(path), *bases]
            lines = [line.replace("\\", "/") for line in lines_of(content(file))]
            return [
                next(filter(locator.file, each), each[0])
                for each in (_readings(line, folders) for line in lines)
            ]
        prefix = path + "/"
        files = [file for file in listing.files if file.path.startswith(prefix)]
        if not files and storage.is_folder(path):
            files = locator.add([file for file in storage.walk(path) if not is_hidden(file.name)])
        if images := [file.path for file in files if has_image_name(file.name)]:
            return images
    return []


def _readings(place: str, bases: list[str]) -> list[str]:
    """Where a path may point. Exports keep the paths of another machine, so ever shorter tails are tried.

    Roboflow's `../train/images` means the folder beside the YAML file, not a neighbouring dataset's.
    """
    parts = [part for part in place.split("/") if part not in ("", ".", "..")]
    shortest = 1 if len(parts) < 2 or not (parts[-1] == "images" or has_image_name(place)) else 2
    tails = ["/".join(parts[start:]) for start in range(len(parts) - shortest + 1)]
    below = [_joined(base, tail) for tail in tails for base in bases]
    written = [_joined(base, place) for base in bases]
    return below[: len(bases)] + written + below if place.startswith("../") else written + below


def _joined(base: str, path: str) -> str:
    return normal(path if is_absolute(path) and path[1:3] != ":/" else storage.join(base, path))


def label_paths(image: str) -> list[str]:
    """With labels/ for the last images/, as in Ultralytics, or beside the image, as in Darknet."""
    folder, name = storage.parent(image) + "/", stem(image) + ".txt"
    before, images, after = folder.rpartition("/images/")
    return [f"{before}/labels/{after}{name}"] * bool(images) + [folder + name, f"{folder}labels/{name}"]
