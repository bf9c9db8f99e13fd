"""Files that share an image's name: its caption, its label, its features, or anything else."""

import functools
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pyarrow as pa

from tfshard.core.base.errors import Rejected
from tfshard.core.base.features import Features
from tfshard.core.base.hashing import hash_text, hash_texts
from tfshard.core.base.text import lines_of, text_of
from tfshard.core.base.units import counted, size_text
from tfshard.core.index.counts import Counts
from tfshard.core.index.flow import Flow, Summary
from tfshard.core.index.grouping import keyed, values_by_hash
from tfshard.core.index.items import Item, Scanned
from tfshard.core.media.kinds import AUDIO
from tfshard.core.sources.images import names
from tfshard.core.sources.images.column_options import ColumnOptions
from tfshard.core.sources.images.masks import Unpaired
from tfshard.core.sources.options import SourceSettings
from tfshard.core.sources.strays import stray_counts
from tfshard.core.sources.tables.column_types import Kind, kind_of_value, leaf_of, value_as, wider, with_leaf
from tfshard.core.sources.tables.json_rows import parse_exactly
from tfshard.core.storage import File
from tfshard.core.storage.parts import place_of, read_all

CAPTION, TRANSCRIPT = "caption", "transcript"
FILE_NAME = "image/filename"
"""In a JSON file, as an export writes it: the name that the image had before."""
_USUAL = ("txt", "cls", "json")
_LARGEST = {False: 1_000_000, True: 64_000_000}
"""By whether it was asked for."""
# With no more files than this beside the images, only the images that they name need to be joined.
_FEW = 2000
_OWN_NAMES = {
    "image",
    *(
        f"image/{part}"
        for part in ("encoded", "format", "height", "width", "channels", "class/label", "class/text")
    ),
}
_HELD_BYTES = 4_000_000
_NUMBER = re.compile(r"[-+]?\d+(\.\d*)?([eE][-+]?\d+)?")


_Others = tuple[str, Sequence[File]]
"""The name of a tree, and some of its files that are no inputs."""


class _Sidecar(NamedTuple):
    """`content` is None where it is not to be stored."""

    name: str
    ending: str
    content: bytes | Rejected | None


class _Joined(NamedTuple):
    """Attributes:
    items: Each with its scope for masks, its JSON as text, and its other new features.
    kinds: Of the JSON's keys.
    """

    items: list[tuple[str | None, Item, str | None, dict[str, Any]]]
    kinds: dict[str, Kind]
    counts: Counts


@dataclass(frozen=True)
class Columns:
    """What the sidecars of all images hold."""

    kinds: dict[str, Kind] = field(default_factory=dict)
    stored_as: dict[str, str] = field(default_factory=dict)
    declared: Features = field(default_factory=dict)
    several_labels: bool = False

    @property
    def leaves(self) -> list[str]:
        """The names of the features that its JSON becomes."""

        def within(path: str, kind: Kind) -> list[str]:
            inner = leaf_of(kind)
            return (
                [n for key in inner for n in within(f"{path}/{key}", inner[key])]
                if isinstance(inner, dict)
                else [path]
            )

        return [leaf for key, name in self.stored_as.items() for leaf in within(name, self.kinds[key])]


def with_sidecars(
    unpaired: Flow[Unpaired], others: Flow[_Others], settings: SourceSettings
) -> tuple[Flow[Unpaired], Summary[Columns]]:
    """Both flows may be used more than once. The `others` that are no image's are counted as strays."""
    wanted = settings.images.sidecars
    keys = others.map(_keys_of).summary(_few)
    needed = keys.map(lambda own: own is None or bool(own))
    rows = (
        unpaired.only_if(needed)
        .map(_by_name, keys)
        .plus(others.only_if(needed).map(functools.partial(_read, wanted)))
    )
    joined = rows.grouped().map(functools.partial(_joined, wanted, text_feature(settings))).kept()
    facts = joined.map(lambda each: [(each.kinds, each.counts["label lists"])]).summary(_widest)
    columns = facts.map(functools.partial(_columns, settings))
    return unpaired.map(_passed, keys).plus(joined.map(_finished, columns)), columns


