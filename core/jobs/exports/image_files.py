"""What the formats share that write a file for each image. A record's name for it is never trusted as a path."""

import io
import posixpath
import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from tfshard.core import storage
from tfshard.core.base.errors import Rejected, UsageError
from tfshard.core.base.hashing import Hashes, hash_text, hash_texts
from tfshard.core.dataset.labels import TEXT_BESIDE
from tfshard.core.index.splits import find_sorted, key_text
from tfshard.core.jobs.exports.exporter import Exporter, naming
from tfshard.core.jobs.exports.tasks import Task
from tfshard.core.media.image import png
from tfshard.core.media.image.geometry import Size
from tfshard.core.media.image.options import PictureOptions
from tfshard.core.reading.pictures import PictureLayout, StoredImage, as_list, picture_of
from tfshard.core.reading.pixels import image_header
from tfshard.core.reading.portions import Run
from tfshard.core.records.arrow_types import python_columns
from tfshard.core.records.batch import Record

NAMES = ("image/filename", "filename", "file_name", "image/id", "image_name", "id")
"""The features that may name a record's image, the likeliest first."""

_UNFIT = re.compile(r'[\x00-\x1f\x7f<>:"|?*/\\\ud800-\udfff]')
_FILE_LIKE = re.compile(r"\.(jpe?g|png|gif|bmp|webp|tiff?|npy|txt|json|cls|yaml)$", re.IGNORECASE)
_ENDINGS = {"jpeg": (".jpg", ".jpeg")}
_MOST_FOLDERS = 8
_LONGEST = 120


class Placed(NamedTuple):
    """A record, and the path of its image less the ending. `wish` is that path with the ending that it had."""

    record: Record
    stem: str
    wish: str
    run: Run
    at: int
    serial: int


class ImageFiles(Exporter):
    large_files: ClassVar[bool] = False
    format: ClassVar[str]

    @property
    def layout(self) -> PictureLayout:
        return PictureLayout.of(self.described.features)

    def check(self) -> None:
        if not self.layout.images:
            raise UsageError(f"--to {self.format} needs images, and the records have none. Use --to parquet.")

    def folders(self, split: str, record: Record, folders: list[str]) -> list[str]:
        """Where its image goes. `folders` are those in its name, made safe."""
        raise NotImplementedError

    def more_claims(self, split: str, record: Record) -> list[str]:
        return []

    def claims(self, task: Task) -> Iterator[Hashes]:
        features = self.described.features
        names = [name for name in (*NAMES, *self._naming) if name in features]
        serial = 0
        for run in task.runs():
            records = _records(self.columns(run, list(dict.fromkeys(names))), len(run.records))
            wishes = (self._wish(task, record, serial + at) for at, record in enumerate(records))
            more = [text for record in records for text in self.more_claims(task.split, record)]
            yield hash_texts([*map(_folded, wishes), *more])
            serial += len(records)

    @property
    def _naming(self) -> list[str]:
        label = self.described.label or ""
        return [label, "image/source_id", "image/original_id", "image/tile/x", "image/tile/y"]

    def is_repeated(self, text: str) -> bool:
        return bool(find_sorted(self.repeated, hash_texts([text]))[0][0]) if len(self.repeated) else False

    def placed(self, task: Task, run: Run, serial: int, names: Sequence[str]) -> Iterator[Placed]:
        """`serial` records of the task precede the run."""
        features = self.described.features
        wanted = dict.fromkeys(name for name in (*names, *NAMES, *self._naming) if name in features)
        for at, record in enumerate(_records(self.columns(run, wanted), len(run.records))):
            wish = self._wish(task, record, serial + at)
            stem = posixpath.splitext(wish)[0]
            if self.is_repeated(_folded(wish)):
                stem += f"-{hash_text(f'{task.number}/{serial + at}'):016x}"
            yield Placed(record, stem, wish, run, at, serial + at)

    def _wish(self, task: Task, record: Record, serial: int) -> str:
        given = next(
            (key_text(each) for name in NAMES for each in as_list(record.get(name))[:1] if each != ""), ""
        )
        *folders, name = [part for part in re.split(r"[/\\]", given) if part.strip(". ")] or [""]
        stem, ending = posixpath.splitext(name) if _FILE_LIKE.search(name) else (name, "")
        if record.get("image/tile/x") is not None:
            stem += f"_{record['image/tile/x']}_{record.get('image/tile/y')}"
        # An absolute path is another machine's, whose folders mean nothing here.
        folders = [] if re.match(r"[/\\]|\w+:", given) else list(map(safe_name, folders[-_MOST_FOLDERS:]))
        stem = safe_name(stem or f"{task.number:05d}-{serial:07d}")
        return posixpath.join(*self.folders(task.split, record, folders), stem + (ending or ".x"))

    def save(self, placed: Placed, image: StoredImage, folder: str, suffix: str = "") -> tuple[str, Size]:
        """Writes the image as it is stored, or raw pixels without loss. Gives its path below `folder`."""
        with naming(placed.run, placed.at):
            data, kind, size = _file_of(image, placed.record)
        fitting, wished = _ENDINGS.get(kind, (f".{kind}",)), posixpath.splitext(placed.wish)[1]
        path = placed.stem + suffix + (wished if wished.lower() in fitting else fitting[0])
        write(folder, path, data)
        return path, size

    def class_names(self, record: Record) -> list[str]:
        """A label that is withheld has none."""
        label, classes = self.described.label or "", self.described.classes
        values = [
            each
            for each in as_list(record.get(label))
            if not (isinstance(each, int) and each < 0 and each not in classes.name_of)
        ]
        return [
            classes.name_of.get(each, str(each)) if isinstance(each, int) else key_text(each)
            for each in values
        ]

    def others(self, *taken: str) -> list[str]:
        """The features that a file of an image, its name and its label do not stand for."""
        label, layout = self.described.label, self.layout
        own = {name for image in layout.images for name in (image.name, *image.facts.values())}
        own |= {label or "", TEXT_BESIDE.get(label or "", "")} if self.described.classes else set()
        own |= {name.removesuffix("encoded") + "format" for name in layout.masks}
        return [name for name in self.described.features if name not in {*own, *taken, NAMES[0]}]


