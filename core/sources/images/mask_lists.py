"""Finds out what a source's masks mean: from the options, from a list beside them, or from their layout."""

from collections.abc import Sequence

from tfshard.core import storage
from tfshard.core.base.errors import Rejected, UsageError
from tfshard.core.index.counts import Counts
from tfshard.core.media.image.masks import palette_of
from tfshard.core.sources.images.mask_classes import MaskClasses
from tfshard.core.sources.options import SourceSettings
from tfshard.core.storage import File

_CITYSCAPES = (
    "unlabeled,ego vehicle,rectification border,out of roi,static,dynamic,ground,road,sidewalk,parking,rail track,"
    "building,wall,fence,guard rail,bridge,tunnel,pole,polegroup,traffic light,traffic sign,vegetation,terrain,sky,"
    "person,rider,car,truck,bus,caravan,trailer,train,motorcycle,bicycle"
)
_VOC = (
    "background,aeroplane,bicycle,bird,boat,bottle,bus,car,cat,chair,cow,diningtable,dog,horse,motorbike,person,"
    "pottedplant,sheep,sofa,train,tvmonitor"
)
# The first colours of the palette that Pascal VOC's masks have, and those of many others who copied it.
_VOC_PALETTE = [0x000000, 0x800000, 0x008000]


def mask_classes_of(
    settings: SourceSettings, counts: Counts, lists: Sequence[File], labelled: bool
) -> tuple[MaskClasses, list[str], list[str]]:
    """With notes and warnings. --classes names the masks' values unless the images are `labelled` too."""
    files = [file for *_, file in counts.examples.get("mask sample", ())]
    sample = [content for content in storage.read_all(files) if not isinstance(content, Rejected)]
    found, notes, warnings = MaskClasses(), list[str](), list[str]()
    if settings.images.mask_colors:
        found = MaskClasses.coloured(settings.images.mask_colors)
    elif settings.source.classes and not labelled:
        found = MaskClasses.named(settings.source.classes)
    elif counts["cityscapes"]:
        found, notes = MaskClasses.named(_CITYSCAPES.split(",")), ["the masks hold Cityscapes' label ids"]
    else:
        for file in lists:
            try:
                found, notes = (
                    MaskClasses.read(storage.read_listed(file), file.name),
                    [f"mask classes from {file.name}"],
                )
                break
            except UsageError as error:
                warnings.append(f"{error} It is ignored.")
        palettes = [palette_of(each) for each in sample if isinstance(each, bytes)]
        by_year = all(
            file.name.rpartition("/")[2][:5] in (f"{year}_" for year in range(2007, 2013)) for file in files
        )
        if (
            not found.classes
            and counts["voc"]
            and by_year
            and all(p and p[:3] == _VOC_PALETTE for p in palettes)
        ):
            found, notes = (
                MaskClasses.named(_VOC.split(",")),
                ["the masks hold Pascal VOC's classes; --classes names others"],
            )
    return found, notes, [*warnings, *found.doubts(sample, settings.pictures)]
