"""Images as a kind of source: in folders, listed or held by tables, or in arrays."""

import functools
import importlib.util
import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from tfshard.core.base import extras
from tfshard.core.base.settings import flags_of
from tfshard.core.index.flow import Flow, Summary
from tfshard.core.index.items import Scanned
from tfshard.core.index.listing import Listed, Listing
from tfshard.core.media.image import dicom_tags
from tfshard.core.media.image.options import PictureOptions
from tfshard.core.media.kinds import DICOM, FRAMES
from tfshard.core.sources.downloads.options import DownloadOptions
from tfshard.core.sources.images import detect
from tfshard.core.sources.images.folders import scan_folders
from tfshard.core.sources.images.table_scan import scan_tables
from tfshard.core.sources.item_source import Findings, ItemSource
from tfshard.core.sources.media import stacking
from tfshard.core.sources.options import DECODING, SPLIT_COLUMNS, SourceSettings
from tfshard.core.sources.tables.options import TableOptions

_FOR_COLUMNS = ("--label", "--image-column", "--mask-column", "--label-separator", *SPLIT_COLUMNS)
_CHOOSING = ("--columns", "--drop", "--rename", "--type")
_DECODING = (*DECODING, "--decoder-timeout", "--dicom-tags", "--max-voxels")
_DESCRIPTIONS = {"images": "folders of images", "image-table": "a table of images", "arrays": "arrays"}


class Images(ItemSource):
    """Attributes:
    layout: Which of its three formats the files are found as.
    """

    formats = tuple(_DESCRIPTIONS)

    def __init__(self, format: str, settings: SourceSettings) -> None:
        super().__init__(format, settings)
        self.layout = format

    @classmethod
    def detect(cls, listings: Sequence[Listing], settings: SourceSettings) -> str | None:
        return detect.detect(listings, settings)

    @property
    def description(self) -> str:
        return _DESCRIPTIONS[self.layout]

    @property
    def lists_files(self) -> bool:
        return self.layout == "image-table"

    def settle(self, listings: Sequence[Listing]) -> None:
        if self.settings.downloads.download:
            extras.require(["aiohttp"], "download", "--download")
        if self.settings.volumes.dicom_tags:
            dicom_tags.check_keywords(self.settings.volumes.dicom_tags)

    def options(self) -> Collection[str]:
        series = ["--series"] * (self.settings.kind is not None)
        own = {
            "images": (
                "--class-folder",
                "--files",
                "--plain-folders",
                "--sidecars",
                *_CHOOSING,
                *_DECODING,
                *series,
            ),
            "image-table": (
                *_FOR_COLUMNS,
                *_CHOOSING,
                *TableOptions.DIALECT,
                "--root",
                "--skip-missing",
                *_DECODING,
                *series,
                *flags_of(DownloadOptions),
            ),
            "arrays": (*_FOR_COLUMNS, *_CHOOSING),
        }
        files = ["--files" if self.settings.source.decoder else "--mask-colors"]
        return {*flags_of(PictureOptions), "--limit", "--classes", "--mask-folder", *own[self.layout], *files}

    def advice(self, flag: str) -> str:
        if self.layout == "images" and flag in (*_FOR_COLUMNS, "--root"):
            return "It is for a table that lists images: give that as the source, and the images' folder as --root."
        return super().advice(flag)

    def check(self, listings: Sequence[Listing]) -> None:
        if self.lists_files:
            detect.check_columns(listings, self.settings)

    def scan(self, listed: Listed) -> tuple[Flow[Scanned], Summary[Findings]]:
        settings = self.settings
        if self.layout == "images":
            scanned, findings = scan_folders(listed, settings)
            if settings.volumes.series or settings.kind == FRAMES:
                scanned = stacking.stacked(scanned, by_series=settings.volumes.series)
        else:
            scanned, findings = scan_tables(self.layout, listed, settings)
        if tag := self._grouping_tag():
            return scanned.map(functools.partial(_grouped, tag), findings), findings.map(
                lambda own: _with_column(own, tag)
            )
        return scanned, findings

    def _grouping_tag(self) -> str | None:
        """The DICOM tag that --group-by names, if any."""
        word = self.settings.splits.group_by or ""
        likely = (
            self.settings.kind in (None, DICOM)
            and self.layout != "arrays"
            and re.fullmatch(r"[A-Z]\w+", word)
        )
        return (
            word if likely and importlib.util.find_spec("pydicom") and dicom_tags.is_keyword(word) else None
        )


def _grouped(tag: str, scanned: Scanned, findings: Findings) -> list[Scanned]:
    """A list's own column of that name comes first."""
    return [scanned if tag in findings.columns else stacking.grouped_by_tag(scanned, tag)]


def _with_column(findings: Any, name: str) -> Findings:
    return replace(findings, columns=[*findings.columns, name])
