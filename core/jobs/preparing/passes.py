"""Puts the passes that a recipe asks for between a source and its job, in this order:

duplicates, the user's steps, sequences, fits, tokens, packing.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
from msgspec import structs

from tfshard.core.base.errors import UsageError
from tfshard.core.dataset.chunks import RefChunk
from tfshard.core.dataset.manifest import FITTED
from tfshard.core.dataset.tally import Tally
from tfshard.core.index.classes import Classes
from tfshard.core.index.flow import Flow, Summary
from tfshard.core.jobs.closing import closing_steps
from tfshard.core.jobs.preparing import reusing
from tfshard.core.jobs.preparing.applying import ApplyFits
from tfshard.core.jobs.preparing.duplicates import Hashing, WithoutDuplicates, without_duplicates
from tfshard.core.jobs.preparing.fitted import Fits, Fitted
from tfshard.core.jobs.preparing.fitting import Request, fit_all
from tfshard.core.jobs.preparing.names import stored_name
from tfshard.core.jobs.preparing.packing import Packing, packed
from tfshard.core.jobs.preparing.reading import Reading, dealt_out
from tfshard.core.jobs.preparing.regrouped import Regrouped
from tfshard.core.jobs.preparing.sequences import Sequencing, in_sequences
from tfshard.core.jobs.recipe import Recipe
from tfshard.core.records.batch import Batch
from tfshard.core.sources.source import Contents, Index, SourceInfo
from tfshard.core.sources.tables.names import listed
from tfshard.core.steps.image.chain import prepared

Chunks = Flow[RefChunk]


@dataclass(frozen=True)
class _Rechunked(Index):
    inner: Index
    prepared: Summary[Contents]
    remade: Callable[[Flow[pa.Table] | None], Chunks]

    @property
    def contents(self) -> Summary[Contents]:
        return self.prepared

    def origins(self) -> Flow[pa.Table]:
        return self.inner.origins()

    def chunks(self, only: Flow[pa.Table] | None = None) -> Chunks:
        return self.remade(only)


@dataclass(frozen=True)
class Passes:
    """It travels inside the functions of a flow.

    Attributes:
        of_items: Each input of the source stands alone, as an image does.
        fitting: Something is still to be fitted.
    """

    recipe: Recipe
    of_items: bool
    fitting: bool

    @classmethod
    def of(cls, recipe: Recipe, *, of_items: bool) -> "tuple[Passes, reusing.Given]":
        """With the fits and the tokeniser that exist already, which may be too large for a job's graph."""
        if recipe.tokens.pack and (
            others := [
                *recipe.fits.named,
                *["--sequences-by"] * bool(recipe.times.sequences_by),
                *["--label"] * bool(recipe.source.label),
                *["--layout sequence"] * (recipe.pictures.layout == "sequence"),
            ]
        ):
            raise UsageError(f"--pack stores tokens alone. Leave out {others[0]}.")
        if recipe.tokens.tokenize and recipe.times.sequences_by:
            raise UsageError(
                "--tokenize and --sequences-by cannot be combined. Tokenise first, and then gather that dataset."
            )
        given = reusing.given_by(recipe)
        return cls(replace(recipe, sources=()), of_items, bool(recipe.fits.named) and not given.whole), given

    def over(
        self, index: Index, contents: Summary[Contents], given: Summary[reusing.Given]
    ) -> tuple[Index, Summary[Contents]]:
        recipe, most_rejects = self.recipe, self.recipe.run.reject_limit()
        source = contents.map(self._deduplicated)

        def records(only: Flow[pa.Table] | None) -> Chunks:
            chunks = index.chunks(only)
            if recipe.edits.dedupes:
                chunks = without_duplicates(chunks, contents.map(self._hashing))
            return (
                in_sequences(chunks, source.map(self._sequencing), most_rejects)
                if recipe.times.sequences_by
                else chunks
            )

        fits, everything = given.map(self._chosen, source), None
        if self.fitting:
            request = source.map(self._request)
            everything = records(None).spread() if self._spanning else None
            batches = everything or dealt_out(records(None))
            found = fit_all(batches.map(_batches, source.map(self._reading)), request, recipe.fits)
            fits = fits.map(lambda known, new: known._replace(fits=known.fits | new[0], note=new[1]), found)
        ready = source.map(self._prepared, fits)

        def chunks(only: Flow[pa.Table] | None) -> Chunks:
            made = everything or records(only)
            if not recipe.tokens.pack:
                return made
            packing = source.map(self._packing, fits)
            return packed(made, packing, whole=recipe.tokens.pack_mode == "whole", most_rejects=most_rejects)

        return _Rechunked(index, ready, chunks), ready

    def for_preview(
        self, index: Index, contents: Summary[Contents], given: Summary[reusing.Given]
    ) -> Summary[Contents]:
        """Record by record, as they are before any are left out as duplicates, gathered or packed."""
        recipe, flag = self.recipe, self._spanning
        times = replace(
            recipe.times, sequences_by=None, order_by=None, max_sequence_length=None, leave_last_out=()
        )
        tokens = replace(recipe.tokens, pack=None, pack_mode="stream", end_token=None)
        plain = replace(
            recipe, times=times, tokens=tokens, edits=replace(recipe.edits, dedupe=False, dedupe_by=())
        )
        warnings = [
            f"the preview and its estimates leave out {flag}, which needs all of the records."
        ] * bool(flag)
        ready = replace(self, recipe=plain).over(index, contents, given)[1]
        return ready.map(
            lambda each: replace(each, info=replace(each.info, warnings=(*each.info.warnings, *warnings)))
        )

    @property
    def _spanning(self) -> str | None:
        recipe = self.recipe
        flags = {
            "--pack": recipe.tokens.pack,
            "--sequences-by": recipe.times.sequences_by,
            "--dedupe": recipe.edits.dedupes,
        }
        return next((flag for flag, value in flags.items() if value), None)

    @property
    def _rename(self) -> Mapping[str, str]:
        return dict(self.recipe.tables.rename)

    def _name(self, item: str, info: SourceInfo, flag: str) -> str:
        return stored_name(item, info.columns, self._rename, flag, stepped=bool(self.recipe.steps))

    def _hashing(self, contents: Contents) -> Hashing:
        return Hashing.of(
            contents.reader, contents.info, self.recipe.edits.dedupe_by, self._rename, of_items=self.of_items
        )

    def _deduplicated(self, contents: Contents) -> Contents:
        if not self.recipe.edits.dedupes:
            return contents
        return replace(contents, reader=WithoutDuplicates(contents.reader), quick_reader=None)

    def _reading(self, contents: Contents) -> Reading:
        recipe = self.recipe
        steps = (
            *prepared(recipe.steps, recipe.pictures),
            *closing_steps(contents.closing_steps, contents.info, recipe),
        )
        return Reading(contents.reader, steps, recipe.run.worker_count)

    def _sequencing(self, contents: Contents) -> Sequencing:
        info, times = contents.info, self.recipe.times
        key = self._name(str(times.sequences_by), info, "--sequences-by")
        order = times.order and self._name(times.order, info, "--order-by")
        return Sequencing(self._reading(contents), key, order, info.transient, times, info.unit, info.size)

    def _request(self, contents: Contents) -> Request:
        request = Request.of(self.recipe.fits, contents.info, self._rename, stepped=bool(self.recipe.steps))
        info = contents.info
        if info.label in request.known and (info.classes or self.recipe.source.classes):
            raise UsageError(
                f'"{info.label}" is the label, and is stored as the ids of its classes. '
                f"Leave it out of {next(iter(request.known[str(info.label)]))}."
            )
        return request

    def _chosen(self, given: reusing.Given, contents: Contents) -> reusing.Given:
        """With the column to tokenise."""
        info, (fitted, files) = contents.info, (given.fits.fitted, given.fits.files)
        if FITTED in info.files and (given.fits or self.fitting):
            raise UsageError(
                "these records have been through fits or a tokeniser already. "
                "Convert their own source again, with all the options."
            )
        reusing.check_fits_source(given, info, stepped=bool(self.recipe.steps))
        if not fitted.tokenizer:
            return given
        named = self.recipe.tokens.text_column or fitted.tokenizer.column
        texts = [name for name in info.texts if name != info.label]
        if not named and "text" not in info.columns and len(texts) != 1:
            found = f"The columns of text are {listed(texts)}" if texts else "No column holds text"
            raise UsageError(f"--tokenize needs one column. {found}. Name it with --text-column.")
        column = self._name(named or ("text" if "text" in info.columns else texts[0]), info, "--text-column")
        if column == info.label or column in fitted.columns:
            raise UsageError(
                f'"{column}" is the label or is fitted, so it cannot be tokenised. Name another --text-column.'
            )
        return given._replace(
            fits=Fits(Fitted(fitted.columns, structs.replace(fitted.tokenizer, column=column)), files)
        )

    def _packing(self, contents: Contents, given: reusing.Given) -> Packing:
        reading, tokens, info = self._reading(contents), self.recipe.tokens, contents.info
        reading = replace(reading, steps=(*reading.steps, ApplyFits(given.fits)))
        assert tokens.pack and given.fits.fitted.tokenizer
        return Packing(
            reading,
            tokens.pack,
            tokens.pack_mode == "whole",
            given.fits.fitted.tokenizer,
            info.unit,
            info.size,
        )

    def _prepared(self, contents: Contents, given: reusing.Given) -> Contents:
        info, fits, recipe = contents.info, given.fits, self.recipe
        info = replace(
            info,
            spanning=self._spanning,
            resolved={**info.resolved, "fits": fits.name} if fits else info.resolved,
            files={**info.files, **fits.to_files()},
            notes=(*info.notes, *filter(None, [given.note])),
        )
        fit = fits.fitted.columns.get(info.label or "")
        if (fit and (fit.mean is not None or isinstance(fit.impute, float))) or (
            recipe.times.sequences_by and not info.classes
        ):
            info = replace(info, open_classes=False)
        last = (ApplyFits(fits),) * bool(fits)
        if recipe.tokens.pack:
            return Contents(replace(info, label=None, classes=Classes(), open_classes=False), Regrouped())
        return (
            Contents(info, Regrouped(last))
            if recipe.times.sequences_by
            else replace(contents, info=info, last_steps=last)
        )


def _batches(chunk: RefChunk, reading: Reading) -> Iterator[Batch]:
    detail: Any = chunk.refs[0].detail if chunk.refs else None
    if isinstance(detail, Tally):
        return iter(())
    return detail.batches() if hasattr(detail, "batches") else reading(chunk, "records read for fitting")