def text_feature(settings: SourceSettings) -> str:
    """What a .txt file is stored as."""
    return TRANSCRIPT if settings.kind == AUDIO else CAPTION


def remarks(counts: Counts, settings: SourceSettings) -> tuple[list[str], list[str]]:
    """Notes and warnings."""
    roles = {"txt": f'as "{text_feature(settings)}"', "cls": "as labels", "json": "as features"}
    noun = settings.kind.noun if settings.kind else "images"
    notes = [
        f"stored {counted(count, f'.{ending} file')} with the {noun}, {roles.get(ending, f'as sidecar/{ending}')}"
        for ending, count in sorted(counts.of("stored").items())
    ]
    warnings = [
        f"left out {counted(count, f'.{ending} file')} named like an image ({counts.some(('unstored', ending))})."
        + " They seem to hold coordinates, in a form that was not recognised." * (ending == "txt")
        + " To store them with their images, give --sidecars all, and to leave them out, --sidecars none."
        for ending, count in sorted(counts.of("unstored").items())
    ]
    return notes, warnings


def _key(tree: str, name: str) -> str:
    return f"{tree}/{names.without_extension(name)}"


def _candidates(others: _Others) -> Iterator[tuple[str, File]]:
    """Both `a.json` and `a.jpg.json` belong to `a.jpg`."""
    for file in others[1]:
        if not names.has_image_name(file.name):
            yield (
                _key(
                    others[0], file.name.rpartition(".")[0] if names.extension(file.name) else f"{file.name}/"
                ),
                file,
            )


def _keys_of(others: _Others) -> Iterator[set[int] | None]:
    yield {hash_text(key) for key, _ in _candidates(others)}


def _few(parts: list[set[int] | None]) -> set[int] | None:
    keys = set[int]().union(*filter(None, parts))
    return None if None in parts or len(keys) > _FEW else keys


def _item_keys(each: Unpaired, keys: set[int] | None) -> list[int | None]:
    """None for the items that cannot have a sidecar."""
    items = each.scanned.items
    if keys is not None and not keys:
        return [None] * len(items)
    texts = (_key(each.tree, names.without_any_extension(i.files[0].name)) if i.files else "" for i in items)
    found = zip(hash_texts(texts).tolist(), items, strict=True)
    return [key if item.files and (keys is None or key in keys) else None for key, item in found]


def _passed(each: Unpaired, keys: set[int] | None) -> Iterator[Unpaired]:
    items = [
        item for item, key in zip(each.scanned.items, _item_keys(each, keys), strict=True) if key is None
    ]
    yield each._replace(scanned=Scanned(items, each.scanned.counts))


def _by_name(each: Unpaired, keys: set[int] | None) -> Iterator[pa.Table]:
    own = [
        (key, item)
        for item, key in zip(each.scanned.items, _item_keys(each, keys), strict=True)
        if key is not None
    ]
    yield keyed([key for key, _ in own], ((each.scope, item) for _, item in own))


def _read(wanted: Sequence[str], others: _Others) -> Iterator[pa.Table]:
    # A compressed archive can only be read from front to back.
    files = sorted(_candidates(others), key=lambda pair: place_of(pair[1]) or ("", 0))
    read = [
        file for _, file in files if _is_wanted(file.name, wanted) and file.size <= _LARGEST[bool(wanted)]
    ]
    contents: Any = read_all(read)
    chosen, held, size = set(read), [], 0
    for at, (key, file) in enumerate(files, 1):
        content = next(contents) if file in chosen else None
        if content is None and _is_wanted(file.name, wanted):
            content = Rejected("file too large", f"{size_text(file.size)}; --sidecars says which to store")
        held.append((key, _Sidecar(file.name, names.extension(file.name), content)))
        if (size := size + file.size * (file in chosen)) >= _HELD_BYTES or at == len(files):
            yield keyed(hash_texts(key for key, _ in held), (sidecar for _, sidecar in held))
            held, size = [], 0


def _is_wanted(name: str, wanted: Sequence[str]) -> bool:
    return "all" in wanted or names.extension(name) in (wanted or _USUAL)


