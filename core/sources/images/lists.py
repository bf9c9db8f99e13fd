"""Finds the tables of a source, in files or in Python, and has the workers read them in batches."""

import functools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from tfshard.core import storage
from tfshard.core.base.errors import UsageError
from tfshard.core.index.flow import Flow, Summary, joined
from tfshard.core.index.listing import FileBatch, Listed, Listing
from tfshard.core.index.split_names import IMAGES
from tfshard.core.media.kinds import Kind
from tfshard.core.records.arrow_types import python_values
from tfshard.core.records.spool import Spool
from tfshard.core.sources.images import cells, memory, names
from tfshard.core.sources.images.array_tables import StoredColumn, array_tables
from tfshard.core.sources.images.arrays import StoredArray, arrays_in, is_array_file
from tfshard.core.sources.images.image_table import ImageTable
from tfshard.core.sources.images.roles import names_files
from tfshard.core.sources.images.trees import holds_archives
from tfshard.core.sources.options import SourceSettings
from tfshard.core.sources.strays import is_clutter
from tfshard.core.sources.tables import whole
from tfshard.core.sources.tables.options import TableOptions
from tfshard.core.storage import File
from tfshard.core.storage.compression import without_twins

GLIMPSED_ROWS = 100
_SNIFFED = 20

_Task = Callable[[], Iterable[ImageTable]]


@dataclass
class Tables:
    """Those of a job. Only `held` ones come with their rows.

    Attributes:
        stored: Each with its Parquet file or its spool, or with columns that read themselves.
        beside: Which of the sources are the images that the tables name.
    """

    held: list[ImageTable] = field(default_factory=list)
    texts: list[tuple[ImageTable, whole.TableFile]] = field(default_factory=list)
    stored: list[tuple[ImageTable, File | Spool | None]] = field(default_factory=list)
    beside: list[int] = field(default_factory=list)
    images: memory.ImageStore = field(default_factory=memory.ImageStore)

    def __len__(self) -> int:
        return len(self.held) + len(self.texts) + len(self.stored)


def read_batches(
    format: str, listed: Listed, settings: SourceSettings
) -> tuple[Flow[ImageTable], Summary[Tables]]:
    """The flow may be used more than once."""
    is_wanted = is_array_file if format == "arrays" else lambda file: names.is_table_name(file.name)
    found = listed.files.map(lambda batch: [[FileBatch(batch.source, list(filter(is_wanted, batch.files)))]])
    listings = found.summary(_with_files).map(_narrowed, listed.sample)
    if format == "arrays":
        files = listings.flow(lambda each: (file for one in each for file in _arrays_of(one).files)).spread()
        arrays = files.map(lambda file: [[(file, arrays_in(file))]]).summary(joined)
        tables = listings.map(functools.partial(_tables, settings), listed.sample, arrays)
    else:
        tables = listings.map(functools.partial(_tables, settings), listed.sample)
    batches = tables.flow(lambda own: own.stored).spread().map(_tasks).spread().map(lambda task: task())
    if format != "arrays":
        texts, infos = whole.read_tables(
            tables.map(lambda own: [file for _, file in own.texts]), spelled=True
        )
        heads = tables.map(
            lambda own, infos: [
                replace(t, notes=i.notes) for (t, _), i in zip(own.texts, infos, strict=True)
            ],
            infos,
        )
        batches = batches.plus(texts.map(_text_batch, heads))
    held = tables.flow(lambda own: (batch for table in own.held for batch in table.batches()))
    return batches.kept().plus(held), tables


