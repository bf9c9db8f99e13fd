"""Listing a bucket. Pages come one after another, so a long listing is cut into ranges of keys."""

import itertools
import os
import string
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from tfshard.core.storage.ahead import ahead
from tfshard.core.storage.buckets.address import locate
from tfshard.core.storage.buckets.bucket import Bucket, Page, Stored
from tfshard.core.storage.errors import StoreError
from tfshard.core.storage.file import File
from tfshard.core.storage.partition import Entries, Partition, SampleLimits, Subfolders
from tfshard.core.storage.sampling import spaced

PAGE_KEYS = 1000

_PAGES_OF_A_RANGE = 4
"""A range is cut again only after so many, into ranges of that length or more: each costs a spare page."""

_MOST_RANGES = 64
_PAGE_BYTES = 1 << 20
_ALPHABETS = (string.digits, string.ascii_lowercase, string.ascii_uppercase)


@dataclass(frozen=True)
class KeyRange(Partition):
    """The keys in `folders` that come after `after`, up to and with `until`. Only one folder has bounds."""

    folders: tuple[str, ...] = ("",)
    after: str = ""
    until: str = ""

    sample_limits = SampleLimits(folders=600, names=4, names_in_a_folder=1)

    def scan(self) -> Iterator[list[File] | Partition]:
        bucket, root = locate(self.root + "/")
        subfolders = Subfolders()
        prefixes = [root + folder for folder in self.folders]
        firsts = ahead(lambda prefix: self._page(bucket, prefix, None), prefixes, lambda _: _PAGE_BYTES)
        for folder, prefix, first in zip(self.folders, prefixes, firsts, strict=True):
            for found in self._pages_or_ranges(bucket, prefix, first):
                if not isinstance(found, Page):
                    yield replace(self, folders=(folder,), after=found[0], until=found[1])
                    continue
                entries = self._entries(root, found)
                if entries.files:
                    yield self.files(entries.files)
                for group in filter(None, map(subfolders.add, filter(self.reaches, entries.folders))):
                    yield KeyRange(self.root, self.skip, self.depth, group)
        if group := subfolders.rest():
            yield KeyRange(self.root, self.skip, self.depth, group)

    def entries(self, folder: str, most: int, start: str = "") -> Entries:
        bucket, root = locate(self.root + "/")
        prefix = root + folder + (start if bucket.is_ordered else "")
        files: dict[str, Stored] = {}
        folders: set[str] = set()
        for asked, page in enumerate(bucket.pages(prefix, shallow=True, limit=min(most, PAGE_KEYS)), 1):
            found = self._entries(root, page)
            files |= {name: each for name, each in found.files.items() if _base(name).startswith(start)}
            folders.update(found.folders)
            if asked * PAGE_KEYS >= most:
                break
        return Entries(files, sorted(folders), not page.marker)

    def files(self, entries: Mapping[str, Any]) -> list[File]:
        bucket, _ = locate(self.root + "/")
        encoded = [stored for stored in entries.values() if stored.encoded]
        sizes = ahead(bucket.file_size, encoded, lambda stored: stored.size)
        return [
            File(bucket.url(stored.key), name, next(sizes) if stored.encoded else stored.size, stored.version)
            for name, stored in entries.items()
        ]

    @property
    def _shallow(self) -> bool:
        """Only a limited depth is listed folder by folder: there may be as many folders as files."""
        return self.depth is not None

    def _page(self, bucket: Bucket, prefix: str, marker: str | None) -> Page:
        # A folder at the bound would be hidden, as its keys lie beyond.
        until = "" if self._shallow else self.until
        return bucket.page(
            prefix, marker, shallow=self._shallow, limit=PAGE_KEYS, after=self.after, until=until
        )

    def _holds(self, key: str) -> bool:
        return self.after < key and (not self.until or key <= self.until)

    def _entries(self, root: str, page: Page) -> Entries:
        below = self.root + "/"
        skipped = tuple(f"{root}{path[len(below) :]}/" for path in self.skip if path.startswith(below))

        def wanted(key: str) -> bool:
            return self._holds(key) and not key.startswith(skipped)

        return Entries(
            {
                each.key[len(root) :]: each
                for each in page.objects
                if wanted(each.key) and each.key[-1] != "/"
            },
            [key[len(root) :] for key in page.folders if wanted(key)],
            not page.marker,
        )

    def _pages_or_ranges(self, bucket: Bucket, prefix: str, page: Page) -> Iterator[Page | tuple[str, str]]:
        """Pages, until the rest can be cut into ranges."""

        def key_after(guess: str) -> str | None:
            found = bucket.page(prefix, None, shallow=self._shallow, limit=1, after=guess)
            key = min([*found.folders, *(stored.key for stored in found.objects)], default="")
            return key if self._holds(key) and key != self.until else None

        ordered, reached = bucket.is_ordered, ""
        seen: list[str] = []
        folders: set[str] = set()
        for count in itertools.count(1):
            keys = [stored.key for stored in page.objects]
            ordered &= [reached, *keys] == sorted([reached, *keys])
            if self.after and not ordered:
                raise StoreError(
                    f"{bucket.url(prefix)}: the store lists keys out of order, so files could be missed. "
                    "Update the store, or mount it as a folder."
                )
            # Emulators send every folder with every page, so a folder waits until the keys have reached it.
            folders.update(folder for folder in page.folders if folder > reached or not ordered)
            reached = max(keys or folders or [reached])
            ends = not page.marker or "" < self.until <= reached
            due = sorted(folder for folder in folders if folder <= reached or ends or not ordered)
            folders.difference_update(due)
            yield replace(page, folders=due)
            if ends:
                return
            seen += filter(self._holds, sorted(keys + due)) if ordered else ()
            if ordered and seen and (not self.after or count % _PAGES_OF_A_RANGE == 0):
                if bounds := _bounds(seen, len(prefix), key_after):
                    yield from itertools.pairwise([seen[-1], *bounds, self.until])
                    return
                seen = []
            page = self._page(bucket, prefix, page.marker)


def _base(name: str) -> str:
    return name.rpartition("/")[2]


def _shared(one: str, other: str) -> int:
    return len(os.path.commonprefix([one, other]))  # noqa: RUF071


def _bounds(seen: list[str], fixed: int, key_after: Callable[[str], str | None]) -> list[str]:
    """Keys that cut what follows `seen` into ranges. A bad guess costs time, and never a file.

    After `img_0000` to `img_0099` it finds that later keys differ in the first and the second digit, and asks
    for the key that follows each of `img_01` to `img_09` and `img_1` to `img_9`.
    """
    last = seen[-1]
    place = shared = _shared(seen[0], last)
    varying = {letter for key in seen for letter in os.path.splitext(key[shared:])[0] if letter.isalnum()}
    found, guesses = set(), []
    while (place := place - 1) >= fixed:
        following = chr(min(ord(last[place]) + 1, 0x10FFFF))
        if not following.isprintable():
            continue
        if (key := key_after(last[:place] + following)) is None:
            break
        found.add(key)
        place = min(place, _shared(key, last))
        letter = key[place : place + 1]
        alphabet = varying.union(*(each for each in _ALPHABETS if letter in each))
        guesses += [last[:place] + each for each in alphabet if each > letter]
    found.update(filter(None, ahead(key_after, spaced(sorted(guesses), 2 * _MOST_RANGES), threads=16)))
    return spaced(sorted(key for key in found if key > last), _MOST_RANGES)
