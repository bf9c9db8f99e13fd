"""A few inputs as they are before and after each step."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tfshard.core.base.errors import Rejected
from tfshard.core.base.units import counted, size_text
from tfshard.core.dataset.labels import names_in
from tfshard.core.index.classes import Classes
from tfshard.core.jobs.conversion import Encoding, applied, storable
from tfshard.core.jobs.planning import OpenSource
from tfshard.core.jobs.recipe import Recipe
from tfshard.core.media.image.picture import Picture
from tfshard.core.reading.values import RecordValues
from tfshard.core.records.batch import Batch, Record, Ref
from tfshard.core.steps.class_step import ClassStep
from tfshard.core.steps.image.tile import Tile
from tfshard.core.steps.registry import STEPS
from tfshard.core.steps.step import Step
from tfshard.report.drawing import drawing_switch, figure
from tfshard.report.gallery import place_facts, record_figure, rows_table
from tfshard.report.markup import Content, Html, tag
from tfshard.report.sample import spread
from tfshard.report.scene import scene_of_picture
from tfshard.report.stored import Viewer, picture_features
from tfshard.report.trial import batches_of, part_of
from tfshard.report.widgets import more, quiet, table

_INPUTS = 6
# Of the records that a step makes of one input.
_MOST_RECORDS = 3


@dataclass(frozen=True)
class _Stage:
    title: str
    batch: Batch
    step: Step | None = None


def stages_section(source: OpenSource, recipe: Recipe, chain: Sequence[Step], refs: Sequence[Ref]) -> Content:
    """`chain` has been started."""
    parts = _first_inputs(source, refs)
    if (first := next(parts, None)) is None:
        return None
    # A decoder has run the first steps on a clip, a volume or a large raster, so only the result can be shown.
    only_stored = bool(first[0].steps_done) or any(each.medium for each in first[0].declared.values())
    has_pictures = any(isinstance(value, Picture) for value in part_of(first[0], 0, 1).records()[0].values())
    only_stored = only_stored or (not has_pictures and bool(picture_features(first[0].declared)))
    if not (has_pictures or only_stored):
        return _as_rows(*first, chain)
    singles = (
        (part_of(batch, at, at + 1), group)
        for batch, group in itertools.chain([first], parts)
        for at in range(len(batch))
    )
    rows, titles = [], []
    for batch, group in itertools.islice(singles, _INPUTS):
        stages, last = _stages(batch, chain)
        stages = [] if only_stored else stages
        titles = [stage.title for stage in stages]
        cells = [_pictures(stage, later) for stage, later in itertools.zip_longest(stages, stages[1:])]
        rows.append([*cells, _stored_pictures(last, group, source, recipe)])
    if only_stored:
        return tag("div.gallery", rows)
    return [drawing_switch(), tag("div.stages", table([*titles, "stored"], rows))]


def _first_inputs(source: OpenSource, refs: Sequence[Ref]) -> Iterator[tuple[Batch, Sequence[Ref]]]:
    """Twice as many refs as are needed, since some may be rejected."""
    chosen = spread(refs, 2 * _INPUTS)
    for ref in chosen[::2] + chosen[1::2]:
        if batch := next(filter(len, batches_of(source, [ref])), None):
            yield part_of(batch, 0, _INPUTS), [ref]


def _stages(batch: Batch, chain: Sequence[Step]) -> tuple[list[_Stage], Batch]:
    """The batch around each of the user's steps, and at the end of the source's own."""
    stages = [_Stage("read", batch)]
    for step in chain:
        batch = applied(step, batch)
        if step.name in STEPS or isinstance(step, ClassStep):
            settings = step.to_json()
            stages.append(_Stage(f"{step.name} {settings.get('function') or ''}".strip(), batch, step))
    return stages, batch


def _as_rows(batch: Batch, refs: Sequence[Ref], chain: Sequence[Step]) -> Content:
    stages, last = _stages(batch, chain)
    shown = [(stage.title, stage.batch.records()) for stage in stages]
    encoded = Encoding()(last, refs)
    values = RecordValues(encoded.tally.features or {})
    shown.append(("stored", [values(encoded.records.payload(at)) for at in range(len(encoded.records))]))
    return [
        (
            tag("h3", title),
            rows_table(records[: _INPUTS * _MOST_RECORDS]) if records else quiet("None is left."),
        )
        for title, records in shown
    ]


def _pictures(stage: _Stage, later: _Stage | None) -> Content:
    if not len(stage.batch):
        return _gone(stage.batch)
    following = later.batch.records()[:1] if later and later.title == "crop-circle" else []
    tile = later.step if later and isinstance(later.step, Tile) else None
    figures = [
        _figure(record, value, following[0].get(key) if following and at == 0 else None, tile)
        for at, record in enumerate(stage.batch.records()[:_MOST_RECORDS])
        for key, value in record.items()
        if isinstance(value, Picture)
    ]
    return [figures, more(len(stage.batch) - _MOST_RECORDS, "more record")]


def _figure(record: Record, picture: Picture, cropped: Picture | None, tile: Tile | None) -> Html:
    """A disc is drawn on the picture in which it was found, and tiles on the one that they are cut from."""
    try:
        scene, (width, height) = scene_of_picture(picture), picture.size
        for left, top, across, down in tile.frames(picture.size) if tile else ():
            scene.tiles.append((left / width, top / height, (left + across) / width, (top + down) / height))
    except Rejected as why:
        return figure(str(why))
    facts = [f"{picture.width} \N{MULTIPLICATION SIGN} {picture.height}"]
    if picture.objects is not None:
        facts.append(counted(len(picture.objects), "object"))
    if cropped and cropped.findings["circle/found"]:
        scene.add_circle(*(cropped.findings[f"circle/{part}"] for part in ("x", "y", "radius")))
    elif cropped:
        facts.append("no circle found")
    facts += place_facts(record)
    name = str(record.get("image/filename", "")).rpartition("/")[2]
    return figure(scene, tag("span", name), tag("small", " · ".join(facts)))


def _stored_pictures(batch: Batch, refs: Sequence[Ref], source: OpenSource, recipe: Recipe) -> Content:
    if not len(batch):
        return _gone(batch)
    encoded = Encoding()(batch, refs)
    features = encoded.tally.features or {}
    written = Classes().with_ids(dict(names_in(storable(batch).data, source.info.label)))
    classes = written.with_ids(source.info.classes.name_of)
    viewer, values = (
        Viewer(features, classes, recipe.to_json(), source.info.mask_classes),
        RecordValues(features),
    )
    payloads = [encoded.records.payload(at) for at in range(min(len(encoded.records), _MOST_RECORDS))]
    return [
        record_figure(values(payload), name, viewer, source.info.label, size_text(len(payload)))
        for payload in payloads
        for name in picture_features(features)
    ]


def _gone(batch: Batch) -> Html:
    reasons = [str(Rejected(reject.reason, reject.detail)) for reject in batch.rejects]
    return figure(f"rejected: {reasons[0]}" if reasons else "filtered")
