"""`tfshard.open`: a dataset, or anyone's TFRecords, as a mapping from names to splits."""

import functools
import logging
import operator
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tfshard import reprs
from tfshard.core.base.errors import UsageError, nearest
from tfshard.core.base.extras import require_tensorflow
from tfshard.core.base.features import Features
from tfshard.core.dataset.manifest import InputCounts
from tfshard.core.index.classes import Classes
from tfshard.core.index.edits import VOID
from tfshard.core.index.splits import fold_name
from tfshard.core.reading.access import Records
from tfshard.core.reading.collection import Collection
from tfshard.core.reading.description import Description, describe, surveyed
from tfshard.core.reading.finding import find
from tfshard.core.reading.labels import OBJECT_LABELS
from tfshard.split import Split

if TYPE_CHECKING:
    import keras

    from tfshard.core.jobs.preparing.replay import RowReplay

__all__ = ["Dataset", "Split", "open"]

Path = str | os.PathLike[str]

_log = logging.getLogger("tfshard")


def open(*paths: Path | Iterable[Path]) -> "Dataset":
    """Opens a dataset, a nightly root (at its latest version), or folders, globs and files of TFRecords.

    `"name=path"` puts the files of a path into the split `name`.
    """
    collection = find(
        *(each for path in paths for each in ([path] if isinstance(path, str | os.PathLike) else path))
    )
    for note in collection.notes:
        _log.warning("tfshard: %s", note)
    return Dataset(collection)


class NoSuchSplit(UsageError, KeyError):
    __str__ = Exception.__str__


