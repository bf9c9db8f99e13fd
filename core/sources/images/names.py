"""What the names of files and folders say."""

import re

from tfshard.core import storage
from tfshard.core.media import kinds
from tfshard.core.storage import File

_READABLE = "jpg jpeg jpe jfif png apng gif bmp dib webp tif tiff avif jp2 j2k ppm pgm pbm pnm tga"
# These count as images too. They need an extra or a user's decoder, and are rejected aloud without one.
_UNREADABLE = "heic heif jxl dcm cr2 nef arw dng"
_READABLE_EXTENSIONS = frozenset(_READABLE.split())
IMAGE_EXTENSIONS = frozenset(f"{_READABLE} {_UNREADABLE}".split())

_OTHER_EXTENSIONS = frozenset(
    "txt md csv tsv json jsonl xml yaml yml html pdf py ipynb npy npz parquet gz zip tar mat mp4 cls".split()  # noqa: SIM905
)
_TABLES = ("csv", "tsv", "jsonl", "ndjson", "parquet", "arrow", "feather")
_SIGNATURE = re.compile(
    rb"\xff\xd8\xff|\x89PNG\r\n|GIF8[79]a|RIFF....WEBP|II\*\0|MM\0\*|BM....\0\0\0\0|....ftypavif", re.DOTALL
)
_NEVER_SCANS = ("DICOMDIR", "LICENSE", "README", "VERSION", "LOCKFILE", "_SUCCESS")
_ANY_EXTENSION = re.compile(r"\.[a-z][a-z0-9]{0,4}(?:\.(?:gz|bz2|xz|zst))?$", re.IGNORECASE)
_ARCHIVE = re.compile(r"\.(?:zip|tar|tgz|tbz2?|txz|tzst|tar\.(?:gz|bz2|xz|zstd?))$", re.IGNORECASE)


def extension(name: str) -> str:
    stem, _, last = name.rpartition("/")[2].rpartition(".")
    return last.lower() if stem else ""


def has_image_name(name: str) -> bool:
    return name.rpartition(".")[2].lower() in IMAGE_EXTENSIONS and "." in name


def has_input_name(name: str) -> bool:
    """That of an image, or of a file that another built-in decoder reads."""
    return has_image_name(name) or kinds.kind_named_by(name) is not None


def says_nothing(name: str) -> bool:
    """Whether it has no ending of letters. Scanners name their files like `IM0001` or `1.2.840.1`."""
    return not _ANY_EXTENSION.search(name) and file_name(name).upper() not in _NEVER_SCANS


def without_any_extension(name: str) -> str:
    """For the files that a decoder reads. Digits after a dot are part of an id."""
    return without_extension(name) if has_image_name(name) else _ANY_EXTENSION.sub("", name)


def has_readable_name(name: str) -> bool:
    stem, _, last = name.rpartition(".")
    return last.lower() in _READABLE_EXTENSIONS and stem[-1:] not in ("", "/")


def without_extension(name: str) -> str:
    """Other dots stay: they are part of ids such as 1.2.840."""
    return name.rpartition(".")[0] if has_image_name(name) else name


def file_name(path: str) -> str:
    return path.rpartition("/")[2]


def starts_like_image(data: bytes) -> bool:
    return _SIGNATURE.match(data) is not None


def is_image(file: File) -> bool:
    """By name where that tells; otherwise by content, where a look is cheap."""
    if has_image_name(file.name):
        return True
    if extension(file.name) in _OTHER_EXTENSIONS or not storage.is_on_disk(file):
        return False
    try:
        head = storage.read(file.path, 0, kinds.SIGNATURE_BYTES)
    except OSError:
        return False
    scan = kinds.is_dicom(head) and not file_name(file.name).upper().startswith("DICOMDIR")
    return scan or starts_like_image(head)


def is_table_name(name: str) -> bool:
    return extension(storage.without_compression_suffix(name)) in _TABLES


def is_archive(name: str) -> bool:
    return _ARCHIVE.search(name) is not None


def archive_stem(name: str) -> str:
    return _ARCHIVE.sub("", name)