def holds_images(listing: Listing) -> bool:
    """A chart beside a table does not make a folder of images, and captions beside images do not unmake one."""
    files = listing.files
    images = sum(names.has_image_name(file.name) for file in files)
    tables = sum(names.is_table_name(file.name) and not names.is_archive(file.name) for file in files)
    if images:
        return images > tables and (images * 4 >= len(files) or images * 4 >= _unrelated(files))
    if holds_archives(listing):
        archives = (file.name for file in files if names.is_archive(file.name))
        return not tables and (listing.is_file or not all(map(names.is_table_name, archives)))
    sample = files[:: max(1, len(files) // _SNIFFED)]
    return not tables and sum(map(names.is_image, sample)) * 2 > len(sample)


def is_list(listings: Sequence[Listing], settings: SourceSettings) -> bool:
    """For a source whose kind of file is known: whether tables name its inputs, or hold them."""

    def only_tables(listing: Listing) -> bool:
        files = listing.files
        if listing.is_file:
            return names.is_table_name(files[0].name)
        return bool(tables_in(listing)) and not (
            holds_archives(listing) or any(map(settings.selection.takes, files))
        )

    if settings.source.root or settings.images.image_column or settings.downloads.download:
        return True
    described = not settings.images.sidecars and all(is_described(each, settings.tables) for each in listings)
    return described or any(each.value is not None or only_tables(each) for each in listings)


def _unrelated(files: Sequence[File]) -> int:
    """How many there are without clutter, and with an image and the files of its name as one."""
    stems = {names.without_extension(file.name) for file in files if names.has_image_name(file.name)}
    return len(stems) + sum(not (is_clutter(f.name) or f.name.rpartition(".")[0] in stems) for f in files)


def is_metadata(file: File) -> bool:
    """Whether it has the name of the table in one of Hugging Face's image folders."""
    return names.file_name(file.name) in ("metadata.csv", "metadata.jsonl", "metadata.parquet")


def is_described(listing: Listing, options: TableOptions) -> bool:
    """Whether each image lies below such a table, which names it in a column `file_name`."""
    tables = [file for file in listing.files if is_metadata(file)] if listing.is_walked else []
    folders = tuple(file.name.removesuffix(names.file_name(file.name)) for file in tables)
    if not tables or not all(
        f.name.startswith(folders) for f in listing.files if names.has_image_name(f.name)
    ):
        return False
    head = glimpse(tables[0], listing, options)
    return head is not None and any(column.endswith("file_name") for column in head.columns)


def tables_in(listing: Listing) -> list[File]:
    """Parquet files outrank the descriptions that lie beside them."""
    tables = without_twins([file for file in listing.files if names.is_table_name(file.name)], (".zip",))
    tables = [file for file in tables if is_metadata(file)] or tables
    if listing.is_file and not (names.is_archive(listing.files[0].name) or names.is_image(listing.files[0])):
        return list(listing.files)
    return [file for file in tables if cells.is_parquet(file)] or tables


def glimpse(
    file: File, listing: Listing, options: TableOptions, kind: Kind | None = None
) -> ImageTable | None:
    """The first rows, or None for a file that is no table."""
    head = replace(_head(file, listing, listing.split), any_files=kind is not None)
    if cells.is_parquet(file):
        return next(cells.parquet_batches(head, file, cells.row_groups(file)[0], GLIMPSED_ROWS))
    if read := whole.peek(file, options) if whole.is_table(file) else None:
        return replace(head, columns=memory.columns_of(read.table), numbers=read.numbers.tolist())
    return None


def with_header(file: File, options: TableOptions) -> TableOptions:
    """Where every cell is text, only the images' names tell a header from a first row."""
    if options.header is not None or options.names or not (read := whole.peek(file, options)):
        return options
    if read.header:
        misjudged = any(map(names.has_input_name, read.table.column_names))
    else:
        misjudged = any(
            isinstance(top[0], str)
            and names_files(top[0])
            and not any(map(str.isdigit, top[0]))
            and [names.has_input_name(str(cell)) for cell in top[:2]] == [False, True]
            for column in read.table.columns
            if (top := python_values(column[:2]))
        )
    return replace(options, header=not read.header) if misjudged else options


def _with_files(parts: list[list[FileBatch]]) -> list[FileBatch]:
    return [batch for batch in joined(parts) if batch.files]


def _narrowed(batches: list[FileBatch], sample: list[Listing]) -> list[Listing]:
    """With all the files that may be tables, and no others. One that has none keeps its sample."""
    files: list[list[File]] = [[] for _ in sample]
    for batch in batches:
        files[batch.source] += batch.files
    return [
        replace(listing, files=sorted(own, key=lambda file: file.name) or listing.files)
        for listing, own in zip(sample, files, strict=True)
    ]


def _arrays_of(listing: Listing) -> Listing:
    return replace(listing, files=without_twins(list(filter(is_array_file, listing.files))) or listing.files)


def _tables(
    settings: SourceSettings,
    listings: list[Listing],
    sample: list[Listing],
    arrays: list[tuple[File, dict[str, StoredArray]]] | None = None,
) -> Tables:
    tables, on_disk = Tables(), [at for at, each in enumerate(listings) if each.value is None]
    for listing in listings:
        if isinstance(spool := listing.value, Spool):
            head = ImageTable("", memory.IN_MEMORY, os.getcwd(), listing.split, source=len(tables))
            tables.stored.append((head, spool))
        elif listing.value is not None:
            table = tables.images.take_from(memory.whole_table(listing.value, listing.split))
            tables.held.append(replace(table, source=len(tables)))
    beside = [
        at for at in on_disk if holds_images(sample[at]) or settings.selection.is_folder_of_inputs(sample[at])
    ]
    if len(beside) < len(listings):
        tables.beside = beside
    if arrays is None:
        _add_files(tables, [listings[at] for at in on_disk if at not in tables.beside], settings)
    elif on_disk:
        for table in array_tables([_arrays_of(listings[at]) for at in on_disk], dict(arrays)):
            tables.stored.append((replace(table, source=len(tables)), None))
    if not tables:
        raise UsageError(f"there is no table in {settings.sources[0].target}. Check the source, or --format.")
    return tables


def _add_files(tables: Tables, listings: Sequence[Listing], settings: SourceSettings) -> None:
    files = [(file, listing) for listing in listings for file in tables_in(listing)]
    splits = [listing.split or IMAGES.split_in(file.name) for file, listing in files]
    # One file called test.csv is still the whole dataset.
    if not all(splits) or len(set(splits)) == 1:
        splits = [listing.split for _, listing in files]
    for (file, listing), split in zip(files, splits, strict=True):
        head = replace(_head(file, listing, split), source=len(tables), class_names=whole.names_in(file))
        head.in_folder, head.any_files = listing.is_walked and is_metadata(file), settings.kind is not None
        if cells.is_parquet(file):
            tables.stored.append((head, file))
        else:
            tables.texts.append((head, whole.TableFile(file, with_header(file, settings.tables))))


def _head(file: File, listing: Listing, split: str | None) -> ImageTable:
    return ImageTable(
        file.name, file.path, listing.root if listing.is_file else storage.parent(file.path), split
    )


def _tasks(stored: tuple[ImageTable, File | Spool | None]) -> Iterable[_Task]:
    table, where = stored
    if isinstance(where, File):
        return (
            functools.partial(cells.parquet_batches, table, where, run) for run in cells.row_groups(where)
        )
    if where is not None:
        return (
            functools.partial(memory.spooled_batches, table, where.for_reading(), at) for at in where.pieces
        )
    # What is compressed is read from front to back, by one worker.
    mapped = all(
        isinstance(c, StoredColumn) and c.array.mapped_at is not None for c in table.columns.values()
    )
    count = max(len(table.numbers), 1)
    step = whole.BATCH_ROWS if mapped else count
    return (functools.partial(table.batches, start, start + step) for start in range(0, count, step))


def _text_batch(batch: whole.TableBatch, heads: list[ImageTable]) -> Iterator[ImageTable]:
    yield replace(
        heads[batch.source],
        columns=memory.columns_of(batch.table),
        numbers=batch.numbers.tolist(),
        unit=batch.unit,
        spelled=memory.columns_of(batch.spelled),
        rejects=batch.rejects,
        hashed_as=dict(batch.hashed_as),
    )
