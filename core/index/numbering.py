"""One list of classes for all of a source's annotations, with ids from 1: trainers keep 0 for the background."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from tfshard.core.base.errors import DataError
from tfshard.core.index.classes import Classes
from tfshard.core.index.counts import Remarks
from tfshard.core.index.label_map import LabelMap

_BACKGROUND = re.compile(r"_*background_*", re.IGNORECASE)
_SHIFTED = "class ids were shifted up by 1, because a label map cannot use 0"


@dataclass(frozen=True)
class Declared:
    """The classes of one annotation file, or of one folder of them.

    Attributes:
        ids: The id that it gives to each name, in its order. Empty if it has only names.
        unnamed: Its classes are bare numbers, and a name is only that number as text.
        from_zero: It counts classes from 0, whichever of them occur.
    """

    ids: Mapping[str, int] = field(default_factory=dict)
    unnamed: bool = False
    from_zero: bool = False


@dataclass(frozen=True)
class Numbering:
    """`class_of` gives the class for each label that the source may use."""

    classes: Classes
    class_of: Mapping[str, str]


def number_classes(
    declared: Sequence[Declared], used: set[str], label_map: LabelMap | None, known: Classes, remarks: Remarks
) -> Numbering:
    """`used` are the labels that objects have. `known` are an earlier version's classes, which keep their ids."""
    if label_map:
        numbering = _by_label_map(label_map, declared, used, remarks)
        _check_ids_stay(numbering.classes, known)
        return numbering
    id_of = dict(known.id_of)
    taken = set(known.ids)
    moved = []
    for name, id_ in _own_ids(declared, used, remarks):
        if name not in id_of and id_ not in taken:
            id_of[name] = id_
            taken.add(id_)
        elif id_of.get(name) != id_:
            moved.append(name)
    for id_, name in enumerate(sorted(used.union(moved) - id_of.keys()), max(taken, default=0) + 1):
        id_of[name] = id_
    if moved:
        cause = "an earlier version" if known else "another annotation file"
        remarks.warnings.append(
            f"{cause} numbers the classes differently, so they were matched by name: "
            f'"{moved[0]}" is {id_of[moved[0]]} in every record.'
        )
    return Numbering(Classes.from_ids(id_of), {name: name for name in id_of})


def _own_ids(declared: Sequence[Declared], used: set[str], remarks: Remarks) -> list[tuple[str, int]]:
    pairs = [pair for each in declared for pair in each.ids.items()]
    lowest = min((id_ for name, id_ in pairs if name in used), default=1)
    if lowest < 1 or any(each.from_zero for each in declared):
        shift = 1 - min(lowest, 0)
        remarks.notes.append(_SHIFTED.replace("1", str(shift)))
        pairs = [(name, id_ + shift) for name, id_ in pairs]
    for name, id_ in dict.fromkeys(pairs):
        if id_ < 1:
            remarks.notes.append(f'left out the class "{name}": no object has it, and its id is {id_}')
    return [(name, id_) for name, id_ in pairs if id_ >= 1]


def _by_label_map(
    label_map: LabelMap, declared: Sequence[Declared], used: set[str], remarks: Remarks
) -> Numbering:
    written = {
        name: id_
        for name, id_ in label_map.written.items()
        if id_ or name in used or not _BACKGROUND.fullmatch(name)
    }
    shift = int(0 in written.values())
    if shift:
        remarks.notes.append(_SHIFTED)
    classes = Classes.from_ids({name: id_ + shift for name, id_ in written.items()})
    class_of = {alias: name for alias, name in label_map.aliases.items() if name in written}
    class_of |= {name: name for name in written}
    numbered = [each for each in declared if each.unnamed]
    numbers = {name: id_ for each in numbered for name, id_ in each.ids.items()}
    if numbers and not all(name.isdecimal() for name in written):
        offset = _offset(set(numbers.values()), classes, shift, numbered[0].from_zero, remarks)
        name_of = classes.name_of
        class_of |= {name: name_of[id_ + offset] for name, id_ in numbers.items() if id_ + offset in name_of}
    return Numbering(classes, class_of)


def _offset(numbers: set[int], classes: Classes, shift: int, from_zero: bool, remarks: Remarks) -> int:
    """What turns the source's bare numbers into ids. They count as the label map does, unless they cannot."""
    ids = set(classes.ids)

    def fits(offset: int) -> bool:
        return {number + offset for number in numbers} <= ids

    if from_zero:
        return 1
    if fits(shift) or not fits(1 - shift) or (not shift and 0 not in numbers):
        return shift
    remarks.warnings.append(
        f"the class ids count from {shift} and the label map from {1 - shift}, "
        f'so {classes.ids[0] - 1 + shift} was taken for "{classes.names[0]}", and so on.'
    )
    return 1 - shift


def _check_ids_stay(classes: Classes, known: Classes) -> None:
    for name, id_ in known.id_of.items():
        if classes.id_of.get(name) != id_:
            raise DataError(
                f'the label map no longer gives "{name}" the id {id_}, which earlier versions use. '
                "Keep their classes and add new ones at the end, or convert to a new folder."
            )
