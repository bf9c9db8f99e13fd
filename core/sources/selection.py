"""Which files are inputs: images, those that --files names, or those that a decoder takes."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from tfshard.core import storage
from tfshard.core.index.counts import Counts
from tfshard.core.index.items import Scanned
from tfshard.core.index.listing import Listing
from tfshard.core.media import decoders
from tfshard.core.media.decoders import HEAD_BYTES, Decoder
from tfshard.core.media.kinds import AUDIO, DICOM, FRAMES, VIDEO, Kind
from tfshard.core.sources.images import names
from tfshard.core.steps.extensions import Extension, claims, parse_decoder, usable
from tfshard.core.storage import File
from tfshard.core.storage.patterns import matches

_ABOUT_DATA = re.compile(
    r"(readme|licen[cs]e|copying|notice|changelog|citation)(\.(txt|rst|html|pdf|cff))?|(md5|sha\d+)sums(\.txt)?"
    r"|(labels|metadata)\.(csv|tsv|jsonl)|.*\.(md|py|pyc|ipynb|toml|crc|md5|sha256)",
    re.IGNORECASE,
)
"""Files that come with data and are none."""


@dataclass(frozen=True)
class Selection:
    globs: tuple[str, ...] = ()
    decoder: Extension | None = None
    kind: Kind | None = None

    def __bool__(self) -> bool:
        """Whether it differs from taking the images."""
        return bool(self.globs or self.decodes)

    @property
    def decodes(self) -> bool:
        """Whether the inputs may be something other than images."""
        return bool(self.decoder) or self.kind not in (None, FRAMES)

    @property
    def endings(self) -> tuple[str, ...]:
        """The extensions of a decoder's files, as far as its globs tell."""
        if self.kind and self.kind != DICOM:
            return self.kind.endings
        globs = (self.globs or self.decoder.files) if self.decoder else ()
        return tuple(glob[1:] for glob in globs if re.fullmatch(r"\*\.[\w.]+", glob))

    def takes(self, file: File) -> bool:
        if self.globs:
            return matches(file.name, self.globs)
        if self.kind == DICOM:
            # Where a look is not cheap, the decoder gets the file, and rejects it aloud if it must.
            unseen = names.says_nothing(file.name) and not storage.is_on_disk(file)
            return unseen or DICOM.has_name(file.name) or names.is_image(file)
        if self.kind and self.kind.endings:
            return self.kind.has_name(file.name) or (self.kind == AUDIO and VIDEO.has_name(file.name))
        if not self.decoder:
            return names.is_image(file)
        own = self.decoder.own
        if matches(file.name, self.decoder.files, re.IGNORECASE):
            return True
        if is_about_data(file.name) or names.is_archive(file.name):
            return False
        if not (isinstance(own, Decoder) and type(own).recognises is not Decoder.recognises):
            return not self.decoder.files
        # Where a look is not cheap, the decoder gets the file, and rejects it aloud if it must.
        return (head := head_of(file)) is None or claims(self.decoder, file.name, head)

    def holds_archives(self, listing: Listing) -> bool:
        """An archive among the inputs is only a stray file."""
        archives = [file for file in listing.files if names.is_archive(file.name)]
        if not (self and archives):
            return bool(archives) and not any(names.has_image_name(file.name) for file in listing.files)
        return (
            sum(file.size for file in archives)
            > sum(file.size for file in listing.files if self.takes(file)) * 2
        )

    def is_folder_of_inputs(self, listing: Listing) -> bool:
        """With a decoder, any folder or archive is."""
        return (
            self.decodes and listing.value is None and (not listing.is_file or self.holds_archives(listing))
        )


IMAGES = Selection()


def is_about_data(name: str) -> bool:
    return _ABOUT_DATA.fullmatch(names.file_name(name)) is not None


def head_of(file: File, at_any_cost: bool = False) -> bytes | None:
    """None where it would cost a request, or a pass over an archive."""
    if not (storage.is_on_disk(file) or (at_any_cost and type(file) is File)):
        return None
    try:
        return storage.read(file.path, 0, HEAD_BYTES) if file.size else b""
    except OSError:
        return None


@dataclass(frozen=True)
class Installed:
    """The installed decoders, for files that tfshard cannot read when no decoder was named.

    Attributes:
        problems: A sentence for each that could not be imported.
    """

    decoders: tuple[Extension, ...] = ()
    problems: tuple[str, ...] = ()

    @classmethod
    def load(cls) -> "Installed":
        problems: list[str] = []
        return cls(tuple(usable(decoders.installed(), parse_decoder, problems)), tuple(problems))

    def claiming(self, name: str, head: bytes | None) -> Extension | None:
        if names.has_readable_name(name) or is_about_data(name) or names.starts_like_image(head or b""):
            return None
        return next((decoder for decoder in self.decoders if claims(decoder, name, head)), None)

    def takes(self, file: File) -> bool:
        return bool(
            self.decoders and (self.claiming(file.name, None) or self.claiming(file.name, head_of(file)))
        )


def counting_foreign(scanned: Scanned) -> Iterator[Scanned]:
    """Counts the files that an installed decoder may have to read. Without any, none is imported."""
    foreign = Counts()
    named = (item.files[0].name for item in scanned.items if item.files and item.name)
    foreign.add("foreign", sum(not names.has_readable_name(name) for name in named))
    yield Scanned(scanned.items, Counts.sum([scanned.counts, foreign]))


def outnumber(others: int, images: int) -> bool:
    """Whether the images are so few that the source is not one of images, as covers beside sound files are."""
    return others > 3 * images
