"""Pairs images with their segmentation masks, by joining them on their names."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from tfshard.core.base.errors import Rejected, UsageError
from tfshard.core.base.hashing import hash_texts
from tfshard.core.base.units import counted
from tfshard.core.index.counts import Counts, some_of
from tfshard.core.index.flow import Flow, Summary
from tfshard.core.index.grouping import keyed, values_by_hash
from tfshard.core.index.items import Item, Scanned
from tfshard.core.index.listing import Listed, Listing, Location, list_places, locate
from tfshard.core.sources.images import names
from tfshard.core.sources.images.mask_names import is_cityscapes, stem_of
from tfshard.core.sources.images.trees import images_in
from tfshard.core.sources.images.voc_lists import ListLine
from tfshard.core.sources.options import SourceSettings
from tfshard.core.sources.selection import Selection, counting_foreign
from tfshard.core.storage import File


class GivenMasks(NamedTuple):
    """Those of --mask-folder."""

    place: Summary[Listing]
    files: Flow[Sequence[File]]


class Unpaired(NamedTuple):
    """Items and masks pair within one `scope`. With none, the items take no mask but a given one.

    Attributes:
        lines: Those of the lists that give the scope's items their splits.
        tree: Names the folder or archive that the items are in.
    """

    scanned: Scanned
    scope: str | None = None
    masks: Sequence[File] = ()
    lines: Sequence[ListLine] = ()
    tree: str = ""


class _Paired(NamedTuple):
    items: list[tuple[str, Item]]
    counts: Counts


def given_masks(listed: Listed, settings: SourceSettings) -> GivenMasks | None:
    if not (folder := settings.images.mask_folder):
        return None
    places = listed.places.map(lambda _: [locate(Location(folder))])
    found = images_in(
        list_places(places, settings.written), Selection((), settings.source.decoder, settings.kind)
    )
    files: Flow[Sequence[File]] = found.map(
        lambda each: [[*each.images, *(f for f in each.others if names.has_image_name(f.name))]]
    )

    def checked(count: int, places: list[Listing]) -> Listing:
        if not count:
            raise UsageError(f"there are no images in {folder}. Check --mask-folder.")
        return places[0]

    return GivenMasks(files.map(lambda each: [len(each)]).summary(sum).map(checked, places), files)


def paired(
    unpaired: Flow[Unpaired], given: GivenMasks | None, scopes: Summary[Any] | None = None
) -> Flow[Scanned]:
    """Adds its mask to each item's files. One that has none is rejected, unless its whole split has none.

    `scopes` is empty if it is known that no item has one.
    """
    if given:
        unpaired = unpaired.map(lambda each, _: [Unpaired(each.scanned, "")], given.place)
        unpaired = unpaired.plus(given.files.map(lambda masks: [Unpaired(Scanned(), "", masks)]))
    pairing = unpaired.only_if(scopes) if scopes and not given else unpaired
    pairs = pairing.map(_by_stem).grouped().map(_pairs).kept()
    counts = pairs.map(lambda each: [each.counts]).summary(Counts.sum).map(_checked)
    return unpaired.map(_passed).plus(pairs.map(_finished, counts)).map(counting_foreign)


def remarks(counts: Counts) -> tuple[list[str], list[str]]:
    """Notes and warnings, from the counts that `paired` has left."""
    notes = [f"paired {counted(counts['paired'], 'image')} with masks"] * bool(counts["paired"])
    warnings = []
    if count := counts["spare"]:
        warnings.append(
            f"left out {counted(count, 'mask')} that no image is paired with: {counts.some('spare')}."
        )
    for masked, count in counts.of("unlisted").items():
        said = f"left out {counted(count, 'image')} that no list in ImageSets/Segmentation names"
        said += f" ({counts.some(('unlisted', masked))})"
        notes += [said] * (not masked)
        warnings += [f"{said}. To convert them all, name the split, as in train=FOLDER."] * masked
    return notes, warnings


def _takes_mask(item: Item, scope: str | None) -> bool:
    return scope is not None and bool(item.name) and not item.problem


def _passed(each: Unpaired) -> Iterator[Scanned]:
    yield Scanned(
        [item for item in each.scanned.items if not _takes_mask(item, each.scope)], each.scanned.counts
    )


def _by_stem(each: Unpaired) -> Iterator[pa.Table]:
    values: list[Item | File] = [
        *(item for item in each.scanned.items if _takes_mask(item, each.scope)),
        *each.masks,
    ]
    stems = (f"{each.scope}/{stem_of(value.name or '')}" for value in values)
    yield keyed(hash_texts(stems), ((each.scope, value) for value in values))
    yield keyed(
        hash_texts(f"{each.scope}/{line.stem}" for line in each.lines),
        ((each.scope, line) for line in each.lines),
    )


def _pairs(table: pa.Table) -> Iterator[_Paired]:
    made = _Paired([], Counts())
    for values in values_by_hash(table):
        items = [(scope, value) for scope, value in values if isinstance(value, Item)]
        masks = sorted((value for _, value in values if isinstance(value, File)), key=lambda mask: mask.name)
        if line := max((value for _, value in values if isinstance(value, ListLine)), default=None):
            made.counts.add(("listed", values[0][0]))
            for _, item in items:
                item.split = line.split
        _pair([item for _, item in items], masks, values[0][0], made.counts)
        made.items.extend(items)
    yield made


def _pair(items: Sequence[Item], masks: list[File], scope: str, counts: Counts) -> None:
    """For the images and the masks of one stem."""
    claims = defaultdict(list)
    for item in items:
        best = _closest(item, masks)
        if len(best) > 1:
            item.reject(Rejected("several masks match", some_of([mask.name for mask in best])))
        elif best:
            claims[best[0]].append(item)
    for mask, claimants in claims.items():
        # test/1.jpg must not get the mask of train/1.jpg just because it has none of its own.
        most = max(_likeness(item, mask) for item in claimants)
        winners = [item for item in claimants if _likeness(item, mask) == most]
        for item in winners:
            if len({winner.name for winner in winners}) > 1:
                item.reject(Rejected("several images match one mask", mask.name))
            else:
                item.files = (*item.files, mask)
                counts.add("paired")
                counts.add("cityscapes", is_cityscapes(mask.name))
                counts.add("voc", "SegmentationClass/" in mask.name)
                counts.add_each("mask sample", [(-mask.size, item.key, item.position, mask)])
                counts.add(("masked", (scope, item.split)))
    counts.add("claimed", len(claims))
    counts.add_each("spare", (mask.name for mask in masks if mask not in claims))
    counts.add_each("bare", (item.name for item in items if not claims))


def _closest(item: Item, masks: list[File]) -> list[File]:
    if len(masks) < 2:
        return masks
    masks = [mask for mask in masks if "_gtFine_" in mask.name] or masks
    best = max(_likeness(item, mask) for mask in masks)
    return [mask for mask in masks if _likeness(item, mask) == best]


def _likeness(item: Item, mask: File) -> int:
    return len(set(str(item.name).split("/")[:-1]) & set(mask.name.split("/")[:-1]))


def _checked(counts: Counts) -> Counts:
    if counts["spare"] and not counts["claimed"]:
        example = f", such as {counts.first('bare')} and {counts.first('spare')}" if counts["bare"] else ""
        raise UsageError(
            f"no image has one mask of the same name{example}. Rename the masks, or list the pairs in a CSV "
            "and give --mask-column."
        )
    return counts


def _finished(pairs: _Paired, everything: Counts) -> Iterator[Scanned]:
    items, counts = [], Counts.sum([pairs.counts])
    for scope, item in pairs.items:
        masked = len(item.files) > len(item.detail[0])
        if item.split is None and everything["listed", scope]:
            counts.add_each(("unlisted", masked), [item.name])
            counts.add("paired", -masked)
            continue
        if not masked and everything["masked", (scope, item.split)]:
            item.reject(Rejected("no mask", "none has this image's name"))
        items.append(item)
    yield Scanned(items, counts)
