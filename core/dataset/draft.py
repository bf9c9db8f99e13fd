"""From what was staged to the draft of a dataset: its shards' plans, and a manifest that lacks only them."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from tfshard.core import storage
from tfshard.core.base.errors import DataError, without_advice
from tfshard.core.base.hashing import digest
from tfshard.core.base.units import counted
from tfshard.core.dataset import ledger, rejects
from tfshard.core.dataset.context import JobContext
from tfshard.core.dataset.gathering import gather
from tfshard.core.dataset.labels import Labelling
from tfshard.core.dataset.layout import ShardPlan, lay_out
from tfshard.core.dataset.manifest import (
    ACCOUNTS,
    REJECTS,
    RUN,
    SCHEMA,
    InputCounts,
    Manifest,
    Shard,
    SplitEntry,
)
from tfshard.core.dataset.own_files import check_free
from tfshard.core.dataset.pieces import Span
from tfshard.core.dataset.schema import schema_text
from tfshard.core.dataset.staging import Staged
from tfshard.core.dataset.tally import Tally
from tfshard.core.dataset.tokens import has_tokens
from tfshard.core.index.classes import Classes
from tfshard.core.index.label_map import LABEL_MAP, to_pbtxt


@dataclass(frozen=True)
class Outline:
    """What a job knows of its dataset before it runs.

    Attributes:
        open_classes: Label values that `classes` lacks become classes, named as in the records or by their digits.
        files: More files for the dataset's folder, by name.
        carried: The tally of records that are copied from other datasets, which is not counted again.
        splits: The splits that were asked for, to say so if one stays empty.
        run: Goes into the run statistics, which may differ from run to run.
        refused: Flags that the source does not take.
    """

    recipe: Mapping[str, Any] = field(default_factory=dict)
    classes: Classes = field(default_factory=Classes)
    open_classes: bool = False
    label: str | None = None
    files: Mapping[str, bytes] = field(default_factory=dict)
    carried: Tally = field(default_factory=Tally)
    splits: tuple[str, ...] = ()
    run: Mapping[str, Any] = field(default_factory=dict)
    labelling: Labelling = field(default_factory=Labelling)
    mask_classes: Classes = field(default_factory=Classes)
    refused: tuple[str, ...] = ()


@dataclass(frozen=True)
class Draft:
    """The dataset is put together in `folder`, under signed names. `shard_splits` has each shard's split."""

    folder: str
    manifest: Manifest
    shard_splits: Mapping[str, str]

    def with_shards(self, shards: Iterable[Shard]) -> Manifest:
        done = sorted(shards, key=lambda shard: shard.path)
        if [shard.path for shard in done] != sorted(self.shard_splits):
            raise DataError("not every shard was assembled exactly once. Run the same command again.")
        splits = {
            name: replace(entry, shards=tuple(s for s in done if self.shard_splits[s.path] == name))
            for name, entry in self.manifest.splits.items()
        }
        return replace(self.manifest, splits=splits)


