"""What tonight's source and recipe have that the latest version lacks, and the other way round."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfshard.core.base.hashing import Hashes, digest, hash_text
from tfshard.core.dataset import ledger
from tfshard.core.jobs.job import LAYOUT_OPTIONS, is_repeatable
from tfshard.core.jobs.recipe import Recipe
from tfshard.core.jobs.versions.version import Version
from tfshard.core.sources.source import Source


@dataclass(frozen=True)
class Changes:
    """Attributes:
    new: Blank accounts of the refs to convert, whose sizes add up to `new_size`.
    kept: The accounts of the refs whose records are copied from the parent.
    dropped: The ids of the parent's other refs.
    counts: How many keys were `added`, `changed`, `removed` and left `unchanged`.
    rebuild: Why nothing can be kept, if that is so.
    relaid: What else calls for a new version, if anything does.
    """

    new: ledger.Accounts
    new_size: int
    kept: ledger.Accounts
    dropped: Hashes
    counts: Mapping[str, int]
    rebuild: str | None
    relaid: str | None

    @property
    def any(self) -> bool:
        return bool(len(self.new) or len(self.dropped) or self.rebuild or self.relaid)

    @property
    def name(self) -> str:
        return digest(np.sort(self.new["id"]).tobytes().hex(), np.sort(self.dropped).tobytes().hex())


def changed_options(recipe: Recipe, parent: Version) -> list[str]:
    now, before = _as_stored(recipe.to_json()), parent.manifest.recipe
    return sorted(key for key in now.keys() | before.keys() if now.get(key) != before.get(key))


def find_changes(source: Source, recipe: Recipe, parent: Version | None, forced: bool) -> Changes:
    rows = np.fromiter(
        ((ledger.ref_id(ref), hash_text(ref.key), ref.size) for ref in source.origins()),
        np.dtype((np.uint64, 3)),
    )
    now = np.zeros(len(rows), ledger.ACCOUNT)
    now["id"], now["key"] = rows[:, 0], rows[:, 1]
    rebuild = "--rebuild was given" if forced else _why_rebuild(source, recipe, parent)
    before = now[:0] if parent is None or forced else parent.accounts()
    is_new, stays = ~np.isin(now["id"], before["id"]), np.isin(before["id"], now["id"])
    changed = int(np.isin(now["key"][is_new], before["key"]).sum())
    counts = {
        "added": int(is_new.sum()) - changed,
        "changed": changed,
        "removed": int((~np.isin(before["key"], now["key"])).sum()),
        "unchanged": int((~is_new).sum()),
    }
    if rebuild:
        stays[:] = False
    elif is_new.any() or not stays.all():
        # What was rejected whole may have been mended in a way that no fingerprint shows, as by chmod.
        stays &= (before["converted"] > 0) | (before["rejected"] == 0)
    is_new = ~np.isin(now["id"], before["id"][stays])
    relaid = None if rebuild or parent is None else _why_relaid(source, recipe, parent)
    return Changes(
        now[is_new], int(rows[is_new, 2].sum()), before[stays], before["id"][~stays], counts, rebuild, relaid
    )


def _why_rebuild(source: Source, recipe: Recipe, parent: Version | None) -> str | None:
    if parent is None:
        return "there is no version yet"
    if keys := [key for key in changed_options(recipe, parent) if key not in LAYOUT_OPTIONS]:
        return f"the recipe changed: {', '.join(keys)}"
    if not is_repeatable(recipe):
        return "a step of your own declares no version, so its earlier results cannot be trusted"
    if not parent.noted:
        return f"{parent.name} has lost its run statistics"
    info, resolved = source.info, parent.noted["resolved"]
    if info.format != parent.run["format"]:
        return f"the source was {parent.run['format']} and is now {info.format}"
    now = _as_stored(dict(info.resolved))
    if keys := sorted(key for key in now.keys() | resolved.keys() if now.get(key) != resolved.get(key)):
        return f"what is detected in the source changed: {', '.join(keys)}"
    for name, number in parent.source_classes.id_of.items():
        if info.classes.id_of.get(name, number) != number:
            return f'the id of the class "{name}" changed'
    return None


def _why_relaid(source: Source, recipe: Recipe, parent: Version) -> str | None:
    if keys := changed_options(recipe, parent):
        return f"the recipe changed: {', '.join(keys)}"
    return "a class was added" if set(source.info.classes.ids) - set(parent.source_classes.ids) else None


def _as_stored(values: dict[str, Any]) -> dict[str, Any]:
    return json.loads(json.dumps(values))
