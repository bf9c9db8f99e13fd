"""One night's job, from its source and the latest version."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from tfshard.core import storage
from tfshard.core.base.hashing import digest
from tfshard.core.dataset.chunks import Chunk, chunks_in_order
from tfshard.core.dataset.plan import Branch, Plan
from tfshard.core.dataset.shuffle import segment_count
from tfshard.core.dataset.tokens import token_feature
from tfshard.core.index.flow import Summary
from tfshard.core.jobs.job import Planned, branch_of, is_repeatable, outline_of, shaping_of
from tfshard.core.jobs.recipe import Recipe
from tfshard.core.jobs.versions.changes import Changes, find_changes
from tfshard.core.jobs.versions.kept import KeptReader, KeptRefs
from tfshard.core.jobs.versions.options import NightlyOptions
from tfshard.core.jobs.versions.publishing import Publication, check_shrink
from tfshard.core.jobs.versions.version import Version
from tfshard.core.sources.source import Contents, Index, SourceInfo
from tfshard.core.storage.lease import Lease

_NEW, _KEPT = 0, 1


@dataclass(frozen=True)
class Night:
    """`number` is that of the version to make."""

    root: str
    number: int
    parent: Version | None
    recipe: Recipe
    options: NightlyOptions

    @functools.cached_property
    def version(self) -> str:
        """Known before the source is listed. A rerun comes to the same name, and so finds its staged work."""
        return f"v{self.number:06d}-{digest(self.parent and self.parent.name, self.recipe.to_json())[:8]}"

    @property
    def folder(self) -> str:
        return storage.join(self.root, self.version)

    def publication(self, lease: Lease | None) -> Publication:
        unsure = not is_repeatable(self.recipe) and not self.options.rebuild
        parent = self.parent.name if self.parent else None
        return Publication(self.root, self.version, parent, self.options, lease, unsure, self.recipe.run.wait)

    def planned(self, index: Index, contents: Summary[Contents]) -> Planned:
        """The plan has no branch if nothing has changed. What `versions` says of it is in its run statistics."""
        changes, new = find_changes(index, contents, self.recipe, self.parent, self.options.rebuild)
        shaping = shaping_of(self.recipe)
        plan = changes.map(lambda found, own: self._plan(found, own, shaping), contents)
        converted = index.chunks(new).map(lambda cut, plan: plan.chunks(cut, _NEW), plan)
        return Planned(plan, converted.plus(plan.flow(self._kept_chunks, changes)))

    def _plan(self, changes: Changes, contents: Contents, shaping: str | None) -> Plan:
        info, parent = contents.info, self.parent
        self._check_size(changes, info)
        unmixed = self._unmixed(changes, info)
        reshuffles = self.options.reshuffle_at is not None and unmixed > self.options.reshuffle_at
        name = digest(self.version, changes.name, dict(info.resolved), info.classes.id_of, reshuffles)
        noted: dict[str, Any] = {
            "parent": parent and parent.name,
            **changes.counts,
            "rebuilt": changes.rebuild is not None,
            "reshuffled": reshuffles,
            "reason": changes.rebuild or changes.relaid,
            "unmixed": 0.0 if reshuffles else unmixed,
            "version": self.version,
            "resolved": dict(info.resolved),
        }
        outline = outline_of(info, self.recipe, {"nightly": noted, "inputs_digest": name})
        branches = {}
        if changes.new or changes.rebuild:
            branches[_NEW] = branch_of(contents, self.recipe, shaping, changes.new_size, ledger=True)
        if parent and changes.any and not changes.rebuild:
            manifest = parent.manifest
            outline = replace(outline, classes=outline.classes.with_ids(parent.source_classes.name_of))
            label = manifest.label if manifest.classes else None
            reader = KeptReader(
                self.recipe.sharding.codec, label, manifest.classes, token_feature(manifest.features)
            )
            branches[_KEPT] = Branch(reader, KeptRefs(parent, changes, reshuffles).size, name)
        if reshuffles:
            segments = segment_count(sum(branch.size for branch in branches.values()))
            branches = {number: replace(branch, segments=segments) for number, branch in branches.items()}
        return Plan(branches, outline)

    def _kept_chunks(self, plan: Plan, changes: Changes) -> Iterator[Chunk]:
        if branch := plan.branches.get(_KEPT):
            for cut in chunks_in_order(KeptRefs(self.parent, changes, branch.segments > 0)(), branch.size):
                yield from plan.chunks(cut, _KEPT)

    def _unmixed(self, changes: Changes, info: SourceInfo) -> float:
        """The share of the source that has been added since all records were last in one shuffle."""
        if changes.rebuild or self.parent is None:
            return 0.0
        added = changes.new_size / max(info.size, 1)
        return round(min(added + (1 - added) * self.parent.noted["unmixed"], 1.0), 6)

    def _check_size(self, changes: Changes, info: SourceInfo) -> None:
        """Stops early where that is sure to be right. The inputs of a changed file are counted only by the job."""
        if self.parent is None:
            return
        counts = changes.counts
        if not changes.new:
            check_shrink(changes.kept_inputs, self.parent.manifest.inputs.read, "inputs", self.options)
        elif info.size < self.parent.run.get("source_bytes", 0) * (1 - self.options.max_shrink):
            stayed = counts["unchanged"] + counts["changed"]
            check_shrink(stayed + counts["added"], stayed + counts["removed"], "files", self.options)