class Dataset(Mapping[str, Split]):
    """Splits by name. `data["train+extra"]` is the union of two."""

    def __init__(self, collection: Collection) -> None:
        self.collection = collection
        self._splits = {name: Split(self, name, Records(files)) for name, files in collection.splits.items()}

    def __getitem__(self, name: str) -> Split:
        parts = [name] if name in self._splits else [part.strip() for part in str(name).split("+")]
        for part in parts:
            if part not in self._splits:
                raise NoSuchSplit(
                    f"{self.path} has no split {part!r}, only {', '.join(self)}.{nearest(part, self)}"
                )
        return functools.reduce(operator.add, (self._splits[part] for part in parts))

    def __iter__(self) -> Iterator[str]:
        return iter(self._splits)

    def __len__(self) -> int:
        return len(self._splits)

    def __repr__(self) -> str:
        return reprs.text_of(f"tfshard.Dataset {self.path}: {', '.join(self)}", self, self._splits)

    def _repr_html_(self) -> str | None:
        return reprs.html_of(f"tfshard.Dataset {self.path}: {', '.join(self)}", self, self._splits)

    @property
    def path(self) -> str:
        """The folder that holds the files; for a nightly root, that of the version."""
        return self.collection.root

    @property
    def records(self) -> int:
        return sum(map(len, self.values()))

    @property
    def inputs(self) -> InputCounts | None:
        """How many inputs the job read, converted, rejected and filtered; None unless tfshard wrote it."""
        manifest = self.collection.manifest
        return manifest.inputs if manifest and self.collection.is_dataset else None

    @property
    def recipe(self) -> Mapping[str, Any]:
        return self.collection.manifest.recipe if self.collection.manifest else {}

    @property
    def features(self) -> Features:
        return dict(self.description.features)

    @property
    def classes(self) -> list[str]:
        """The class names, in the order of their ids. Records that have no label give those of their masks."""
        return list(self._classes.names)

    @property
    def class_ids(self) -> list[int]:
        """The label that the records store for each of `classes`."""
        return list(self._classes.ids)

    @property
    def _classes(self) -> Classes:
        return self.with_all_classes.classes or self.description.mask_classes

    def num_classes(self, one_hot: bool = False) -> int:
        """How many outputs a model needs for the labels of `load(supervised=True, one_hot=one_hot)`.

        A sparse label is the stored id, so the classes 0, 1, 2 and 4 need 5. One-hot, they need 4.
        """
        described = self.with_all_classes
        if (masks := described.mask_classes) and described.label not in OBJECT_LABELS:
            return max(number for number in (0, *masks.ids) if number != VOID) + 1
        if not described.classes:
            raise UsageError(f"{self.path} has no class list. Convert it with --label or --classes.")
        label = described.features[described.label or ""]
        by_place = one_hot or described.label in OBJECT_LABELS or label.type == "bytes" or label.shape != ()
        return len(described.classes) if by_place else described.classes.ids[-1] + 1

    @functools.cached_property
    def description(self) -> Description:
        described = describe(self.collection)
        for note in described.notes:
            _log.warning("tfshard: %s", note)
        return described

    @functools.cached_property
    def with_all_classes(self) -> Description:
        """The description, from every record if a sample could have missed a class."""
        return surveyed(self.collection, None) if self.description.classes_sampled else self.description

    def fold(self, number: int) -> tuple[Split, Split]:
        """The training and the validation split of one round of cross-validation."""
        folds = [name for name in self if re.fullmatch(r"fold\d+", name)]
        if len(folds) < 2:
            raise UsageError(f"{self.path} has no folds. Convert it with --folds K.")
        if fold_name(number) not in folds:
            raise UsageError(f"{self.path} has no fold {number}, only {', '.join(folds)}.")
        return self["+".join(name for name in folds if name != fold_name(number))], self[fold_name(number)]

    def preprocess(
        self,
        image: Any,
        *,
        image_size: int | tuple[int, int] | None = None,
        steps: Sequence[Any] | None = None,
        decoder: Any = None,
    ) -> Any:
        """One new image, sound, video, scan or row, as if it had been converted with the others.

        A row comes as a dict like `split[0]`, and all else as `load(supervised=True)` would yield it. Where the
        recipe cuts a file into windows, clips or slices, they all come, along a first axis.

        Args:
            image: A path, encoded bytes, an array or a Pillow image. Or a row: a mapping from the names of the
                source's columns to raw values, as text or with their types.
            image_size: What was given to `load`, if anything.
            steps: The conversion's steps, needed where it had code of your own. Steps that differ from the
                manifest's are refused. None in the place of one of your own leaves it out.
            decoder: The conversion's decoder, needed to read a path or bytes unless it is an installed one.
        """
        from tfshard.core.media.image.bilinear import stretched
        from tfshard.core.steps.image.replay import preprocess
        from tfshard.loading.fields import fields_of
        from tfshard.loading.options import size_pair

        manifest = self.collection.manifest
        field = next((field for field in fields_of(self.features) if field.is_model_input), None)
        if field is None and self.collection.is_dataset and hasattr(image, "keys"):
            if image_size is not None or decoder is not None:
                raise UsageError("image_size and decoder are for images, and this is a row. Leave them out.")
            return self._rows(dict(image), steps)
        if manifest is None or manifest.foreign is not None or field is None:
            raise UsageError(
                f"{self.path} is not a dataset of images that tfshard converted, so it has no steps."
                + " Give a row as a dict." * self.collection.is_dataset
            )
        is_file = isinstance(image, str | os.PathLike | bytes)
        if field.feature.medium or (is_file and "slices" in manifest.recipe):
            from tfshard.core.jobs.media_replay import replay_media

            if decoder is not None or (image_size is not None and not field.is_picture):
                raise UsageError(
                    "decoder, and for sound image_size, do not apply to this dataset. Leave them out."
                )
            pixels = replay_media(manifest.recipe, field.feature, image, steps)
        else:
            pixels = preprocess(manifest.recipe, image, channels=field.channels, steps=steps, decoder=decoder)
        if pixels.dtype != np.uint16 or not field.scales_uint16:
            scaled = pixels.astype(np.float32)
        else:
            # Among 8-bit images, TensorFlow decodes one of 16 bits to its high bytes.
            scaled = (pixels >> 8 if field.dtype == "uint8" else pixels / 257).astype(np.float32)
        return scaled if image_size is None else stretched(scaled, size_pair(image_size))

    def serving_layer(self) -> "keras.layers.Layer":
        """A layer of TensorFlow ops that takes a dict of raw columns, and gives them as `load` does.

        Its `inputs()` are the Keras inputs for such a dict. It replays no step of your own, and no tokeniser.
        """
        require_tensorflow("serving_layer")
        from tfshard.loading.serving import ServingLayer

        return ServingLayer.of(self._rows)

    @property
    def vocabulary_sizes(self) -> dict[str, int]:
        """For each feature that holds ids or buckets, how many there can be: the `input_dim` of its embedding."""
        sizes = {name: each.vocabulary_size for name, each in self.features.items() if each.vocabulary_size}
        hashed = self._rows.raw.columns if "hash_buckets" in self.recipe else ()
        return {each.stored_as: each.hash_buckets for each in hashed if each.hash_buckets} | sizes

    def vocabulary(self, name: str) -> list[str]:
        """The values that a feature's ids stand for, in their order. Higher ids are for unknown values."""
        from tfshard.core.jobs.preparing.vocabulary import values_in

        fits = self._rows.fits
        known = {column: fit.vocabulary for column, fit in fits.fitted.columns.items() if fit.vocabulary}
        if name not in known:
            raise UsageError(
                f"{name!r} has no vocabulary.{nearest(name, known)} These have: {', '.join(known) or 'none'}."
            )
        values = values_in(known[name], fits.files[known[name].file]).to_pylist()
        return [each.decode(errors="surrogateescape") for each in values]

    @functools.cached_property
    def _rows(self) -> "RowReplay":
        from tfshard.core.jobs.preparing.replay import RowReplay

        if not (self.collection.manifest and self.collection.is_dataset):
            raise UsageError(
                f"{self.path} is not a dataset that tfshard converted, so it has no column options."
            )
        return RowReplay(self.path, self.collection.manifest)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_rows"}
