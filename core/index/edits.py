"""The options that leave out records and change classes, and the class list that they give."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tfshard.core.base.errors import UsageError, nearest
from tfshard.core.base.settings import Pairs, Settings, option
from tfshard.core.index.classes import Classes, parse_names

BACKGROUND = "background"
VOID = 255
"""The value of mask pixels that are to be ignored. No edit changes it."""

_NO_CLASS = {
    BACKGROUND,
    "_background_",
    "__background__",
    "bg",
    "unlabeled",
    "unlabelled",
    "void",
    "none",
    "0",
}
_LISTED = 20


@dataclass(frozen=True)
class ClassChange:
    """`ids` has the new id of each of the classes `before` that stays."""

    before: Classes
    after: Classes
    ids: Mapping[int, int]

    @classmethod
    def by_name(cls, before: Classes, after: Classes) -> "ClassChange":
        return cls(before, after, {number: after.id_of[name] for number, name in before.name_of.items()})

    def outcomes(self) -> dict[int, tuple[int, str] | None]:
        """By each old id, the new id and name; None for a class that goes."""
        name_of = self.after.name_of
        return {n: (self.ids[n], name_of[self.ids[n]]) if n in self.ids else None for n in self.before.ids}


@dataclass(frozen=True)
class EditOptions(Settings):
    """Editing, before any step"""

    where: str | None = option(
        None,
        "Keep the records for which this SQL condition holds, such as \"fare > 0 AND city = 'Oslo'\".",
        metavar="EXPRESSION",
        unset="all records",
    )
    keep_classes: Sequence[str] = option(
        (),
        "Keep only these classes.",
        metavar="A,B",
        parse=parse_names,
        unset="all classes",
        takes="str | Sequence[str | int]",
    )
    drop_classes: Sequence[str] = option(
        (), "Leave out these classes.", metavar="A,B", parse=parse_names, takes="str | Sequence[str | int]"
    )
    rename_classes: Pairs = option(
        (), "Rename classes. Those that get the same name become one.", metavar="OLD=NEW,..."
    )
    drop_empty: bool = option(False, "Leave out the records that have no box, label or masked pixel left.")
    merge_classes: bool = option(
        False, "Where datasets number their classes differently, match the classes by name."
    )
    dedupe: bool = option(
        False, "Keep one of each set of equal records: one that is held out, or else the first."
    )
    dedupe_by: tuple[str, ...] = option(
        (),
        "As --dedupe, for records that are equal in these columns; image means the picture.",
        metavar="COLUMNS",
    )

    def check(self) -> None:
        if self.keep_classes and self.drop_classes:
            raise UsageError("--keep-classes and --drop-classes both choose the classes. Give one of them.")
        if self.where is not None and not self.where.strip():
            raise UsageError("--where is empty. Give a condition, or leave it out.")
        for old, new in self.rename_classes:
            if not new.strip() or dict(self.rename_classes)[old] != new:
                raise UsageError(f'--rename-classes must give "{old}" one new name.')

    @property
    def dedupes(self) -> bool:
        return self.dedupe or bool(self.dedupe_by)

    @property
    def changes_classes(self) -> bool:
        return bool(self.keep_classes or self.drop_classes or self.rename_classes)

    @property
    def relabels(self) -> bool:
        return self.changes_classes or self.drop_empty

    def named(self) -> list[str]:
        """The classes that it mentions."""
        return [*self.keep_classes, *self.drop_classes, *dict(self.rename_classes)]

    def applied(self, classes: Classes, first_id: int = 0) -> ClassChange:
        """Classes keep their order. They keep their ids too, unless some are left out or merged."""
        renamed = {old: new.strip() for old, new in self.rename_classes}
        for old in renamed.keys() - classes.id_of.keys():
            raise _unknown("--rename-classes", old, classes)
        names = {number: renamed.get(name, name) for number, name in classes.name_of.items()}
        if chosen := self.keep_classes or self.drop_classes:
            flag = "--keep-classes" if self.keep_classes else "--drop-classes"
            ids = {number for name in chosen for number in _meant(name, names, classes, flag)}
            names = {n: name for n, name in names.items() if (n in ids) == bool(self.keep_classes)}
            if not names:
                raise UsageError("--drop-classes names every class. Keep at least one.")
        left = list(dict.fromkeys(names.values()))
        same_ids = not chosen and len(left) == len(names)
        after = Classes(tuple(left), tuple(names if same_ids else range(first_id, first_id + len(left))))
        return ClassChange(classes, after, {number: after.id_of[name] for number, name in names.items()})

    def applied_to_masks(self, classes: Classes) -> ClassChange:
        """The pixels of a class that goes become 0, so that value is kept for the background."""
        classes = Classes.from_ids({name: n for name, n in classes.id_of.items() if n != VOID})
        change = self.applied(classes)
        if len(change.ids) == len(classes):
            return change
        zero = classes.name_of.get(0, BACKGROUND)
        if zero.lower() not in _NO_CLASS:
            zero = BACKGROUND
        elif 0 in change.ids:
            zero = change.after.name_of[change.ids[0]]
        names = tuple(dict.fromkeys([zero, *change.after.names]))
        after = Classes(names, tuple(range(len(names))))
        ids = {old: after.id_of[change.after.name_of[new]] for old, new in change.ids.items()}
        return ClassChange(classes, after, ids)


def _meant(name: str, new_names: Mapping[int, str], classes: Classes, flag: str) -> list[int]:
    """A name means the classes that have it after renaming, or else the one that had it."""
    if ids := [number for number, new in new_names.items() if new == name]:
        return ids
    if name not in classes.id_of:
        raise _unknown(flag, name, classes)
    return [classes.id_of[name]]


def _unknown(flag: str, name: str, classes: Classes) -> UsageError:
    listed = ", ".join(classes.names[:_LISTED]) + ", ..." * (len(classes) > _LISTED)
    return UsageError(
        f'{flag} names "{name}", and there is no such class.{nearest(name, classes.names)} There are: {listed}.'
    )
