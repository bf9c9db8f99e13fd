"""From a recipe to the index of its source: here, or on a cluster's workers if the source is large."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from tfshard.core import storage
from tfshard.core.base.errors import SchemaWidened, UsageError
from tfshard.core.base.settings import flags_of
from tfshard.core.base.units import counted
from tfshard.core.index.classes import doubts_about
from tfshard.core.index.flow import Summary
from tfshard.core.index.listing import Listed, Listing, Location, glance_at, list_places
from tfshard.core.index.local_flow import items_of, start_on, value_of
from tfshard.core.index.workers import Workers
from tfshard.core.jobs.closing import closing_steps
from tfshard.core.jobs.recipe import Recipe
from tfshard.core.records.batch import Ref
from tfshard.core.sources import python, registry
from tfshard.core.sources.editing import edited
from tfshard.core.sources.item_source import ItemSource
from tfshard.core.sources.options import NO_FILES
from tfshard.core.sources.source import Contents, Index, Reader, Source, SourceInfo
from tfshard.core.sources.tables.options import TableOptions
from tfshard.core.steps.image.chain import prepared
from tfshard.core.steps.image.step import PictureStep
from tfshard.core.steps.step import Step
from tfshard.core.steps.where import Where
from tfshard.core.storage.reader_cache import close_cursors

if TYPE_CHECKING:
    from tfshard.core.jobs.preparing.passes import Passes
    from tfshard.core.jobs.preparing.reusing import Given

T = TypeVar("T")
Start = Callable[[T], Summary[T]]
"""Makes a summary of a known value, on whichever workers are to plan."""

# A launcher plans a source that its sample has covered and that is no larger than this, and so can refuse it at once.
SMALL_SOURCE_BYTES = 32_000_000
# A list of images is far more work for its size, as each short row is a file to find.
SMALL_LIST_BYTES = 500_000


@dataclass(frozen=True)
class Survey:
    """A source whose kind is known.

    Attributes:
        places: Its locations.
        listed: Their files, if they were listed here; otherwise a cluster will list them.
    """

    source: Source
    places: list[Listing]
    listed: Listed | None

    @property
    def of_items(self) -> bool:
        return isinstance(self.source, ItemSource)

    @classmethod
    def of(cls, recipe: Recipe, workers: Workers, *, on_cluster: bool = False) -> "Survey":
        settings = replace(recipe, sources=python.held(recipe.sources)).for_source()
        registry.check_format(settings.source.format)
        if settings.edits.where:
            Where.of(settings.edits.where)
        places = [registry.place_of(location, settings) for location in settings.sources]
        listed = None
        if on_cluster and all(place.value is None or place.value is NO_FILES for place in places):
            sample = [glance_at(place, settings.written) for place in places]
            size = sum(file.size for listing in sample for file in listing.files)
            large = any(listing.more for listing in sample) or size > SMALL_SOURCE_BYTES
            if large or size > SMALL_LIST_BYTES:
                source = registry.source_of(sample, settings)
                if large or source.lists_files:
                    source.check(sample)
                    return cls(source, places, None)
        listed = list_places(start_on(workers)(places), settings.written)
        return cls(registry.source_of(value_of(listed.sample), settings), places, listed)

    def index(self, start: Start[Any], hints: Sequence[Any] = ()) -> tuple[Index, Summary[Contents]]:
        source, listed = self.source, self.listed
        if listed is None:
            listed = list_places(start(self.places), source.settings.written)
            if source.settings.source.format is None:
                listed = replace(listed, sample=listed.sample.map(lambda each: _confirmed(each, source)))
        try:
            index = source.index(listed, hints)
            refused = tuple(sorted(flags_of(TableOptions).difference(source.options())))
            contents = index.contents.map(partial(edited, settings=source.settings))
            return index, contents.map(
                partial(_with_remarks, sources=source.settings.sources, refused=refused), listed.sample
            )
        finally:
            close_cursors()


def passes_of(recipe: Recipe, survey: Survey) -> "tuple[Passes, Given] | None":
    if not recipe.has_passes:
        return None
    from tfshard.core.jobs.preparing.passes import Passes  # slow to import, and most jobs need none of it

    return Passes.of(recipe, of_items=survey.of_items)


def _confirmed(sample: list[Listing], source: Source) -> list[Listing]:
    if (found := registry.detect(sample, source.settings).format) != source.format:
        raise UsageError(
            f"a part of the source looked like {source.format}, and the whole looks like {found}. "
            "Say which it is with --format."
        )
    return sample


def _with_remarks(
    contents: Contents, sample: list[Listing], sources: Sequence[Location], refused: tuple[str, ...]
) -> Contents:
    info, hidden = contents.info, sum(listing.hidden for listing in sample)
    notes = [f"left out {counted(hidden, 'hidden or system file')}"] * bool(hidden)
    said = (*info.notes, *notes), (*info.warnings, *doubts_about(info.classes))
    shown, warnings = (tuple(python.shown(line, sources) for line in lines) for lines in said)
    return replace(contents, info=replace(info, notes=shown, warnings=warnings, refused=refused))


class OpenSource:
    """A source that has been planned here, to be read without a pipeline."""

    def __init__(self, survey: Survey, workers: Workers, recipe: Recipe, hints: Sequence[Any] = ()) -> None:
        self._survey, self._workers, self._recipe, self._hints = survey, workers, recipe, hints
        start, passes = start_on(workers), passes_of(recipe, survey)
        while True:
            self._index, contents = survey.index(start, self._hints)
            try:
                contents = (
                    passes[0].for_preview(self._index, contents, start(passes[1])) if passes else contents
                )
                break
            except SchemaWidened as error:
                if error.hint in self._hints:
                    raise
                self._hints = *self._hints, error.hint
        self._contents = value_of(contents)
        self.info: SourceInfo = self._contents.info
        self.reader: Reader = self._contents.reader

    def refs(self) -> Iterator[Ref]:
        return (ref for chunk in items_of(self._index.chunks()) for ref in chunk.refs)

    def chain(self, recipe: Recipe) -> Sequence[Step]:
        closing = closing_steps(self._contents.closing_steps, self.info, recipe)
        return (*prepared(recipe.steps, recipe.pictures), *closing, *self._contents.last_steps)

    def revised(self, hint: Any) -> "OpenSource":
        return OpenSource(self._survey, self._workers, self._recipe, (*self._hints, hint))


def workers_of(recipe: Recipe, *, local_job: bool = False) -> Workers:
    """Users' own code has processes already, and a Python value or a bucket's client is in this one."""
    paths = [*(each.target for each in recipe.sources), recipe.output or "", recipe.run.temp_dir or ""]
    portable = (
        local_job
        and all(isinstance(path, str) and storage.is_local(path) for path in paths)
        and all(isinstance(step, PictureStep) for step in recipe.steps)
        and not recipe.source.extensions
    )
    return Workers(recipe.run.worker_count, recipe.run.spill_folder, may_use_processes=portable)


def open_source(recipe: Recipe) -> OpenSource:
    """Its reader keeps to one core, so that timing it tells what a job will cost."""
    workers = workers_of(recipe)
    return OpenSource(
        Survey.of(replace(recipe, run=replace(recipe.run, workers=1), previewing=True), workers),
        workers,
        recipe,
    )
