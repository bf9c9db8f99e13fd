"""What tonight's source and recipe have that the latest version lacks, and the other way round."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from tfshard.core.base.hashing import Hashes, digest
from tfshard.core.dataset import ledger
from tfshard.core.index.flow import HASH, Flow, Summary
from tfshard.core.index.items import ORIGIN
from tfshard.core.index.splits import find_sorted
from tfshard.core.jobs.job import LAYOUT_OPTIONS, is_repeatable
from tfshard.core.jobs.recipe import Recipe
from tfshard.core.jobs.versions.version import Version
from tfshard.core.sources.source import Contents, Index, SourceInfo

_BATCH_ROWS = 20_000
_JOINED = pa.schema([*ORIGIN, *((outcome, pa.uint64()) for outcome in ledger.OUTCOMES)])
"""Tonight's rows have no outcomes, and the ledger's have no size."""


@dataclass(frozen=True)
class Changes:
    """Attributes:
    new: How many refs are to be converted; their sizes add up to `new_size`.
    kept: How many keep their records, and `kept_inputs` how many inputs those had.
    dropped: The ids of the parent's other refs, sorted. Empty if nothing is kept.
    counts: How many keys were `added`, `changed`, `removed` and left `unchanged`.
    rebuild: Why nothing can be kept, if that is so.
    relaid: What else calls for a new version, if anything does.
    name: Hashes tonight's refs.
    """

    new: int
    new_size: int
    kept: int
    kept_inputs: int
    dropped: Hashes
    counts: Mapping[str, int]
    rebuild: str | None
    relaid: str | None
    name: str

    @property
    def any(self) -> bool:
        return bool(self.new or len(self.dropped) or self.rebuild or self.relaid)


class _Difference(NamedTuple):
    """`retried` are the ids of unchanged refs that were rejected whole."""

    counts: Counter[str]
    gone: Hashes
    retried: Hashes


def changed_options(recipe: Recipe, parent: Version) -> list[str]:
    now, before = _as_stored(recipe.to_json()), parent.manifest.recipe
    return sorted(key for key in now.keys() | before.keys() if now.get(key) != before.get(key))


def find_changes(
    index: Index, contents: Summary[Contents], recipe: Recipe, parent: Version | None, forced: bool
) -> tuple[Summary[Changes], Flow[pa.Table]]:
    """With the rows to convert. The index and the ledger are joined by key."""
    accounts = contents.flow(lambda _: _in_batches(parent.accounts() if parent and not forced else ()))
    rows = index.origins().map(lambda table: [_padded(table)]).plus(accounts.map(_ledger_rows)).grouped()

    def changes(found: _Difference, own: Contents) -> Changes:
        counts = found.counts
        rebuild = "--rebuild was given" if forced else _why_rebuild(own.info, recipe, parent)
        if own.info.spanning and (counts["added"] or counts["changed"] or len(found.gone)):
            rebuild = rebuild or f"under {own.info.spanning}, each record depends on all inputs"
        relaid = None if rebuild or parent is None else _why_relaid(own.info, recipe, parent)
        facts = {name: counts[name] for name in ("added", "changed", "removed", "unchanged")}
        new, name = counts["added"] + counts["changed"], digest(counts["ids"] % 2**64, sorted(facts.items()))
        if rebuild:
            everything = new + counts["unchanged"]
            return Changes(everything, own.info.size, 0, 0, found.gone[:0], facts, rebuild, None, name)
        # What was rejected whole may have been mended in a way that no fingerprint shows, as by chmod.
        again = int(new > 0 or len(found.gone) > 0)
        return Changes(
            new + again * len(found.retried),
            counts["new bytes"] + again * counts["retried bytes"],
            counts["unchanged"] - again * len(found.retried),
            counts["unchanged inputs"] - again * counts["retried inputs"],
            np.sort(np.concatenate([found.gone, *[found.retried] * again])),
            facts,
            None,
            relaid,
            name,
        )

    found = rows.map(_difference).summary(_added).map(changes, contents)
    return found, rows.map(_to_convert, found)


def is_among(ids: Hashes, sorted_ids: Hashes) -> Any:
    """Unlike `np.isin`, it sorts nothing again, and needs little memory beside its result."""
    parts = np.array_split(ids, len(ids) // 100_000 + 1)
    return np.concatenate([find_sorted(sorted_ids, part)[0] for part in parts])


def _padded(table: pa.Table) -> pa.Table:
    names = table.column_names
    columns = [table[f.name] if f.name in names else pa.nulls(len(table), f.type) for f in _JOINED]
    return pa.table(columns, schema=_JOINED)


def _in_batches(parts: Iterable[ledger.Accounts]) -> Iterator[ledger.Accounts]:
    return (part[at : at + _BATCH_ROWS] for part in parts for at in range(0, len(part), _BATCH_ROWS))


def _ledger_rows(accounts: ledger.Accounts) -> Iterator[pa.Table]:
    columns = {name: np.ascontiguousarray(accounts[name]) for name in ("id", *ledger.OUTCOMES)}
    yield _padded(pa.table({HASH: np.ascontiguousarray(accounts["key"]), **columns}))


def _sides(rows: pa.Table) -> tuple[pa.Table, pa.Table]:
    return rows.filter(rows["size"].is_valid()), rows.filter(rows["size"].is_null())


def _difference(rows: pa.Table) -> Iterator[_Difference]:
    now, before = (
        {name: side[name].to_numpy() for name in (HASH, "id", *own)}
        for side, own in zip(_sides(rows), (["size"], ledger.OUTCOMES), strict=True)
    )
    is_new, stays = ~np.isin(now["id"], before["id"]), np.isin(before["id"], now["id"])
    retried = stays & (before["converted"] == 0) & (before["rejected"] > 0)
    changed = np.isin(now[HASH][is_new], before[HASH]).sum()
    inputs = np.sum([before[outcome] for outcome in ledger.OUTCOMES], axis=0)
    counts = {
        "added": is_new.sum() - changed,
        "changed": changed,
        "removed": (~np.isin(before[HASH], now[HASH])).sum(),
        "unchanged": (~is_new).sum(),
        "new bytes": now["size"][is_new].sum(),
        "retried bytes": now["size"][np.isin(now["id"], before["id"][retried])].sum(),
        "unchanged inputs": inputs[stays].sum(),
        "retried inputs": inputs[retried].sum(),
        "ids": now["id"].sum(),
    }
    yield _Difference(
        Counter({k: int(v) for k, v in counts.items()}), before["id"][~stays], before["id"][retried]
    )


def _added(parts: list[_Difference]) -> _Difference:
    none = np.empty(0, np.uint64)
    return _Difference(
        sum((part.counts for part in parts), Counter()),
        np.concatenate([none, *(part.gone for part in parts)]),
        np.concatenate([none, *(part.retried for part in parts)]),
    )


def _to_convert(rows: pa.Table, changes: Changes) -> Iterator[pa.Table]:
    now, before = _sides(rows)
    ids = now["id"].to_numpy()
    known = np.isin(ids, before["id"].to_numpy()) & ~is_among(ids, changes.dropped) & (not changes.rebuild)
    if not known.all():
        yield now.filter(~known).select(ORIGIN.names)


def _why_rebuild(info: SourceInfo, recipe: Recipe, parent: Version | None) -> str | None:
    if parent is None:
        return "there is no version yet"
    if keys := [key for key in changed_options(recipe, parent) if key not in LAYOUT_OPTIONS]:
        return f"the recipe changed: {', '.join(keys)}"
    if not is_repeatable(recipe):
        what = "a step of your own" if recipe.source.repeatable else "the decoder"
        return f"{what} declares no version, so its earlier results cannot be trusted"
    if not parent.noted:
        return f"{parent.name} has lost its run statistics"
    resolved = parent.noted["resolved"]
    if info.format != parent.run["format"]:
        return f"the source was {parent.run['format']} and is now {info.format}"
    now = _as_stored(dict(info.resolved))
    if keys := sorted(key for key in now.keys() | resolved.keys() if now.get(key) != resolved.get(key)):
        return (
            "the fits have changed"
            if keys == ["fits"]
            else f"what is detected in the source changed: {', '.join(keys)}"
        )
    for name, number in parent.source_classes.id_of.items():
        if info.classes.id_of.get(name, number) != number:
            return f'the id of the class "{name}" changed'
    return None


def _why_relaid(info: SourceInfo, recipe: Recipe, parent: Version) -> str | None:
    if keys := changed_options(recipe, parent):
        return f"the recipe changed: {', '.join(keys)}"
    return "a class was added" if set(info.classes.ids) - set(parent.source_classes.ids) else None


def _as_stored(values: dict[str, Any]) -> dict[str, Any]:
    return json.loads(json.dumps(values))
