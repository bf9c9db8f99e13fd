"""Files that a source holds and that were not read: clutter, or something that a warning must tell of."""

import functools
import re
from collections import defaultdict
from collections.abc import Iterable

from tfshard.core import storage
from tfshard.core.base.units import counted
from tfshard.core.index.counts import Counts
from tfshard.core.media.kinds import KINDS, kind_named_by
from tfshard.core.sources.images import names
from tfshard.core.sources.images.mask_names import role_of_folder

_CLUTTER = re.compile(
    r"(.*/)?((readme|licen[cs]e|licence|copying|notice|notes|changelog|citation|credits|authors|attribution|sources?"
    r"|terms|about|requirements|(md5|sha\d+)sums?|classes|class_?names|labels?|label_?map|label_colou?rs"
    r"|train|val|valid|test|trainval|default)([._ -][\w. -]*)?(?<!\.csv)(?<!\.tsv)(?<!\.jsonl)(?<!\.json)(?<!\.xml)"
    r"(?<!\.zip)(?<!\.tar)(?<!\.gz)(?<!\.parquet)"
    r"|(dataset[_-](infos?|dict|metadata)|state|notes)\.json|_success|dicomdir|.*_stats\.json"
    r"|.*\.(md|rst|py|pyc|ipynb|sh|bat|toml|ya?ml|ini|cfg|log|crc|md5|sha256|cache|names|data|labels|pbtxt|pdf|html?"
    r"|url|docx?|rtf|bib|cff|pt|pth|onnx|weights|lock|tmp|bak))|(.*/)?ImageSets/.*",
    re.IGNORECASE | re.DOTALL,
)
_KINDS = {
    "table": ("csv", "tsv", "jsonl", "ndjson", "parquet", "arrow", "feather"),
    "workbook": ("xls", "xlsx", "ods"),
    "annotations": ("json", "xml", "geojson", "vott", "mat"),
    "text": ("txt", "cls"),
    "arrays": ("npy", "npz"),
    "records": ("tfrecord", "tfrecords", "record", "tfrec"),
}
_GUESSES = {
    "table": "a table, perhaps of labels or boxes. To read it, give it as the source",
    "workbook": "a workbook, perhaps of labels. To read it, save it as CSV and give that as the source",
    "annotations": "annotations in a form that was not recognised. If it is one that tfshard reads, give --format",
    "text": "text, perhaps a list of labels or boxes. To read it as that, give it as the source",
    "arrays": "arrays. To read them, give them as the source",
    "records": "TFRecords. To read them, give them as the source",
    "archive": "an archive. To read what it holds, unpack it or give it as the source",
    **{name: f"{kind.noun}. To read them instead, give --format {name}" for name, kind in KINDS.items()},
    "other": "data of another kind. To read it, give --files and a --decoder",
    "mask": "segmentation masks. To pair them with the images instead, give --format images",
    "extra": "pictures that a tool has made. To convert them, give their folder as the source",
}


def is_clutter(name: str) -> bool:
    """Whether a file only describes the data or its use, as a README, a script or a list of class names does."""
    return not names.has_image_name(name) and _CLUTTER.fullmatch(name) is not None


def stray_counts(paths: Iterable[str]) -> Counts:
    """Under ("stray", kind). The kind of a plain image is `image`."""
    by_kind, role = defaultdict[str, list[str]](list), functools.cache(role_of_folder)
    for name in paths:
        if names.has_image_name(name):
            by_kind[role(name.rpartition("/")[0])].append(name)
        elif not is_clutter(name):
            ending = names.extension(storage.without_compression_suffix(name))
            known = next((kind for kind, endings in _KINDS.items() if ending in endings), "other")
            known = medium.name if (medium := kind_named_by(name)) else known
            by_kind["archive" if names.is_archive(name) else known].append(name)
    counts = Counts()
    for kind, own in by_kind.items():
        counts.add_each(("stray", kind), own)
    return counts


def stray_warnings(counts: Counts) -> list[str]:
    return [
        f"left out {counted(count, 'file')} ({counts.some(('stray', kind))}), which "
        f"{'seems' if count == 1 else 'seem'} to be {_GUESSES[kind]}."
        for kind, count in sorted(counts.of("stray").items())
        if kind in _GUESSES
    ]
