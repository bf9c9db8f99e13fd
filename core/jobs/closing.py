"""What a recipe adds to the end of a source's conversion: images that steps made, and classes that they changed."""

from collections.abc import Sequence

from tfshard.core.base.errors import UsageError
from tfshard.core.dataset.labels import OBJECT_LABEL, TEXT_BESIDE, Labelling
from tfshard.core.index.classes import Classes
from tfshard.core.jobs.recipe import Recipe
from tfshard.core.sources.source import SourceInfo
from tfshard.core.sources.tfrecords.opening import StoreRecords
from tfshard.core.steps.declared_classes import DeclaredClasses
from tfshard.core.steps.image.chain import OpenPictures, StorePictures, label_feature
from tfshard.core.steps.image.step import PictureStep
from tfshard.core.steps.step import Step


def labelling_of(info: SourceInfo, recipe: Recipe) -> Labelling:
    names = recipe.source.classes
    stepped = not all(isinstance(step, PictureStep) for step in recipe.steps)
    # What a decoder gives is as little known as what a step does.
    stepped = stepped or (info.decoded and not info.label) or info.named_in_records
    if names and (info.label or not info.masks):
        if not (info.label or stepped):
            raise UsageError("--classes names the classes of a label, and the source has none. Give --label.")
        first = int(info.label == OBJECT_LABEL)
        declared = Classes(tuple(names), tuple(range(first, first + len(names))))
        return Labelling(info.label or label_feature(recipe.pictures), declared=declared)
    if info.classes or info.open_classes:
        return Labelling(info.label, from_records=stepped)
    if stepped and info.label in (None, OBJECT_LABEL):
        return Labelling(info.label or label_feature(recipe.pictures), from_records=True)
    return Labelling()


def closing_steps(own: Sequence[Step], info: SourceInfo, recipe: Recipe) -> tuple[Step, ...]:
    """All that follows the recipe's steps. `own` are the steps with which this kind of source ends."""
    steps = list(own)
    rows = not any(isinstance(step, StorePictures | StoreRecords) for step in steps)
    if rows and recipe.steps:
        options = recipe.pictures
        steps[:0] = OpenPictures(options, expected=bool(options.given())), StorePictures(options)
    labelling = labelling_of(info, recipe)
    if (label := labelling.label) and (declared := labelling.declared):
        text = TEXT_BESIDE.get(label, label)
        text = label if info.label and (text not in info.columns if info.unit == "record" else rows) else text
        steps = [step for step in steps if step.name != "number-labels"]
        steps.append(DeclaredClasses(label, text, declared.names, declared.ids[0]))
    return tuple(steps)
