"""The splits that the names of files, folders and arrays stand for.

Kinds of source read a name in different ways, and a record must stay in the split that it has always been in.
So each way is a `Naming`, and none of them may change.
"""

import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

_USUAL = {word: word for word in ("train", "val", "valid", "validation", "test", "eval", "dev")}
_USUAL |= {"training": "train", "testing": "test"}
_HUB_SHARD = re.compile(r"(\w+)-\d{5}-of-\d{5}.*")


@dataclass(frozen=True)
class Naming:
    """Attributes:
    words: The split that each word in lower case means.
    suffix: A regular expression for what may follow the word, such as a year.
    keeps_suffix: Whether `val2017` is then a split of its own, or is `val`.
    separators: A regular expression for what parts the words of a path.
    innermost: The innermost part of a path that names just one split decides. Otherwise the first word does.
    hub_shards: Whatever precedes Hugging Face's `-00000-of-00002` is a split.
    """

    words: Mapping[str, str]
    suffix: str = ""
    keeps_suffix: bool = False
    separators: str = "[/._-]"
    innermost: bool = False
    hub_shards: bool = False

    def split_called(self, name: str) -> str | None:
        """The split that the whole of a name means."""
        match = re.fullmatch(f"({'|'.join(self.words)}){self.suffix}", name.lower())
        return match and (match[0] if self.keeps_suffix else self.words[match[1]])

    def split_in(self, path: str) -> str | None:
        """The split that a word of a relative path names, as in `obj_valid_data/` or `a_val.json`."""
        if self.hub_shards and (shard := _HUB_SHARD.fullmatch(posixpath.basename(path))):
            return shard[1]
        for part in reversed(path.split("/")) if self.innermost else [path]:
            splits = list(filter(None, map(self.split_called, re.split(self.separators, part))))
            if splits and (len(set(splits)) == 1 or not self.innermost):
                return splits[0]
        return None

    def other_words(self, path: str) -> list[str]:
        return [word for word in re.split(self.separators, path) if not self.split_called(word)]


IMAGES = Naming(_USUAL | {"imagestr": "train", "imagests": "test"}, hub_shards=True)
"""Folders of images and the tables that list them, where `test2` may well be a class."""
ARRAYS = Naming(_USUAL, separators="[_./ -]|(?<=[a-z])(?=[A-Z])")
"""As in `x_train` and `testX`."""
DATA_FILES = Naming(_USUAL | {"trainval": "train"}, "[0-9]*", separators=r"[\W_]+", innermost=True)
"""Annotations and tables."""
RECORDS = Naming(
    {word: word for word in (*_USUAL, "validate", "evaluation", "holdout")},
    r"(?:[-_\d].*)?",
    keeps_suffix=True,
)
"""Other people's TFRecords, whose splits keep the names that they were given."""


def names_splits(cells: Sequence[object]) -> bool:
    """Whether these cells of a column say train, test and the like."""
    found = {IMAGES.split_called(cell) if isinstance(cell, str) else None for cell in cells}
    return len(found) > 1 and None not in found