def _joined(wanted: Sequence[str], text_name: str, table: pa.Table) -> Iterator[_Joined]:
    made, strays = _Joined([], {}, Counts()), []
    for values in values_by_hash(table):
        sidecars = sorted(
            (value for value in values if isinstance(value, _Sidecar)), key=lambda each: each.name
        )
        items = [value for value in values if not isinstance(value, _Sidecar)]
        if not items:
            strays += [each.name for each in sidecars]
        for scope, item in items:
            own: dict[str, Any] = {}
            for each in sidecars:
                _take(each, item, own, wanted, text_name, made)
            made.items.append((scope, item, own.pop("\0json", None), own))
    yield made._replace(counts=Counts.sum([made.counts, stray_counts(strays)]))


def _take(
    sidecar: _Sidecar, item: Item, own: dict[str, Any], wanted: Sequence[str], text_name: str, made: _Joined
) -> None:
    name, ending, content = sidecar
    if content is None or (
        ending == "txt"
        and text_name == CAPTION
        and not wanted
        and isinstance(content, bytes)
        and _is_numbers(content)
    ):
        made.counts.add_each(("unstored", ending) if not wanted else "unwanted", [name])
        return
    made.counts.add(("stored", ending))
    try:
        if isinstance(content, Rejected):
            raise content
        item.size += len(content)
        if ending == "cls":
            labels = tuple(dict.fromkeys(lines_of(content)))
            item.label = labels[0] if len(labels) == 1 else labels
            made.counts.add("label lists", len(labels) != 1)
        elif ending == "json":
            own["\0json"] = text = _as_object(content)
            for key, value in json.loads(text).items():
                made.kinds[key] = wider(made.kinds.get(key, "empty"), kind_of_value(value))
        elif ending == "txt":
            own[text_name] = text_of(content).strip()
        else:
            own[f"sidecar/{ending}"] = content
    except Rejected as why:
        item.reject(Rejected(why.reason, ": ".join(filter(None, (name, why.detail)))))


def _is_numbers(content: bytes) -> bool:
    """As the rows of KITTI, DOTA and YOLO are."""
    words = re.split(r"[\s,]+", text_of(content[:2000]).strip())
    numbers = sum(_NUMBER.fullmatch(word) is not None for word in words)
    return numbers >= 4 and numbers * 3 >= len(words) * 2


def _as_object(content: bytes) -> str:
    text = text_of(content)
    try:
        value = json.loads(text)
        json.dumps(value, ensure_ascii=False).encode()
    except (ValueError, RecursionError) as error:
        raise Rejected("bad JSON", str(error)[:200]) from None
    return text if isinstance(value, dict) else f'{{"json": {text}}}'


def _widest(parts: list[tuple[dict[str, Kind], int]]) -> tuple[dict[str, Kind], int]:
    kinds: dict[str, Kind] = {}
    for own, _ in parts:
        kinds |= {name: wider(kinds.get(name, "empty"), kind) for name, kind in own.items()}
    return dict(sorted(kinds.items())), sum(lists for _, lists in parts)


def _columns(settings: SourceSettings, facts: tuple[dict[str, Kind], int]) -> Columns:
    kinds, options = dict(facts[0]), ColumnOptions(settings.tables, list(facts[0]))
    for name, kind in options.kinds.items():
        wanted = "text" if kind == "text" else "float"
        kinds[name] = wider(kinds[name], with_leaf(kinds[name], wanted))
    return Columns(kinds, options.stored_as, options.declared, bool(facts[1]))


def _finished(joined: _Joined, columns: Columns) -> Iterator[Unpaired]:
    by_scope: dict[str | None, list[Item]] = {}
    for scope, item, text, own in joined.items:
        images, features = item.detail
        features = features | own
        for key, value in parse_exactly(text).items() if text else ():
            if key in columns.stored_as and (value := value_as(value, columns.kinds[key])) is not None:
                name = columns.stored_as[key]
                taken = (features.get(name, value) != value and name != FILE_NAME) or name in _OWN_NAMES
                features[f"json/{name}" if taken else name] = value
        if columns.several_labels and isinstance(item.label, str):
            item.label = (item.label,)
        item.detail = images, features
        by_scope.setdefault(scope, []).append(item)
    yield Unpaired(Scanned([], joined.counts))
    yield from (Unpaired(Scanned(items), scope) for scope, items in by_scope.items())
