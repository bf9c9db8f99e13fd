"""The one pipeline, which every job runs on every runner."""

import apache_beam as beam

from tfshard.core.jobs.job import Branch, Job
from tfshard.transforms.assembling import AssembleShards, CommitManifest
from tfshard.transforms.planning import PlanChunks, ReadBatches
from tfshard.transforms.shuffling import ShuffleRecords
from tfshard.transforms.stages import ApplySteps, Encode, StageBlocks


def build(pipeline: beam.Pipeline, job: Job) -> None:
    context = job.context
    staged = {branch.plan.branch: _staged(pipeline, branch, job) for branch in job.branches}
    if shuffled := [branch.plan.branch for branch in job.branches if branch.plan.segments]:
        segments = [each for branch in shuffled for each in staged.pop(branch)] | "Segments" >> beam.Flatten()
        staged[min(shuffled)] = [segments | ShuffleRecords(shuffled, context)]
    (
        [each for branch in staged.values() for each in branch]
        | "Staged" >> beam.Flatten()
        | AssembleShards(sorted(staged), job.outline, context, job.verify)
        | CommitManifest(job.claim, context, job.then)
    )


def _staged(pipeline: beam.Pipeline, branch: Branch, job: Job) -> list[beam.PCollection]:
    context, number = job.context, branch.plan.branch
    chunks = pipeline | f"Plan {number}" >> PlanChunks(branch.plan, context)
    read = chunks | f"Read {number}" >> ReadBatches(branch.reader, context)
    loads = read["loads"]
    if branch.steps:
        loads = loads | f"Preprocess {number}" >> ApplySteps(branch.steps, context)
    if branch.encoding:
        loads = loads | f"Encode {number}" >> Encode(branch.encoding, context)
    return [read["staged"], loads | f"Stage {number}" >> StageBlocks(context)]
