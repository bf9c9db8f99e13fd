"""Images as a kind of source: in folders, listed or held by tables, or in arrays."""

from collections.abc import Collection, Sequence

from tfshard.core.base.settings import flags_of
from tfshard.core.index.flow import Flow, Summary
from tfshard.core.index.items import Scanned
from tfshard.core.index.listing import Listed, Listing
from tfshard.core.media.image.options import PictureOptions
from tfshard.core.sources.images import detect
from tfshard.core.sources.images.folders import scan_folders
from tfshard.core.sources.images.table_scan import scan_tables
from tfshard.core.sources.item_source import Findings, ItemSource
from tfshard.core.sources.options import DECODING, SPLIT_COLUMNS, SourceSettings
from tfshard.core.sources.tables.options import TableOptions

_FOR_COLUMNS = ("--label", "--image-column", "--mask-column", "--label-separator", *SPLIT_COLUMNS)
_CHOOSING = ("--columns", "--drop", "--rename", "--type")
_DESCRIPTIONS = {"images": "folders of images", "image-table": "a table of images", "arrays": "arrays"}


class Images(ItemSource):
    formats = tuple(_DESCRIPTIONS)

    @classmethod
    def detect(cls, listings: Sequence[Listing], settings: SourceSettings) -> str | None:
        return detect.detect(listings, settings)

    @property
    def description(self) -> str:
        return _DESCRIPTIONS[self.format]

    def options(self) -> Collection[str]:
        own = {
            "images": ("--class-folder", "--files", "--plain-folders", "--sidecars", *_CHOOSING, *DECODING),
            "image-table": (
                *_FOR_COLUMNS,
                *_CHOOSING,
                *TableOptions.DIALECT,
                "--root",
                "--skip-missing",
                *DECODING,
            ),
            "arrays": (*_FOR_COLUMNS, *_CHOOSING),
        }
        files = ["--files" if self.settings.source.decoder else "--mask-colors"]
        return {*flags_of(PictureOptions), "--limit", "--classes", "--mask-folder", *own[self.format], *files}

    def advice(self, flag: str) -> str:
        if self.format == "images" and flag in (*_FOR_COLUMNS, "--root"):
            return "It is for a table that lists images: give that as the source, and the images' folder as --root."
        return super().advice(flag)

    def check(self, listings: Sequence[Listing]) -> None:
        if self.format == "image-table":
            detect.check_columns(listings, self.settings)

    def scan(self, listed: Listed) -> tuple[Flow[Scanned], Summary[Findings]]:
        if self.format == "images":
            return scan_folders(listed, self.settings)
        return scan_tables(self.format, listed, self.settings)
