"""Fits and tokenisers that exist before a job: those of --fitted-from, of the last night, and of --tokenize."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
from msgspec import structs

from tfshard.core import storage
from tfshard.core.base.errors import UsageError
from tfshard.core.base.settings import settings_of
from tfshard.core.dataset.manifest import COLUMNS, FITTED, Manifest
from tfshard.core.jobs.preparing import tokenizers
from tfshard.core.jobs.preparing.fitted import Fits, Fitted, read_json
from tfshard.core.reading.finding import dataset_at
from tfshard.core.sources.preparing import FitOptions, TokenOptions
from tfshard.core.sources.source import SourceInfo
from tfshard.core.sources.tables.column_file import RawColumns
from tfshard.core.sources.tables.names import no_column
from tfshard.core.sources.tables.options import TableOptions

if TYPE_CHECKING:
    from tfshard.core.jobs.recipe import Recipe

_FITS = tuple(each.name for each in settings_of(FitOptions) if each.option.recorded)
PREPARING = (*TableOptions.SHAPING, *_FITS, *(each.name for each in settings_of(TokenOptions)))
"""The keys of a recipe that say what becomes of a raw row."""


class Given(NamedTuple):
    """Attributes:
    whole: Nothing is left to fit.
    columns: How the columns were read when they were fitted, if that has to be checked.
    """

    fits: Fits
    whole: bool = False
    note: str = ""
    columns: RawColumns | None = None


def inherited(values: Mapping[str, Any]) -> dict[str, Any]:
    """The options that --fitted-from brings along. `values` are those that were given."""
    path, recipe = values["fitted_from"], _dataset(values["fitted_from"])[1].recipe
    own, theirs = (
        FitOptions(**{key: each[key] for key in _FITS if key in each}) for each in (values, recipe)
    )
    for key in (key for key in _FITS if key in values and getattr(own, key) != getattr(theirs, key)):
        raise UsageError(
            f"--fitted-from takes every fit from {path}, which had another --{key.replace('_', '-')}. Leave that out."
        )
    return {key: recipe[key] for key in PREPARING if key in recipe}


def given_by(recipe: "Recipe") -> Given:
    options, path = recipe.tokens, recipe.fits.fitted_from or recipe.kept_fits
    if not path:
        return Given(tokenizers.fetch(options) if options.tokenize else Fits())
    folder, manifest = _dataset(path)
    fits = Fits.read(folder, manifest)
    earlier, fitted = fits.fitted.tokenizer, Fitted(fits.fitted.columns)
    kept = Fits(fitted, {name: fits.files[name] for name in fitted.file_names})
    if earlier and options.recorded().get("tokenize") == manifest.recipe.get("tokenize"):
        again = tokenizers.configured(options, earlier.file, fits.files[earlier.file], earlier.end)
        assert again.fitted.tokenizer
        kept |= Fits(
            Fitted(tokenizer=structs.replace(again.fitted.tokenizer, column=earlier.column)), again.files
        )
    elif options.tokenize:
        kept |= tokenizers.fetch(options)
    name = folder.rstrip("/").rpartition("/")[2]
    columns = read_json(folder, manifest, COLUMNS, RawColumns) if recipe.fits.fitted_from else None
    return Given(kept, True, f"kept the fits of {name}", columns)


def check_fits_source(given: Given, info: SourceInfo, *, stepped: bool) -> None:
    """Fits of a column's logarithm, say, would be wrong for its plain values."""
    fitted = given.fits.fitted.columns
    for name in () if stepped else sorted(fitted.keys() - {*info.columns, info.label}):
        raise no_column(name, info.columns, "--fitted-from")
    if given.columns is None or COLUMNS not in info.files:
        return
    now = {each.stored_as: each for each in msgspec.json.decode(info.files[COLUMNS], type=RawColumns).columns}
    for before in (
        each for each in given.columns.columns if each.stored_as in fitted and each.stored_as in now
    ):
        for key in ("fill", "log1p", "hash_buckets"):
            if getattr(before, key) != getattr(now[before.stored_as], key):
                raise UsageError(
                    f'"{before.stored_as}" was fitted under another --{key.replace("_", "-")}. '
                    "Leave that out, and --fitted-from brings it along."
                )


def _dataset(path: Any) -> tuple[str, Manifest]:
    dataset = dataset_at(storage.absolute(FitOptions(fitted_from=path).fitted_from or ""))
    if not (dataset and dataset.manifest and FITTED in dataset.manifest.files):
        raise UsageError(f"--fitted-from needs a dataset that has fits or a tokeniser, and {path} is none.")
    return dataset.root, dataset.manifest
