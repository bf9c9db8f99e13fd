"""The sections that count: splits and shards, classes, and image sizes."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from tfshard.core.base.errors import Rejected
from tfshard.core.base.units import counted, size_text
from tfshard.core.index.classes import Classes
from tfshard.core.index.edits import VOID
from tfshard.core.media.image.masks import read_mask
from tfshard.core.media.image.options import PictureOptions
from tfshard.core.reading.pictures import PictureLayout
from tfshard.core.reading.pixels import image_header, size_features
from tfshard.report.columns import Column
from tfshard.report.markup import Content, tag
from tfshard.report.sample import Sample, spread
from tfshard.report.stored import picture_features
from tfshard.report.widgets import bar, chart, css_colour, more, percent, quiet, table

_MOST_SHARDS = 200
_MOST_CLASSES = 1000
_OPEN_CLASSES = 20
_COMMON_SIZES = 8
_MOST_MASKS = 100
_MOST_MASK_CLASSES = 200


def splits_section(sample: Sample) -> Content:
    rows, shards = [], []
    for name, split in sample.splits.items():
        sizes, records = [file.size for file in split.files], sum(split.counts)
        span = " to ".join(dict.fromkeys(map(size_text, (min(sizes, default=0), max(sizes, default=0)))))
        share = percent(records / (sample.records or 1))
        rows.append(
            (
                name,
                records,
                share,
                size_text(sum(sizes)),
                len(sizes),
                span,
                chart(sizes, span) if sizes[1:] else None,
            )
        )
        shards += [
            (file.name, n, size_text(file.size)) for file, n in zip(split.files, split.counts, strict=True)
        ]
    return [
        table(("split", "records", "share", "size", "shards", "shard size", ""), rows, range(1, 6)),
        tag(
            "details",
            tag("summary", counted(len(shards), "shard")),
            table(("shard", "records", "size"), shards[:_MOST_SHARDS], [1, 2]),
            more(len(shards) - _MOST_SHARDS, "more shard"),
        ),
    ]


def classes_section(sample: Sample) -> Content:
    classes, splits = sample.described.classes, sample.splits
    totals = sum((split.labels for split in splits.values()), Counter())
    if not classes or not totals:
        return None
    name_of = dict.fromkeys(totals, "(not in the label map)") | dict(
        zip(classes.ids, classes.names, strict=True)
    )
    top, several = max(totals.values()), len(splits) > 1
    rows: list[tuple[Content | int, ...]] = [
        (
            tag("span.cell", name_of[id_]),
            "" if id_ is None else str(id_),
            *[split.labels[id_] for split in splits.values()] * several,
            totals[id_],
            percent(totals[id_] / totals.total()),
            bar(totals[id_] / top, css_colour(id_ or 0)),
        )
        for id_ in sorted(name_of, key=lambda id_: -totals[id_])[:_MOST_CLASSES]
    ]
    header = ("class", "id", *[*splits] * several, "all", "share", "")
    numbers = range(1, len(header) - 1)
    label = sample.described.label or ""
    rest = tag(
        "details",
        tag("summary", counted(len(name_of) - _OPEN_CLASSES, "rarer class", "rarer classes")),
        table(header, rows[_OPEN_CLASSES:], numbers),
        more(len(name_of) - _MOST_CLASSES, "more class", "more classes"),
    )
    return [
        quiet(f"{'Objects' if 'object' in label else 'Records'} by {label}, in all of the data."),
        table(header, rows[:_OPEN_CLASSES], numbers),
        rest if len(rows) > _OPEN_CLASSES else None,
    ]


def masks_section(columns: Mapping[str, Column], classes: Classes) -> Content:
    """The share of the pixels that each value has, in the colour that the gallery draws it in."""
    names = PictureLayout.of({name: column.feature for name, column in columns.items()}).class_masks
    pixels: Counter[int] = Counter()
    images: Counter[int] = Counter()
    files = spread(columns[names[0]].values, _MOST_MASKS) if names else []
    for file in files:
        try:
            values = np.atleast_3d(read_mask(file.as_py(), PictureOptions()))[..., :3].astype(np.int64)
        except Rejected:
            continue
        found, counts = np.unique(values @ 256 ** np.arange(values.shape[2]), return_counts=True)
        pixels.update(dict(zip(found.tolist(), counts.tolist(), strict=True)))
        images.update(found.tolist())
    if not pixels:
        return None
    unnamed = {VOID: "(ignored)"} if classes else {}
    rows = [
        (
            tag("span.cell", classes.name_of.get(value) or unnamed.get(value, "(no name)")),
            str(value),
            images[value],
            percent(pixels[value] / pixels.total()),
            bar(pixels[value] / max(pixels.values()), css_colour(value)),
        )
        for value in sorted({*pixels, *classes.ids}, key=lambda value: (-pixels[value], value))
    ]
    return [
        quiet(f"From {counted(len(files), 'mask')} in {names[0]}."),
        table(("class", "value", "masks", "pixels", ""), rows[:_MOST_MASK_CLASSES], (1, 2, 3)),
        more(len(rows) - _MOST_MASK_CLASSES, "more value"),
    ]


def sizes_section(columns: Mapping[str, Column]) -> list[Content]:
    parts: list[Content] = []
    for name in picture_features({name: column.feature for name, column in columns.items()}):
        if columns[name].feature.medium in ("audio", "volume") or not (
            sizes := _sizes(columns[name], columns)
        ):
            continue
        widths, heights = (
            " to ".join(map(str, sorted({min(s), max(s)}))) for s in list(zip(*sizes, strict=True))[:2]
        )
        common, total = sizes.most_common(_COMMON_SIZES), sizes.total()
        rows = [(*size, count, percent(count / total), bar(count / common[0][1])) for size, count in common]
        parts += [
            quiet(f"{name}: {widths} wide and {heights} high, in {counted(len(sizes), 'size')}."),
            table(("width", "height", "channels", "format", "images", "share", ""), rows, (0, 1, 2, 4, 5)),
        ]
    return parts


def _sizes(column: Column, columns: Mapping[str, Column]) -> Counter[tuple[int, int, int | str, str]]:
    """From the images themselves: the sizes stored beside them are what other tools get wrong."""
    if column.feature.content == "image":
        headers = filter(None, (image_header(value.as_py()) for value in column.values))
        return Counter((each.dims[1], each.dims[0], each.dims[2], each.format) for each in headers)
    dims, kind = (*(column.feature.dims or ()), 1), f"raw {column.feature.dtype}"
    if dims[0] and dims[1]:
        return Counter({(dims[1], dims[0], dims[2] or "varies", kind): len(column.values)})
    beside = [
        columns[name].values.to_pylist() for name in (size_features(column.name, columns) or ())[:2] if name
    ]
    return Counter((width, height, dims[2] or "varies", kind) for height, width in zip(*beside, strict=False))
