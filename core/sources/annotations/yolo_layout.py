"""Which images a YOLO dataset has in which split, and what its classes are called."""

import functools
import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tfshard.core import storage
from tfshard.core.base.errors import DataError, UsageError
from tfshard.core.base.text import text_of
from tfshard.core.index.flow import Flow, Summary, joined
from tfshard.core.index.items import position_of
from tfshard.core.index.label_map import load_yaml, named_ids, parse_label_map
from tfshard.core.index.listing import FileBatch, Listed, Listing, is_hidden, list_places
from tfshard.core.index.split_names import DATA_FILES
from tfshard.core.sources.annotations.detect import is_name_list, is_yolo_config
from tfshard.core.sources.annotations.files import is_absolute, lines_in, split_called, stem
from tfshard.core.sources.annotations.image_finder import Reach, Sight
from tfshard.core.sources.finding import normal
from tfshard.core.sources.images.mask_names import role_of_folder
from tfshard.core.sources.images.names import has_image_name
from tfshard.core.sources.options import SourceSettings
from tfshard.core.storage import File

_GLANCED_FILES = 200


class Image(NamedTuple):
    """It is the first of `paths` that exists. A list of images may name one that does not."""

    source: int
    position: bytes
    split: str | None
    paths: Sequence[str]


@dataclass
class Layout:
    """Attributes:
    bases: The folders that the configuration's paths may start from.
    parts: Each split with a folder of its images, or a file that lists them. Without any, `place` has them all.
    unlisted: Those of the folders that lie outside `place`.
    keypoints: How many there are for each object, and how many numbers each has.
    in_images_only: The folders that it names are not there, and those called `images` are taken for them.
    """

    place: Listing
    root: str
    reach: Reach
    bases: list[str] = field(default_factory=list)
    parts: list[tuple[str, str | File]] = field(default_factory=list)
    unlisted: list[str] = field(default_factory=list)
    classes: dict[str, int] = field(default_factory=dict)
    keypoints: tuple[int, int] = (0, 0)
    in_images_only: bool = False
    warnings: list[str] = field(default_factory=list)

    @functools.cached_property
    def name_of(self) -> dict[int, str]:
        return {id_: name for name, id_ in self.classes.items()}


def images_of(
    listed: Listed, settings: SourceSettings
) -> tuple[Summary[list[Layout]], Flow[list[Image]], Listed]:
    """Each source's layout; its images, as a kept flow; and `listed` with the further folders that hold them."""
    described = listed.files.map(_descriptions).summary(joined)
    layouts = described.map(functools.partial(_layouts, settings=settings), listed.sample, listed.places)
    outside = layouts.map(
        lambda own: [Listing(None, path, target=path) for each in own for path in each.unlisted]
    )
    more = list_places(outside, settings.written)
    files = listed.files.plus(more.files.map(lambda batch: [batch._replace(source=-1)]))
    images = files.map(_in_folders, layouts).plus(layouts.flow(_lists).spread().map(_in_list, layouts))
    places = listed.places.map(lambda own, others: own + others, outside)
    return layouts, images.kept(), Listed(places, files, listed.sample)


def _descriptions(batch: FileBatch) -> Iterator[list[tuple[int, File]]]:
    yield [(batch.source, file) for file in batch.files if is_name_list(file.name) or is_yolo_config(file)]


def _layouts(
    described: list[tuple[int, File]], sample: list[Listing], places: list[Listing], settings: SourceSettings
) -> list[Layout]:
    layouts, sight = [], Sight(sample, settings)
    for source, place in enumerate(places):
        files = sorted((file for at, file in described if at == source), key=lambda file: file.name)
        layouts.append(layout := Layout(place, place.root, sight.reach))
        if config := _config_file(place, [file for file in files if not is_name_list(file.name)]):
            layout.root = storage.parent(config.path)
            _apply_config(config, layout, sight.listings[source], sight)
        else:
            layout.classes = _class_list(place, files)
    return layouts


def _in_folders(batch: FileBatch, layouts: Sequence[Layout]) -> Iterator[list[Image]]:
    files = [file for file in batch.files if has_image_name(file.name)]
    for source, layout in enumerate(layouts):
        if not layout.parts and source == batch.source:
            split_in = functools.cache(DATA_FILES.split_in)
            yield [
                Image(
                    source, position_of(source, 0, 0, f.path), split_in(posixpath.dirname(f.name)), [f.path]
                )
                for f in files
                if role_of_folder(posixpath.dirname(f.name)) != "extra"
                and ("/images/" in f"/{f.name}" or not layout.in_images_only)
            ]
        for at, (split, folder) in enumerate(layout.parts):
            if isinstance(folder, str) and (source == batch.source or folder in layout.unlisted):
                paths = [file.path for file in files if file.path.startswith(f"{folder}/")]
                yield [Image(source, position_of(source, 0, at, path), split, [path]) for path in paths]


def _lists(layouts: Sequence[Layout]) -> Iterator[tuple[int, int, str, File]]:
    for source, layout in enumerate(layouts):
        yield from (
            (source, at, split, file)
            for at, (split, file) in enumerate(layout.parts)
            if isinstance(file, File)
        )