def safe_name(text: str) -> str:
    """One part of a path that every system can have, that is not hidden, and that no file of an export is called."""
    name = _UNFIT.sub("_", text).encode()[:_LONGEST].decode(errors="ignore").rstrip(". ") or "_"
    name = f"_{name[1:]}" if name.startswith(".") else name
    return name + "_" * bool(_FILE_LIKE.search(name))


def write(folder: str, path: str, data: bytes) -> None:
    storage.write(storage.join(folder, path), data, sync=False)


def plain(value: Any) -> Any:
    """For JSON. A float32 gets the fewest digits that give it back."""
    if isinstance(value, list):
        return list(map(plain, value))
    if isinstance(value, float):
        return float(str(np.float32(value))) if np.float32(value) == value else value
    return value if isinstance(value, int | str | None) else str(value)


def _folded(wish: str) -> str:
    """Some disks tell neither case nor Unicode's forms apart, and a.jpg and a.png would share a label file."""
    return unicodedata.normalize("NFC", posixpath.splitext(wish)[0]).casefold()


def _records(table: Any, count: int) -> list[Record]:
    columns = python_columns(table)
    return [{name: values[at] for name, values in columns.items()} for at in range(count)]


def _file_of(image: StoredImage, record: Record) -> tuple[bytes, str, Size]:
    data = record[image.name]
    if not data:
        raise Rejected(f'"{image.name}" is empty')
    if image.feature.content == "image":
        if (header := image_header(data)) is None:
            raise Rejected(f'"{image.name}" holds no image')
        return data, header.format, Size(header.dims[1], header.dims[0])
    picture = picture_of(image, record, PictureOptions())
    if picture.pixels.dtype in (np.uint8, np.uint16) and picture.channels in (1, 3):
        return png.encode(picture.pixels), "png", picture.size
    file = io.BytesIO()
    np.save(file, picture.pixels)
    return file.getvalue(), "npy", picture.size
