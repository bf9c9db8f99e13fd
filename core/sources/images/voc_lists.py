"""The lists in ImageSets/Segmentation, which give the images of Pascal VOC's layout their splits."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tfshard.core.sources.annotations.files import lines_in, split_called
from tfshard.core.sources.images import mask_names
from tfshard.core.storage import File

_LIST = re.compile(r"(?:.*/)?ImageSets/Segmentation/(\w+)\.txt", re.IGNORECASE)


class ListLine(NamedTuple):
    """A line of such a list. They sort so that `val` overrules `trainval` and CVAT's `default`."""

    overrules: bool
    split: str
    stem: str


def is_list(file: File) -> bool:
    match = _LIST.fullmatch(file.name)
    return bool(match and file.size and split_called(match[1]))


def lines_of_lists(files: Sequence[File]) -> Iterator[ListLine]:
    for file in filter(is_list, files):
        split = str(split_called(file.name.rpartition("/")[2].rpartition(".")[0]))
        for lines in lines_in(file):
            yield from (ListLine(split != "train", split, mask_names.stem_of(line)) for _, line in lines)