def _in_list(given: tuple[int, int, str, File], layouts: Sequence[Layout]) -> Iterator[list[Image]]:
    source, at, split, file = given
    folders = list(dict.fromkeys([storage.parent(file.path), *layouts[source].bases]))
    for lines in lines_in(file):
        yield [
            Image(
                source, position_of(source, 0, at, number), split, _readings(line.replace("\\", "/"), folders)
            )
            for number, line in lines
        ]


def _config_file(place: Listing, configs: Sequence[File]) -> File | None:
    if place.is_file:
        return place.files[0]
    usual = [file for file in configs if file.name in ("data.yaml", "dataset.yaml")]
    if len(usual or configs) > 1:
        names = ", ".join(file.name for file in configs)
        raise UsageError(f"{place.root} has several YOLO configurations: {names}. Name one as the source.")
    return next(iter(usual or configs), None)


def _class_list(place: Listing, files: Sequence[File]) -> dict[str, int]:
    lists = {file.name: parse_label_map(storage.read_inflated(file), file.path).written for file in files}
    first = next(iter(lists.values()), {})
    if any(other != first for other in lists.values()):
        raise DataError(f"the class lists in {place.root} differ: {', '.join(lists)}. Keep the right one.")
    return first


def _apply_config(file: File, layout: Layout, listing: Listing, sight: Sight) -> None:
    try:
        config = load_yaml(text_of(storage.read_inflated(file)))
        if not isinstance(config, dict):
            raise ValueError("expected keys such as train, val and names")
        layout.classes = named_ids(config.get("names") or [])
        count, numbers = map(int, config.get("kpt_shape") or (0, 0))
    except (ValueError, TypeError) as error:
        raise DataError(f"{file.path} is not a YOLO configuration: {error}. Mend the file.") from None
    layout.keypoints = count, numbers
    stated = str(config.get("path") or ".").replace("\\", "/")
    # A path from another machine may end in folders that came along, beside this file.
    below = _readings(stated, [layout.root])[1:] if is_absolute(stated) or stated.startswith("..") else []
    layout.bases = [sight.root] if sight.root else [_joined(layout.root, stated), layout.root, *below]
    missing = []
    for key, value in config.items():
        for place in _places(value) if (split := split_called(key)) else ():
            if part := _part_at(place, layout, listing, sight):
                layout.parts.append((str(split), part))
            else:
                missing.append(f'"{key}: {place}"')
    if missing and not layout.parts and listing.is_file:
        raise DataError(
            f"{file.path} says {missing[0]}, and there are no images. Give their folder with --root."
        )
    layout.in_images_only = bool(missing) and any("/images/" in f"/{each.name}" for each in listing.files)
    layout.warnings = [f"{file.path} says {each}, and there are no images there." for each in missing]


def _places(value: Any) -> list[str]:
    values = value if isinstance(value, list) else [value]
    return [
        each.replace("\\", "/") for each in values if isinstance(each, str) and each not in ("", "null", "~")
    ]


def _part_at(place: str, layout: Layout, listing: Listing, sight: Sight) -> str | File | None:
    """`place` is a folder, or a text file that lists images."""
    for path in filter(sight.reach.allows, _readings(place, layout.bases)):
        if path.endswith(".txt") and (file := sight.search.file(*posixpath.split(path))):
            return file if any(lines_in(file)) else None
        if any(file.path.startswith(f"{path}/") and has_image_name(file.name) for file in listing.files):
            return path
        files = storage.sample(path, most=_GLANCED_FILES)[0] if storage.is_folder(path) else ()
        if any(has_image_name(file.name) and not is_hidden(file.name) for file in files):
            layout.unlisted += [] if listing.covers(path) or path in layout.unlisted else [path]
            return path
    return None


def _readings(place: str, bases: list[str]) -> list[str]:
    """Where a path may point. Exports keep the paths of another machine, so ever shorter tails are tried.

    Roboflow's `../train/images` means the folder beside the YAML file, not a neighbouring dataset's.
    """
    parts = [part for part in place.split("/") if part not in ("", ".", "..")]
    shortest = 1 if len(parts) < 2 or not (parts[-1] == "images" or has_image_name(place)) else 2
    tails = ["/".join(parts[start:]) for start in range(len(parts) - shortest + 1)]
    below = [_joined(base, tail) for tail in tails for base in bases]
    written = [_joined(base, place) for base in bases]
    first = below[: len(bases)] if place.startswith("../") else []
    return list(dict.fromkeys(first + written + below))


def _joined(base: str, path: str) -> str:
    return normal(path if is_absolute(path) and path[1:3] != ":/" else storage.join(base, path))


def label_paths(image: str) -> list[str]:
    """With labels/ for the last images/, as in Ultralytics, or beside the image, as in Darknet."""
    folder, name = storage.parent(image) + "/", stem(image) + ".txt"
    before, images, after = folder.rpartition("/images/")
    return [f"{before}/labels/{after}{name}"] * bool(images) + [folder + name, f"{folder}labels/{name}"]
