"""--where and the class edits, put between any source's reader and the steps."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from tfshard.core.base.errors import UsageError
from tfshard.core.dataset.chunks import Encoded
from tfshard.core.dataset.labels import TEXT_BESIDE
from tfshard.core.index.classes import Classes
from tfshard.core.index.edits import ClassChange, EditOptions
from tfshard.core.reading.labels import object_prefix
from tfshard.core.records.batch import Batch, Ref
from tfshard.core.sources.options import SourceSettings
from tfshard.core.sources.source import Contents, Reader, SourceInfo
from tfshard.core.sources.tables.labels import NumberLabels
from tfshard.core.sources.tfrecords.merging import with_label_map
from tfshard.core.steps.relabel import Relabel
from tfshard.core.steps.skip_missing import SkipMissing
from tfshard.core.steps.step import Step
from tfshard.core.steps.where import Where

UNEDITED = "unedited classes"
"""Under this key of `SourceInfo.resolved`, the ids that the source itself gave."""


@dataclass(frozen=True)
class _Edited:
    reader: Reader
    steps: tuple[Step, ...]

    def __call__(self, refs: Sequence[Ref]) -> Iterator[Batch]:
        return map(self._through, self.reader(refs))

    def _through(self, batch: Batch | Encoded) -> Batch:
        assert isinstance(batch, Batch)
        for step in self.steps:
            batch = step.apply(batch) if len(batch) or isinstance(step, SkipMissing) else batch
        return batch


def edited(contents: Contents, settings: SourceSettings) -> Contents:
    info, edits = contents.info, settings.edits
    steps: list[Step] = [SkipMissing()] * settings.source.skip_missing
    if edits.where:
        steps.append(Where.of(edits.where, {*info.columns, *filter(None, [info.label]), "image/class/text"}))
    if edits.relabels:
        relabel, info = _relabelled(info, edits)
        steps.append(relabel)
    if not (steps or contents.opening_steps):
        return contents
    closing = (
        replace(step, classes=info.classes) if isinstance(step, NumberLabels) else step
        for step in contents.closing_steps
    )
    return Contents(info, _Edited(contents.reader, (*steps, *contents.opening_steps)), tuple(closing))


def relabelling(
    label: str | None, change: ClassChange | None, masks: ClassChange | None, stored: Collection[str]
) -> Relabel:
    """`stored` are the features that hold masks, in records that are already encoded."""
    step = Relabel(masks=tuple(stored))
    if label and change:
        step = replace(
            step,
            label=label,
            text=TEXT_BESIDE.get(label),
            outcomes=change.outcomes(),
            names=change.before.id_of,
            objects=object_prefix(label),
        )
    if masks:
        same = all(masks.ids.get(number) == number for number in masks.before.ids)
        step = replace(step, mask_ids={} if same else {n: masks.ids.get(n, 0) for n in masks.before.ids})
    return step


def _relabelled(info: SourceInfo, edits: EditOptions) -> tuple[Relabel, SourceInfo]:
    if not (info.classes or info.mask_classes) and (edits.changes_classes or not info.masks):
        way_out = "Name their values with --classes." if info.masks else "Name its label with --label."
        flag = next(flag for flag in edits.given() if flag != "--where")
        raise UsageError(f"{flag} needs classes, and the source has none. {way_out}")
    objects = object_prefix(info.label) is not None
    # A picture with a label and a mask has two lists. The edit is for the one that has the names.
    for_masks = info.mask_classes and not (objects or set(edits.named()) & set(info.classes.names))
    change = masks = None
    if for_masks or not info.classes:
        masks = edits.applied_to_masks(info.mask_classes)
    else:
        change = edits.applied(info.classes, min(info.classes.ids[0], 1) if objects else 0)
        if objects and info.masks and info.classes.ids[0] > 0 and not info.mask_classes:
            masks = change
    step = replace(relabelling(info.label, change, masks, info.masks), drop_empty=edits.drop_empty)
    if not edits.changes_classes:
        return step, info
    resolved = {**info.resolved, UNEDITED: info.classes.id_of, "mask classes": info.mask_classes.id_of}
    if not change:
        assert masks
        return step, replace(info, mask_classes=masks.after, resolved=resolved)
    files = with_label_map(info.files, change.after)
    return step, replace(info, classes=change.after, open_classes=False, files=files, resolved=resolved)


def unedited_classes(resolved: dict[str, object]) -> Classes | None:
    id_of = resolved.get(UNEDITED)
    return Classes.from_ids(id_of) if isinstance(id_of, dict) else None
