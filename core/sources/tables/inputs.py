"""Which of the listed files hold rows, what each is called, and which split it is in."""

import posixpath
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from tfshard.core.base.errors import UsageError
from tfshard.core.index.listing import Listing, folder_values
from tfshard.core.index.split_names import DATA_FILES
from tfshard.core.sources.images.names import has_image_name
from tfshard.core.sources.strays import is_clutter
from tfshard.core.sources.tables.documents import BUNDLED, bundles_of, other_readings
from tfshard.core.sources.tables.formats import named_format
from tfshard.core.sources.tables.names import listed
from tfshard.core.storage import File
from tfshard.core.storage.compression import without_twins

_PAPERS = re.compile(
    r"(readme|licen[cs]e|copying|notice|changelog)(\.\w+)?|.*\.(md|py|ipynb|html|pdf|png|jpe?g|ya?ml|toml|crc|names)"
    r"|.*\.(db|sqlite3?)-(wal|shm|journal)|~\$.*|_(success|metadata|common_metadata|started_.*|committed_.*)|(dataset_infos?|dataset_dict|state)\.json",
    re.IGNORECASE,
)
# More pictures than this beside a table are data too.
_MOST_CHARTS = 5
_SAME_READER = {"tsv": "csv", "json": "jsonl"}


@dataclass(frozen=True)
class Input:
    """Attributes:
    key: Its name, made unique in the source.
    partitions: The columns that its folders stand for, as in `year=2024/part-0.parquet`.
    """

    file: File
    key: str
    split: str | None
    partitions: tuple[tuple[str, str | None], ...] = ()


def row_files(listing: Listing, format: str | None) -> list[File]:
    """The files of `format`, or of the format that has most bytes, without the papers that come with data."""
    if listing.is_file:
        return list(listing.files)
    files = [file for file in listing.files if not _PAPERS.fullmatch(posixpath.basename(file.name))]
    files = without_twins(files or listing.files, (".zip",))
    sizes: Counter[str | None] = Counter()
    for file in files:
        sizes[reader_name(named_format(file))] += file.size
    if format is None and sizes[None] * 2 < sizes.total():
        del sizes[None]
    chosen = reader_name(format) if format else sizes.most_common(1)[0][0]
    for kept in (chosen, None):
        if found := [file for file in files if reader_name(named_format(file)) == kept]:
            return found
    return files


def reader_name(format: str | None) -> str | None:
    return _SAME_READER.get(format or "", format)


def inputs_of(listings: Sequence[Listing], format: str) -> tuple[list[Input], list[str], list[str]]:
    """The inputs, with notes and warnings."""
    if format in BUNDLED:
        return _bundled(listings, format)
    inputs: list[Input] = []
    notes: list[str] = []
    warnings = other_readings(listings) if format == "text" else []
    keys: Counter[str] = Counter()
    seen: set[tuple[str, str | None]] = set()
    for listing in listings:
        files = row_files(listing, format)
        kept = set(files)
        if others := [file.name for file in listing.files if file not in kept]:
            papers = all(_PAPERS.fullmatch(posixpath.basename(name)) for name in others)
            papers = papers and sum(map(has_image_name, others)) <= _MOST_CHARTS
            (notes if papers else warnings).append(f"left out what is not {format}: {listed(others, 5)}")
        named = [
            None if listing.split or listing.is_file else DATA_FILES.split_in(file.name) for file in files
        ]
        if len(set(named) - {None}) > 1 and None in named:
            stray = files[named.index(None)].name
            warnings.append(
                f"some file names look like splits and {stray} does not, so all are read as one. "
                "Name the splits yourself, as in train=train.csv test=test.csv."
            )
        by_name = None not in named and len(set(named)) > 1
        notes += [f"splits by file name: {', '.join(sorted(map(str, set(named))))}"] * by_name
        for file, own in zip(files, named, strict=True):
            split = own if by_name else listing.split
            if (file.path, split) in seen:
                raise UsageError(f"{file.path} is among the sources twice. Name it once.")
            seen.add((file.path, split))
            keys[file.name] += 1
            key = file.name if keys[file.name] == 1 else f"{file.name} ({keys[file.name]})"
            inputs.append(Input(file, key, split, folder_values(file.name)))
    return inputs, notes, warnings


def _bundled(listings: Sequence[Listing], format: str) -> tuple[list[Input], list[str], list[str]]:
    bundles, left_out = bundles_of(listings, format)
    if not bundles:
        raise UsageError(f"there are no documents in {listings[0].root}. Check the source.")
    keys: Counter[str] = Counter()
    inputs = []
    for bundle, split in bundles:
        keys[bundle.name] += 1
        inputs.append(Input(bundle, bundle.name + f" ({keys[bundle.name]})" * (keys[bundle.name] > 1), split))
    cause = "has no partner" if format == "aligned" else "lies beside the folders of documents"
    said = [f"left out what {cause}: {listed(left_out, 5)}"] * bool(left_out)
    return (
        (inputs, said, []) if all(map(is_clutter, left_out)) and format == "documents" else (inputs, [], said)
    )
