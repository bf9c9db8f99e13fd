"""What each part of a source holds. A sample tells, unless every class or feature must be known beforehand."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tfshard.core.base.errors import DataError, UsageError, nearest
from tfshard.core.dataset.chunks import Section, sections_of
from tfshard.core.index.flow import Summary
from tfshard.core.reading.description import Description, describe, description_of, survey_file, surveyed
from tfshard.core.reading.indexing import class_counts
from tfshard.core.reading.labels import LabelTally
from tfshard.core.reading.stream import Salvage
from tfshard.core.reading.survey import Survey
from tfshard.core.sources.range_source import Cut, cuts_of, guessed
from tfshard.core.sources.tfrecords.merging import Part, size_of
from tfshard.core.sources.tfrecords.reader import Streamed, file_ref

_Surveys = dict[int, Survey]
"""By the number of their part."""


def described(
    parts: Summary[Sequence[Part]], salvage: bool, label: str | None, exact: bool
) -> Summary[list[Description]]:
    """`label` is the feature that the user has named. With `exact`, no sample will do."""
    ignoring = _ignore if salvage else None
    sampled = parts.map(lambda own: [_sampled(part, ignoring, label) for part in own])
    sections = parts.flow(functools.partial(_sections, salvage, exact), sampled)
    cuts = cuts_of(sections, guessed(sections), spread=True)
    surveys = cuts.map(functools.partial(_surveys, ignoring, label)).summary(_added)
    return parts.map(_completed, sampled, surveys)


def _ignore(fault: object) -> None:
    """Converting reports it."""


def _sampled(part: Part, salvage: Salvage | None, label: str | None) -> Description:
    collection = part.collection
    if not salvage:
        collection.check()
    if collection.manifest and label in (None, collection.manifest.label):
        return _checked(describe(collection), part)
    found = surveyed(collection, salvage=salvage, label=label)
    if label and not found.sampled and label not in found.features:
        raise UsageError(
            f'--label names "{label}", and {collection.root} has no such feature.{nearest(label, found.features)}'
        )
    return _checked(found, part)


def _sections(
    salvage: bool, exact: bool, parts: Sequence[Part], sampled: list[Description]
) -> Iterator[Section]:
    size = size_of(parts)
    refs = [
        file_ref(f"{number}/{file.name}", Streamed(file, None, None), size, whole=salvage)
        for number, (part, found) in enumerate(zip(parts, sampled, strict=True))
        # Texts are numbered in name order, so none can be added after the fact.
        if (found.classes_sampled and found.label and found.features[found.label].type == "bytes")
        or (exact and found.sampled)
        for file in part.collection.files
    ]
    return sections_of(refs, size) if refs else iter(())


def _surveys(salvage: Salvage | None, label: str | None, cut: Cut) -> Iterator[_Surveys]:
    for ref in cut.refs:
        file, run, survey = ref.detail.file, ref.detail.run, Survey(labels=LabelTally(named=label))
        if not run:
            survey_file(file, None, salvage, survey)
        elif run.length:
            survey.add(file.completed(run.read()))
        yield {int(ref.key.partition("/")[0]): survey}


def _added(surveys: list[_Surveys]) -> _Surveys:
    total: _Surveys = {}
    for part, survey in (pair for each in surveys for pair in each.items()):
        total.setdefault(part, Survey()).absorb(survey)
    return total


def _completed(parts: Sequence[Part], sampled: list[Description], surveys: _Surveys) -> list[Description]:
    found = list(sampled)
    for at, survey in sorted(surveys.items()):
        found[at] = _checked(description_of(parts[at].collection, survey, sampled=False), parts[at])
    return found


def _checked(found: Description, part: Part) -> Description:
    if manifest := part.collection.manifest:
        found = replace(found, features=manifest.features, mask_classes=manifest.mask_classes)
    if found.survey and found.survey.clashes:
        raise DataError(
            f"in {part.collection.root}, {found.survey.clashes[0]}. Re-shard the two kinds apart."
        )
    counts = class_counts(found.survey, found) if found.survey else ()
    if manifest and not counts:
        counts = tuple(
            map(sum, zip(*(split.class_counts for split in manifest.splits.values()), strict=False))
        )
    return replace(found, survey=None, class_counts=counts)
