"""Gives labels, objects and masks their new classes, and leaves out those whose class goes."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import structs

from tfshard.core.base.errors import Rejected
from tfshard.core.media.image import png
from tfshard.core.media.image.geometry import Pixels
from tfshard.core.media.image.masks import read_mask
from tfshard.core.media.image.options import PictureOptions
from tfshard.core.media.image.picture import Picture
from tfshard.core.records.batch import Batch, Record
from tfshard.core.records.nested import Lists, decoded, is_list, true_at, whole
from tfshard.core.steps.step import Step

_VOID = 255


@dataclass(frozen=True)
class Relabel(Step):
    """A record whose one label goes is filtered. One that has a list of labels, or objects, keeps the others.

    Attributes:
        label: The feature that holds ids or names. `text` has the names beside the ids, where there is such a one.
        outcomes: By each old id, the new id and name; None for a class that goes. `names` has the old ids by name.
        objects: What the features start with that have values for each object, if the label is one of them.
        mask_ids: The new value of each old one that changes, in pictures' masks and in the stored `masks`.
    """

    name: ClassVar[str] = "relabel"

    label: str | None = None
    text: str | None = None
    outcomes: Mapping[int, tuple[int, str] | None] = field(default_factory=dict)
    names: Mapping[str, int] = field(default_factory=dict)
    objects: str | None = None
    mask_ids: Mapping[int, int] | None = None
    masks: tuple[str, ...] = ()
    drop_empty: bool = False

    def apply(self, batch: Batch) -> Batch:
        if isinstance(batch.data, list):
            return batch.with_outcomes(map(self._outcome, batch.data))
        table: pa.Table = batch.data
        kept, filled, failures = np.ones(len(batch), bool), np.zeros(len(batch), bool), dict[int, Rejected]()
        if self.label in table.column_names:
            table, kept, filled = self._columns(table, failures)
        for name in set(self.masks) & set(table.column_names) if self.mask_ids is not None else ():
            table = _with(table, name, self._stored_masks(table[name].to_pylist(), filled, failures))
        kept &= filled | (not self.drop_empty)
        kept[list(failures)] = True
        rows = np.flatnonzero(kept)
        left = batch.with_data(table).keeping(rows)
        return left.with_data(
            left.data, failures={int(np.searchsorted(rows, at)): why for at, why in failures.items()}
        )

    def ids_of(self, table: pa.Table) -> pa.Array:
        """The new labels alone."""
        return whole(self._columns(table.select([self.label]), {})[0][0])

    def _columns(self, table: pa.Table, failures: dict[int, Rejected]) -> tuple[pa.Table, Any, Any]:
        """With the rows that stay, and those that still have a label."""
        assert self.label
        column = decoded(whole(table[self.label]))
        lists, values = Lists.open(column) if is_list(column.type) else (None, column)
        coded = decoded(values).dictionary_encode()
        old = coded.dictionary.to_pylist()
        new = [self._attempted(value) for value in old]

        def each(found: list[Any], kind: pa.DataType) -> pa.Array:
            return pa.array(found, kind).take(coded.indices)

        for code in (code for code, outcome in enumerate(new) if isinstance(outcome, Rejected)):
            places = true_at(pc.equal(coded.indices, code))
            failures |= dict.fromkeys((lists.rows_of(places) if lists else places).tolist(), new[code])
        pairs = [outcome if isinstance(outcome, tuple) else (None, None) for outcome in new]
        made = {self.label: each([number for number, _ in pairs], pa.int64())}
        texts = each([name for _, name in pairs], pa.large_string())
        if any(isinstance(value, str | bytes) for value in old):
            made[self.label] = texts
        elif self.text in table.column_names:
            made[str(self.text)] = texts
        stays = each([outcome is not None for outcome in new], pa.bool_()).fill_null(True)
        stays = stays.to_numpy(zero_copy_only=False)
        if lists is None:
            named = texts.is_valid().to_numpy(zero_copy_only=False)
            return functools.reduce(lambda t, name: _with(t, name, made[name]), made, table), stays, named
        left = lists.keeping(np.flatnonzero(stays))
        for name in table.column_names:
            if name in made:
                table = _with(table, name, left.around(made[name].filter(stays)))
            elif (
                self.objects
                and name.startswith(self.objects)
                and is_list(table[name].type)
                and not stays.all()
            ):
                table = _with(table, name, _of_kept(name, whole(table[name]), lists, stays, failures))
        return table, np.ones(len(table), bool), np.diff(left.offsets) > 0

    def _stored_masks(self, files: list[Any], filled: Any, failures: dict[int, Rejected]) -> pa.Array:
        for at, data in enumerate(files):
            try:
                if data:
                    old = read_mask(data, PictureOptions())
                    new = self._mask(old)
                    files[at] = data if np.array_equal(old, new) else png.encode(np.atleast_3d(new))
                    filled[at] |= _has_pixels(new)
            except Rejected as why:
                failures[at] = Rejected(why.reason, why.detail)
        return pa.array(files, pa.large_binary())

    def _outcome(self, record: Record) -> list[Record] | Rejected:
        record, filled = dict(record), False
        try:
            if (label := record.get(self.label or "")) is not None:
                several = isinstance(label, list | np.ndarray)
                new = list(filter(None, map(self._new, label if several else [label])))
                if not (new or several):
                    return []
                ids, names = (
                    np.array([n for n, _ in new], np.int64),
                    pa.array([t for _, t in new], pa.string()),
                )
                record[str(self.label)] = ids if several else new[0][0]
                if self.text in record:
                    record[str(self.text)] = (names.to_pylist() or names) if several else new[0][1]
                filled = bool(new)
            for key, value in record.items():
                if isinstance(value, Picture):
                    record[key] = picture = self._picture(value)
                    filled |= bool(picture.objects) or (
                        picture.mask is not None and _has_pixels(picture.mask)
                    )
        except Rejected as why:
            return Rejected(why.reason, why.detail)
        return [record] * (filled or not self.drop_empty)

    def _picture(self, picture: Picture) -> Picture:
        if self.objects and (objects := picture.objects):
            new = list(map(self._new, objects.columns["class/label"].tolist()))
            objects = objects.taken(np.array([each is not None for each in new]))
            pairs = list(filter(None, new))
            labels = {
                "class/label": np.array([number for number, _ in pairs], np.int64),
                "class/text": np.array([name for _, name in pairs], object),
            }
            picture = structs.replace(
                picture, objects=replace(objects, columns={**objects.columns, **labels})
            )
        if picture.mask is not None and self.mask_ids is not None:
            picture = structs.replace(picture, mask=self._mask(picture.mask))
        return picture

    def _mask(self, mask: Pixels) -> Pixels:
        if not self.mask_ids:
            return mask
        if np.atleast_3d(mask).shape[2] > 1:
            raise Rejected("the mask holds colours, not classes", "say what they mean with --mask-colors")
        new = self._lookup[mask]
        if (new < 0).any():
            raise Rejected("the class is not in the class list", f"the mask has the value {mask[new < 0][0]}")
        return new.astype(mask.dtype if new.max() <= np.iinfo(mask.dtype).max else np.uint16)

    @functools.cached_property
    def _lookup(self) -> Pixels:
        table = np.full(1 << 16, -1, np.int32)
        values = {0: 0, _VOID: _VOID, **(self.mask_ids or {})}
        table[list(values)] = list(values.values())
        return table

    def _attempted(self, value: Any) -> Any:
        try:
            return self._new(value)
        except Rejected as why:
            return why

    def _new(self, value: Any) -> tuple[int, Any] | None:
        name = value.decode(errors="replace") if isinstance(value, bytes) else value
        number = self.names.get(name) if isinstance(name, str) else int(value)
        if number is not None and number in self.outcomes:
            return self.outcomes[number]
        # A negative id marks a label that is withheld.
        if number is not None and number < 0:
            return number, None
        raise Rejected("the class is not in the class list", f'"{self.label}" holds {name!r}')


def _with(table: pa.Table, name: str, column: pa.Array) -> pa.Table:
    return table.set_column(table.column_names.index(name), name, column)


def _has_pixels(mask: Pixels) -> bool:
    return bool(((mask != 0) & (mask != _VOID)).any())


def _of_kept(
    name: str, column: pa.Array, objects: Lists, stays: Any, failures: dict[int, Rejected]
) -> pa.Array:
    """The values of the objects that stay. Each object may have several, as it has keypoints."""
    lists, values = Lists.open(column)
    lengths, counts = np.diff(lists.offsets), np.diff(objects.offsets)
    even = (counts > 0) & (lengths % counts.clip(1) == 0)
    owners = np.repeat(np.arange(len(counts)), counts)
    for row in np.unique(owners[~stays & ~even[owners]]).tolist():
        failures[row] = Rejected(
            "malformed objects", f'{counts[row]} labels, and {lengths[row]} values in "{name}"'
        )
    kept = np.ones(len(values), bool)
    shares = np.where(even, lengths // counts.clip(1), 0)
    kept[np.repeat(even, lengths)] = np.repeat(stays, shares[owners])
    return lists.keeping(np.flatnonzero(kept)).around(values.filter(kept))
