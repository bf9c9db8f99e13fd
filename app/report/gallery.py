"""Records to look at: as pictures where they have any, and else as rows."""

import itertools
import posixpath
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tfshard.core.base.errors import DataError
from tfshard.core.base.units import counted, size_text
from tfshard.core.reading.values import RecordValues
from tfshard.core.records.batch import Record
from tfshard.report.columns import value_text
from tfshard.report.drawing import drawing_switch, figure
from tfshard.report.markup import Content, Html, shortened, tag
from tfshard.report.media import shown_medium
from tfshard.report.sample import Sample, SplitSample, spread
from tfshard.report.stored import Viewer, listed, picture_features, stem_of, text_of
from tfshard.report.widgets import more, table

# So many records are looked at for each one shown, to find the rarer classes. Without classes, a spare
# for each will do, as some may not be readable.
_CANDIDATES = 20
_MOST_COLUMNS = 200
_LISTED_VALUES = 8


def records_section(sample: Sample, viewer: Viewer, count: int) -> Content:
    if sample.described.kind == "other":
        payloads = (run.payload(at) for run in sample.runs for at in range(len(run)))
        rows = [(size_text(len(each)), cell(bytes(each))) for each in itertools.islice(payloads, count)]
        return table(("size", "start"), rows)
    chosen = _in_turn(
        [_candidates(name, split, sample, count) for name, split in sample.splits.items()], count
    )
    chosen.sort(key=lambda pair: list(sample.splits).index(pair[0]))
    several = len(sample.splits) > 1
    if not (names := picture_features(viewer.features)):
        return rows_table([record for _, record in chosen], [split for split, _ in chosen] * several)
    figures = [
        record_figure(record, name, viewer, sample.described.label, split * several)
        for split, record in chosen
        for name in names
    ]
    drawable = any(viewer.features[name].medium != "audio" for name in names)
    return [drawing_switch() if drawable else None, tag("div.gallery", figures)]


def record_figure(record: Record, name: str, viewer: Viewer, label: str | None, fact: str = "") -> Html:
    stem = stem_of(name)
    facts = [fact, stem * (len(picture_features(viewer.features)) > 1)]
    title = ", ".join(map(viewer.class_name, listed(record.get(label or ""))[:_LISTED_VALUES]))
    if label and label in viewer.features and viewer.features[label].content in ("image", "mask", "array"):
        title = ""
    if viewer.features[name].medium:
        shown, more_facts = shown_medium(record, name, viewer.features)
        caption = _caption(record, "image", title, facts + more_facts, _first_text(record, "transcript"))
        return tag("figure", shown, tag("figcaption", caption))
    scene = viewer.scene(record, name)
    if not isinstance(scene, str):
        facts.append("{} \N{MULTIPLICATION SIGN} {}".format(*scene.size))
        facts += place_facts(record)
        if viewer.mask_classes and scene.regions is not None and not title:
            values = (np.unique(scene.regions) - 1).tolist()
            title = ", ".join(
                viewer.mask_classes.name_of[each] for each in values if each in viewer.mask_classes.name_of
            )
        facts += ["no circle found"] * (listed(record.get(f"{stem}/circle/found")) == [0])
        if f"{stem}/object/bbox/xmin" in viewer.features or "objects/bbox" in viewer.features:
            title = ""
            facts.append(counted(len(scene.marks), "object"))
            if stray := sum(not all(-0.01 <= side <= 1.01 for side in mark.box) for mark in scene.marks):
                facts.append(f"{stray:,} not within 0 to 1")
    return figure(scene, *_caption(record, stem, title, facts))


def _caption(record: Record, stem: str, title: str, facts: list[str], words: str = "") -> list[Content]:
    file = _first_text(record, f"{stem}/filename")
    return [
        tag("b", shortened(title)) if title else None,
        tag("span", shortened(posixpath.basename(file), 60), title=shortened(file, 300)) if file else None,
        tag("span", shortened(words)) if words else None,
        tag("small", " · ".join(filter(None, facts))),
    ]


def _first_text(record: Record, name: str) -> str:
    return "".join(map(text_of, listed(record.get(name))[:1]))


def place_facts(record: Record) -> list[str]:
    """Which part of its file a picture is."""
    facts = [f"{part} {at}" for part in ("frame", "slice") if (at := record.get(f"image/{part}")) is not None]
    left, top = record.get("image/tile/x"), record.get("image/tile/y")
    return facts if left is None else [*facts, f"tile at {left}, {top}"]


def rows_table(records: Sequence[Record], splits: Sequence[str] = ()) -> Content:
    names = list(dict.fromkeys(name for record in records for name in record))
    shown = names[:_MOST_COLUMNS]
    rows = [
        [*(tag("small", split) for split in splits[at : at + 1]), *(cell(record.get(name)) for name in shown)]
        for at, record in enumerate(records)
    ]
    return [table([""] * bool(splits) + shown, rows), more(len(names) - len(shown), "more column")]


def cell(value: Any) -> Html:
    return tag("span.missing", "missing") if value is None else tag("span.cell", shortened(_text(value), 240))


def _text(value: Any) -> str:
    if isinstance(value, np.ndarray) and value.ndim != 1:
        return f"{value.dtype} {list(value.shape)}"
    if isinstance(value, list | tuple | np.ndarray):
        rest = f", … {len(value):,} in all" * (len(value) > _LISTED_VALUES)
        return f"[{', '.join(map(_text, value[:_LISTED_VALUES]))}{rest}]"
    if isinstance(value, bytes):
        return repr(value[:48]) + f"… {size_text(len(value))}" * (len(value) > 48)
    return value_text(value)


def _candidates(name: str, split: SplitSample, sample: Sample, count: int) -> list[tuple[str, Record]]:
    """The classes take turns, so that a rare one is seen too."""
    by_class = defaultdict(list)
    for record in _records(split, sample, count * (_CANDIDATES if sample.described.classes else 2)):
        label = listed(record.get(sample.described.label or "")) if sample.described.classes else []
        by_class[min(label, key=lambda each: split.labels[each], default=None)].append((name, record))
    each = max(count // max(len(by_class), 1), 1)
    mixed = [spread(group, each) + group for group in by_class.values()]
    return list({id(pair[1]): pair for pair in _in_turn(mixed, None)}.values())


def _records(split: SplitSample, sample: Sample, count: int) -> Iterator[Record]:
    values = RecordValues(sample.described.features)
    starts = np.cumsum([0, *map(len, split.runs)])
    for number in spread(range(starts[-1]), count):
        at = int(np.searchsorted(starts, number, side="right")) - 1
        try:
            yield values(split.runs[at].payload(number - starts[at]))
        except (DataError, ValueError, KeyError):
            continue  # It is no Example or fits no schema, which the notes of the page say.


def _in_turn(groups: Sequence[Sequence[Any]], count: int | None) -> list[Any]:
    return [item for turn in itertools.zip_longest(*groups) for item in turn if item is not None][:count]
