"""One night's job, from its source and the latest version."""

import functools
from dataclasses import dataclass, replace
from typing import Any

from tfshard.core import storage
from tfshard.core.base.hashing import digest
from tfshard.core.dataset.chunks import Plan
from tfshard.core.dataset.commit import claim_output
from tfshard.core.dataset.ledger import OUTCOMES
from tfshard.core.dataset.shuffle import segment_count
from tfshard.core.jobs.job import Branch, Job, branch_of, context_of, is_repeatable, outline_of
from tfshard.core.jobs.recipe import Recipe
from tfshard.core.jobs.versions.changes import Changes, find_changes
from tfshard.core.jobs.versions.kept import KeptReader, KeptRefs
from tfshard.core.jobs.versions.options import NightlyOptions
from tfshard.core.jobs.versions.publishing import Publication, check_shrink
from tfshard.core.jobs.versions.version import Version
from tfshard.core.sources.source import Source
from tfshard.core.storage.lease import Lease


@dataclass(frozen=True)
class Night:
    """`number` is that of the version to make."""

    root: str
    number: int
    parent: Version | None
    source: Source
    recipe: Recipe
    options: NightlyOptions

    @functools.cached_property
    def changes(self) -> Changes:
        return find_changes(self.source, self.recipe, self.parent, self.options.rebuild)

    @functools.cached_property
    def version(self) -> str:
        """A rerun of the same night comes to the same name, and so finds its staged work."""
        info = self.source.info
        facts = (
            self.parent and self.parent.name,
            self.recipe.to_json(),
            dict(info.resolved),
            info.classes.id_of,
        )
        return f"v{self.number:06d}-{digest(facts, self.changes.name, self.reshuffles)[:8]}"

    @property
    def unmixed(self) -> float:
        """The share of the source that has been added since all records were last in one shuffle."""
        if self.changes.rebuild or self.parent is None:
            return 0.0
        added = self.changes.new_size / max(self.source.info.size, 1)
        return round(min(added + (1 - added) * self.parent.noted["unmixed"], 1.0), 6)

    @property
    def reshuffles(self) -> bool:
        return self.options.reshuffle_at is not None and self.unmixed > self.options.reshuffle_at

    @property
    def facts(self) -> dict[str, Any]:
        """What `versions` and the night's line say of it."""
        changes = self.changes
        return {
            "parent": self.parent and self.parent.name,
            **changes.counts,
            "rebuilt": changes.rebuild is not None,
            "reshuffled": self.reshuffles,
            "reason": changes.rebuild or changes.relaid,
            "unmixed": 0.0 if self.reshuffles else self.unmixed,
        }

    def check_size(self) -> None:
        """Stops early where that is sure to be right. The inputs of a changed file are counted only by the job."""
        if self.parent is None:
            return
        changes, counts = self.changes, self.changes.counts
        if not len(changes.new):
            kept = sum(int(changes.kept[outcome].sum()) for outcome in OUTCOMES)
            check_shrink(kept, self.parent.manifest.inputs.read, "inputs", self.options)
        elif self.source.info.size < self.parent.run.get("source_bytes", 0) * (1 - self.options.max_shrink):
            stayed = counts["unchanged"] + counts["changed"]
            check_shrink(stayed + counts["added"], stayed + counts["removed"], "files", self.options)

    def publication(self, lease: Lease | None) -> Publication:
        unsure = not is_repeatable(self.recipe) and not self.options.rebuild
        parent = self.parent.name if self.parent else None
        return Publication(self.root, self.version, parent, self.options, lease, unsure, self.recipe.run.wait)

    def job(self, lease: Lease | None) -> Job:
        recipe, source = replace(self.recipe, run=replace(self.recipe.run, overwrite=True)), self.source
        context = context_of(recipe, storage.join(self.root, self.version), ledger=True)
        noted = self.facts | {"version": self.version, "resolved": dict(source.info.resolved)}
        outline = outline_of(source, self.recipe, {"nightly": noted})
        if self.parent and not self.changes.rebuild:
            classes = outline.classes.with_ids(self.parent.source_classes.name_of)
            outline = replace(outline, classes=classes)
        branches = [self._kept_branch()]
        if self.changes.rebuild:
            branches.insert(0, branch_of(source, self.recipe, context))
        elif len(self.changes.new):
            refs = functools.partial(source.refs_of, frozenset(self.changes.new["id"].tolist()))
            branches.insert(0, branch_of(source, self.recipe, context, refs=refs, size=self.changes.new_size))
        if self.reshuffles:
            segments = segment_count(sum(branch.plan.size for branch in branches))
            branches = [replace(branch, plan=replace(branch.plan, segments=segments)) for branch in branches]
        claim = claim_output(context, self.version)
        return Job("nightly", branches, outline, context, claim, verify=True, then=self.publication(lease))

    def _kept_branch(self) -> Branch:
        refs = KeptRefs(self.parent, self.changes, self.reshuffles)
        manifest = self.parent and self.parent.manifest
        reader = KeptReader(self.recipe.sharding.codec)
        if manifest and manifest.classes:
            reader = replace(reader, label=manifest.label, classes=manifest.classes)
        return Branch(Plan(refs, refs.size, self.version, branch=1), reader)
