"""A source's batches on their way to framed records, as plain functions."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from tfshard.core.base.errors import DataError
from tfshard.core.base.features import Features
from tfshard.core.base.hashing import Hashes
from tfshard.core.dataset import ledger
from tfshard.core.dataset.chunks import ChunkBatch, Encoded
from tfshard.core.dataset.labels import TEXT_BESIDE, count_labels, names_in, one_name_each
from tfshard.core.dataset.plan import Plan
from tfshard.core.dataset.rejects import reject_row
from tfshard.core.dataset.tally import Tally
from tfshard.core.dataset.tokens import count_tokens, token_feature
from tfshard.core.index.classes import Classes
from tfshard.core.jobs.recipe import Recipe
from tfshard.core.records.batch import Assignment, Batch, Ref
from tfshard.core.records.encoder import declared_features, encode
from tfshard.core.records.framing import Framed
from tfshard.core.records.from_dicts import to_arrow
from tfshard.core.records.sequence_examples import sequence_examples
from tfshard.core.records.storable import to_storable
from tfshard.core.sources.source import Reader
from tfshard.core.steps.step import Step

if TYPE_CHECKING:
    from tfshard.core.jobs.planning import OpenSource


def converted(source: "OpenSource", recipe: Recipe, refs: Sequence[Ref]) -> Iterator[Batch]:
    """Reads some refs and runs the steps, in this thread."""
    chain = source.chain(recipe)
    with ExitStack() as stack:
        for step in chain:
            step.start(1)
            stack.callback(step.stop)
        for batch in source.reader(refs):
            assert isinstance(batch, Batch)
            for step in chain:
                batch = applied(step, batch)
            yield batch


def applied(step: Step, batch: Batch) -> Batch:
    return step.apply(batch) if len(batch) and not batch.finished else batch


def stepped(load: ChunkBatch[Any], step: Step) -> ChunkBatch[Any]:
    return replace(load, value=applied(step, load.value)) if isinstance(load.value, Batch) else load


def encoded(load: ChunkBatch[Any], plan: Plan) -> ChunkBatch[Any]:
    """Runs the source's own closing steps, and encodes what is not encoded yet."""
    batch, branch = load.value, plan.branches[load.chunk.branch]
    if not (isinstance(batch, Batch) and branch.encoding):
        return load
    for step in branch.closing_steps:
        batch = applied(step, batch)
    return replace(load, value=branch.encoding(batch, load.chunk.refs))


def storable(batch: Batch) -> Batch:
    """The batch as Arrow columns that the encoder takes."""
    return to_storable(to_arrow(batch))


@dataclass(frozen=True)
class Encoding:
    """Attributes:
    unit: What the numbers in rejects count.
    label: The feature whose values are counted by class.
    named: The names beside the label's ids are collected too.
    classes: Give the ids to count under, where the label is stored as text.
    sequences: The records are SequenceExamples.
    """

    unit: str = "line"
    label: str | None = None
    ledger: bool = False
    named: bool = False
    classes: Classes = field(default_factory=Classes)
    sequences: bool = False

    def __call__(self, batch: Batch, refs: Sequence[Ref]) -> Encoded:
        if self.sequences and len(batch):
            lists = batch = to_arrow(batch)
            # These describe an array, and are no steps.
            facts = (name + end for name in batch.declared for end in ("/shape", "/spacing"))
            batch, records, features = sequence_examples(
                batch, [self.label, TEXT_BESIDE.get(self.label or ""), *facts]
            )
            lists = lists.keeping(np.flatnonzero(np.isin(lists.owners, batch.owners)))
        else:
            lists = batch = storable(batch)
            records, features = records_of(batch)
        if len(records) != len(batch):
            raise DataError(f"the records of {refs[0].file} do not add up. Nothing was committed.")
        splits = Assignment(batch.inputs.splits.names, batch.inputs.splits.codes[batch.owners])
        tally, ids = self.account(batch, refs)
        tally.records, tally.features = len(records), features if len(records) else None
        tally.labels = count_labels(batch.data, self.label, splits, self.classes)
        tally.counts.update(count_tokens(lists.data, token_feature(features), splits))
        if self.named:
            # A clash within one batch stops the job now rather than at its end.
            tally.names = set(one_name_each(names_in(batch.data, self.label), self.label).items())
        return Encoded(records, splits, tally, ids)

    def account(self, batch: Batch, refs: Sequence[Ref]) -> tuple[Tally, Hashes | None]:
        """What became of the batch's inputs; and for a ledger, the id of each record's ref."""
        kept = np.flatnonzero(np.bincount(batch.owners))
        inputs = {"read": batch.read_count, "converted": len(kept)}
        inputs |= {"rejected": len(batch.rejects), "filtered": batch.filtered}
        if batch.read_count != len(kept) + len(batch.rejects) + batch.filtered:
            raise DataError(f"the inputs of {refs[0].file} do not add up: {inputs}. Nothing was committed.")
        if batch.continued:
            ids = ledger.blank_accounts([refs[batch.inputs.refs[0]]])["id"] if self.ledger else None
            return Tally(warnings=set(batch.warnings)), None if ids is None else ids.repeat(len(batch))
        rejects = sorted(batch.rejects, key=lambda reject: (reject.ref, reject.number or 0))
        tally = Tally(
            inputs=Counter(inputs),
            rejects=[reject_row(reject, refs[reject.ref], self.unit) for reject in rejects],
            repairs=batch.repairs,
            warnings=set(batch.warnings),
            counts=Counter(batch.counts),
        )
        if not self.ledger:
            return tally, None
        accounts = _accounts(batch, kept, refs)
        used = accounts[sum(accounts[outcome] for outcome in ledger.OUTCOMES) > 0]
        tally.accounts.append(ledger.pack_accounts(used))
        return tally, accounts["id"][batch.inputs.refs[batch.owners]]


