"""What the names of other people's files say: whether they hold records, and of which split."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from tfshard.core.index.split_names import RECORDS
from tfshard.core.index.splits import DEFAULT_SPLIT

# More names than this are not splits: they are the names of the images or videos that the files hold.
_MAX_SPLITS = 16

_PACKED = r"(?:\.(?:gz|gzip|bz2|xz|zstd?|zip|z|zz|zlib|deflate))?"
_RECORDS = r"\.(?:tf_?|array_?)?rec(?:ord)?s?"
_SERIES = r"[-_.]\d+-of-(\d+)"
_RECORD_NAME = re.compile(
    rf"(?:\.(?:tf_?rec(?:ord)?|(?:array_?)?record)s?|{_SERIES}){_PACKED}$", re.IGNORECASE
)
_ENDINGS = re.compile(rf"(?:{_RECORDS}|\.tfr)?(?P<series>{_SERIES})?(?:{_RECORDS}|\.tfr)?{_PACKED}$", re.I)
_WORDS = "|".join(RECORDS.words)
_IN_STEM = re.compile(rf"(?<![a-z])(?:(?P<word>{_WORDS})(?![a-z]).*|(?<=\.)t[re]$)", re.IGNORECASE)
_NUMBERING = re.compile(r"(?:[-_. ]*(?:shard|part|batch|chunk)?[-_. ]*\d+)+$")


def named_like_records(name: str) -> bool:
    return _RECORD_NAME.search(name) is not None


def split_names(names: Sequence[str], root_name: str, by_image: bool = False) -> list[str]:
    """The split of each file, from its path below the root, or else from the root's own name.

    Args:
        by_image: Each file is known to be named after its image, where "train" may well be a vehicle.
    """
    whole = _folder_split(root_name) or DEFAULT_SPLIT
    stems = [_stem(name) for name in names]
    folders = [next(filter(None, map(_folder_split, name.split("/")[:-1])), None) for name in names]
    matches = [_IN_STEM.search(stem) for stem, _ in stems]
    # Beside svhn-train, svhn-extra is the split extra.
    prefix = next((match.string[: match.start()] for match in matches if match), "")
    for part in () if by_image else (0, "word"):
        said = [
            _finer(folder, match and (match[part] or match[0]).lower(), in_series)
            for folder, match, (_, in_series) in zip(folders, matches, stems, strict=True)
        ]
        if any(said):
            found = [
                split or stem.removeprefix(prefix) or whole
                for split, (stem, _) in zip(said, stems, strict=True)
            ]
        else:
            several = all(in_series for _, in_series in stems) and len(set(stems)) > 1
            found = [stem or whole if several else whole for stem, _ in stems]
        if len(set(found)) <= _MAX_SPLITS:
            return found
    return [folder or whole for folder in folders]


def is_loose_name(split: str, root_name: str) -> bool:
    """Whether a split is named only after a root such as `test_data`, which need not mean a split at all."""
    return split == root_name.lower() and split not in RECORDS.words


def series_notes(names: Iterable[str]) -> list[str]:
    """A sentence for each `-of-N` series that lacks files."""
    series = defaultdict(list)
    for name in names:
        if match := re.search(_SERIES, posixpath.basename(name)):
            series[posixpath.dirname(name), match.string[: match.start()], int(match[1])].append(name)
    return [
        f"{files[0]} is one of a series of {total:,} files, of which only {len(files):,} can be found."
        for (_, _, total), files in series.items()
        if len(files) < total
    ]


def _finer(folder: str | None, in_name: str | None, in_series: bool) -> str | None:
    """The folder decides, unless a series in it narrows that down, as `train/train_extra-0-of-2` does."""
    return in_name if not folder or (in_series and in_name and in_name.startswith(folder)) else folder


def _folder_split(folder: str) -> str | None:
    declared = re.fullmatch("split-(.+)", folder, re.IGNORECASE)
    return declared[1] if declared else RECORDS.split_called(folder)


def _stem(name: str) -> tuple[str, bool]:
    """A file's name less its endings and its number, and whether it is one of a series."""
    base = posixpath.basename(name)
    endings = _ENDINGS.search(base)
    assert endings, "every part of the expression is optional"
    stem = base[: endings.start()]
    return (stem, True) if endings["series"] else (_NUMBERING.sub("", stem), False)