def draft(
    parts: Iterable[Staged], branches: Sequence[int], outline: Outline, context: JobContext
) -> tuple[Draft, list[ShardPlan]]:
    """Fails the job if the rejects or the lack of records say so. Writes the dataset's small files aside."""
    gathered = gather(parts, branches)
    tally = Tally()
    tally.add(outline.carried)
    tally.add(gathered.tally)
    check_outcome(tally, context)
    plans = lay_out(gathered.pieces, context.sharding)
    classes, outline = _with_classes(outline, tally)
    features = tally.features or {}
    splits = {
        name: SplitEntry(
            (),
            tuple(tally.labels.get(name, Counter())[each] for each in classes.ids),
            tally.counts[f"tokens/{name}"] if has_tokens(features) else None,
        )
        for name in dict.fromkeys(plan.split for plan in plans)
    }
    run = {**outline.run, "unknown_values": tally.unknown_shares} if tally.unknown_shares else outline.run
    warnings = [
        *outline.run.get("warnings", ()),
        *(without_advice(each, outline.refused) for each in sorted(tally.warnings)),
    ]
    warnings += [f"No record fell into the split {name}." for name in outline.splits if name not in splits]
    files = {
        **outline.files,
        SCHEMA: schema_text(features),
        REJECTS: rejects.reject_lines(tally.rejects),
        RUN: json.dumps({**run, "warnings": list(dict.fromkeys(warnings))}, indent=1).encode(),
    }
    manifest = Manifest(
        compression=context.sharding.compression,
        splits=splits,
        features=features,
        classes=classes,
        label=outline.label if outline.label in features else None,
        inputs=InputCounts(**tally.inputs),
        repairs=+tally.repairs,
        rejects=Counter(row["reason"] for row in tally.rejects),
        recipe=outline.recipe,
        files=tuple(sorted([*files, *[ACCOUNTS] * context.ledger])),
        mask_classes=outline.mask_classes,
    )
    name = digest(
        manifest.to_bytes().decode(),
        [(plan.name, digest([digest(repr(take)) for take in plan.takes])) for plan in plans],
    )
    made = Draft(context.scratch.aside(name[:16]), manifest, {plan.name: plan.split for plan in plans})
    check_free(context.output, made.with_shards(Shard(plan.name, 0, 0, "") for plan in plans).all_files)
    for path, data in files.items():
        storage.write(storage.join(made.folder, context.scratch.signed(path)), data)
    if context.ledger:
        path = storage.join(made.folder, context.scratch.signed(ACCOUNTS))
        ledger.write_accounts(path, _accounts(tally, context), context.run.spill_folder)
    return made, plans


def _with_classes(outline: Outline, tally: Tally) -> tuple[Classes, Outline]:
    """The classes of what was written, and the outline with the label and the label map that go with them."""
    labelling = outline.labelling
    classes = labelling.classes(outline.classes, outline.open_classes, tally)
    if not labelling.overrides:
        return classes, outline
    if labelling.declared and labelling.label not in (tally.features or {}):
        raise DataError(
            f'--classes was given, and no record has the label "{labelling.label}". Name its column with '
            '--label, or have a step set "image/class/text". Nothing was committed.'
        )
    files, warnings = dict(outline.files), list(outline.run.get("warnings", ()))
    if LABEL_MAP in files and classes != outline.classes:
        files[LABEL_MAP] = to_pbtxt(classes)
        if labelling.from_records:
            warnings.append(
                f"the steps changed the classes, so take num_classes from {LABEL_MAP}: it has {len(classes):,}, "
                f"with ids from {classes.ids[0]} to {classes.ids[-1]}."
                + " Trainers keep 0 for the background, so number them from 1."
                * (classes.ids[0] < 1)
            )
    # The next night must show the steps the same ids as this one did.
    numbered = classes if outline.open_classes and not labelling.declared else outline.classes
    run = {**outline.run, "warnings": warnings, "source_classes": numbered.id_of}
    return classes, replace(
        outline, label=labelling.label if classes else outline.label, files=files, run=run
    )


def _accounts(tally: Tally, context: JobContext) -> Iterator[ledger.Accounts]:
    spans = [span for span in tally.accounts if isinstance(span, Span)]
    return storage.concurrently(
        context.scratch.staging, lambda span: ledger.unpack_accounts(span.read(), span.path), spans
    )


def check_outcome(tally: Tally, context: JobContext) -> None:
    read, filtered = tally.inputs["read"], tally.inputs["filtered"]
    if read != tally.inputs["converted"] + len(tally.rejects) + filtered:
        raise DataError(f"the inputs do not add up: {dict(tally.inputs)}. Nothing was committed.")
    if not tally.records and tally.rejects:
        cause = (
            f"there is no record to write: {len(tally.rejects):,} of {counted(read, 'input')} were rejected"
        )
        raise rejects.failure(
            context, tally.rejects, cause, "Mend them, or check the source and the options."
        )
    if not tally.records:
        cause = f"all {filtered:,} inputs were filtered out" if filtered else "the source is empty"
        raise DataError(f"there is no record to write: {cause}. Nothing was committed.")
    rejects.check_limit(context, tally.rejects, read)