@dataclass(frozen=True)
class Accounted:
    """Keeps the ledger where `Encoding` does not: for records that are already encoded, and for refs with no input."""

    reader: Reader
    encoded: bool

    def __call__(self, refs: Sequence[Ref]) -> Iterator[Batch | Encoded]:
        bare = np.ones(len(refs), bool)
        for batch in (b for ref in refs for b in self._accounted(ref)) if self.encoded else self.reader(refs):
            if isinstance(batch, Batch):
                bare[batch.inputs.refs[batch.owners]] = False
            yield batch
            del batch  # or its pixels would stay while the next are read
        # Without an account, a ref would look new every night.
        if own := list(itertools.compress(refs, bare)):
            yield Encoded.of(Tally(accounts=[ledger.pack_accounts(ledger.blank_accounts(own))]))

    def _accounted(self, ref: Ref) -> Iterator[Encoded]:
        for batch in self.reader([ref]):
            assert isinstance(batch, Encoded)
            account = ledger.blank_accounts([ref])
            for outcome in ledger.OUTCOMES:
                account[outcome] = batch.tally.inputs[outcome]
            batch.tally.accounts.append(ledger.pack_accounts(account))
            yield replace(batch, ids=np.repeat(account["id"], len(batch.records)))


def records_of(batch: Batch) -> tuple[Framed, Features]:
    """Of a batch that is storable."""
    if (originals := batch.originals) is None:
        return encode(batch.data), declared_features(batch.data, batch.declared)
    columns = originals.new_columns(batch.data)
    return originals.around(columns, batch.owners), originals.features_with(
        declared_features(columns, batch.declared)
    )


def _accounts(batch: Batch, kept: np.ndarray, refs: Sequence[Ref]) -> ledger.Accounts:
    accounts, inputs = np.zeros(len(refs), ledger.ACCOUNT), batch.inputs
    # Only the batch's own refs are hashed, as a chunk may have many batches.
    own = sorted({0, *np.unique(inputs.refs).tolist(), *(reject.ref for reject in batch.rejects)})
    accounts[own] = ledger.blank_accounts([refs[at] for at in own])
    accounts["converted"] = np.bincount(inputs.refs[kept], minlength=len(refs))
    accounts["rejected"] = np.bincount([reject.ref for reject in batch.rejects], minlength=len(refs))
    if batch.filtered:
        rejected = {(reject.ref, reject.number) for reject in batch.rejects}
        lost = np.setdiff1d(np.arange(len(inputs.refs)), kept)
        numbers = [None] * len(lost) if inputs.numbers is None else inputs.numbers[lost].tolist()
        places = zip(inputs.refs[lost].tolist(), numbers, strict=True)
        filtered = [ref for ref, number in places if (ref, number) not in rejected]
        # What the reader itself filtered has no place; it is booked to the batch's first ref.
        filtered += [inputs.refs[0] if len(inputs.refs) else 0] * (batch.filtered - len(filtered))
        accounts["filtered"] = np.bincount(filtered, minlength=len(refs))
    return accounts
