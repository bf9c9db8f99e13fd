"""Tells sources of DICOM, NIfTI, sound and video from others."""

from collections import Counter
from collections.abc import Sequence

from tfshard.core.index.listing import Listing, is_hidden
from tfshard.core.media import kinds
from tfshard.core.media.kinds import AUDIO, DICOM, FRAMES, NIFTI, VIDEO, Kind
from tfshard.core.sources.downloads.files import without_query
from tfshard.core.sources.images import names
from tfshard.core.sources.images.image_table import ImageTable
from tfshard.core.sources.images.places import PlaceChooser
from tfshard.core.sources.options import SourceSettings
from tfshard.core.sources.selection import Installed, head_of, outnumber
from tfshard.core.sources.strays import is_clutter
from tfshard.core.storage import File
from tfshard.core.storage.archives import first_members

_SNIFFED = 20


def kind_of_files(listings: Sequence[Listing], settings: SourceSettings) -> Kind | None:
    """Where its files are the bulk of the sample, or the options are those of a kind that it has."""
    found = [(name, kind) for listing in listings for name, kind in _kinds_in(listing)]
    counts = Counter(kind for _, kind in found if kind)
    images = sum(names.has_image_name(name) for name, kind in found if not kind)
    if (asked := kind_asked_for(settings)) and (counts[asked] or not images):
        return asked if counts[asked] or (asked == AUDIO and counts[VIDEO]) else None
    if asked == VIDEO:
        return FRAMES
    if not counts:
        return None
    kind, count = max(counts.items(), key=lambda pair: (pair[1], pair[0].name))
    tables = sum(names.is_table_name(name) and not is_clutter(name) for name, _ in found)
    unrelated = sum(not is_clutter(name) for name, _ in found)
    if not (count * 2 >= images if kind == DICOM else outnumber(count, images)):
        return None
    if count < tables or count * 4 < unrelated:
        return None
    # An installed decoder that takes these files is there because the user wants it to.
    installed = Installed.load()
    return None if any(installed.claiming(name, None) for name, own in found if own == kind) else kind


def kind_of_cells(table: ImageTable, settings: SourceSettings) -> Kind | None:
    """That of the files that a column names, if they are there."""
    chooser = PlaceChooser(settings.source.root)
    for column in settings.images.image_column or table.columns:
        cells = (
            [cell for cell in table.sample(column) if isinstance(cell, str)]
            if column in table.columns
            else []
        )
        counts = Counter(kinds.kind_named_by(without_query(cell)) for cell in cells)
        for kind, count in counts.most_common(1):
            if kind and count * 2 > len(cells):
                told = settings.source.root or settings.images.image_column or len(settings.sources) > 1
                web = settings.downloads.download and "://" in cells[0]
                if (
                    told
                    or web
                    or ("://" not in cells[0] and chooser.hits(chooser.place(table, column, cells), cells))
                ):
                    return kind
    return kind_asked_for(settings)


def kind_asked_for(settings: SourceSettings) -> Kind | None:
    asked = {
        VIDEO: settings.video.given(),
        AUDIO: settings.audio.given(),
        NIFTI: settings.volumes.slices,
        DICOM: settings.volumes.series or settings.volumes.dicom_tags,
    }
    return next((kind for kind, given in asked.items() if given), None)


def _kinds_in(listing: Listing) -> list[tuple[str, Kind | None]]:
    """Each file's name with its kind. Of archives, the start of the first stands for them all."""
    files = listing.files
    archives = [file for file in files if names.is_archive(file.name)]
    if archives and not any(
        names.has_image_name(file.name) or kinds.kind_named_by(file.name) for file in files
    ):
        members = first_members(archives[0], kinds.SIGNATURE_BYTES)
        return [
            (name, kinds.kind_named_by(name) or (DICOM if kinds.is_dicom(head) else None))
            for name, head in members
            if not is_hidden(name)
        ]
    unknown = [file for file in files if names.says_nothing(file.name) and not kinds.kind_named_by(file.name)]
    sample = unknown[:: max(1, len(unknown) // _SNIFFED)]
    dicom = set(unknown) if sum(map(_is_dicom, sample)) * 2 > len(sample) else set()
    return [(file.name, DICOM if file in dicom else kinds.kind_named_by(file.name)) for file in files]


def _is_dicom(file: File) -> bool:
    return kinds.is_dicom(head_of(file, at_any_cost=True) or b"")
