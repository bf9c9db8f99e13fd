"""The one pipeline, which every job runs on every runner."""

import apache_beam as beam

from tfshard.core.index.local_flow import value_of
from tfshard.core.jobs.job import Job, Planned
from tfshard.transforms.assembling import AssembleShards, CommitManifest
from tfshard.transforms.planning import PlanChunks, ReadBatches
from tfshard.transforms.shuffling import ShufflePlanned
from tfshard.transforms.stages import ApplySteps, Encode, StageBlocks


def build(pipeline: beam.Pipeline, job: Job) -> None:
    context = job.context
    planned = pipeline | "Plan" >> PlanChunks(job.planned, context)
    read = planned["chunks"] | "Read" >> ReadBatches(context)
    batches = (
        read["batches"] | "Preprocess" >> ApplySteps(job.steps, context) if job.steps else read["batches"]
    )
    staged = (read["staged"], batches | Encode(context) | "Stage" >> StageBlocks(context)) | beam.Flatten()
    # Where the workers plan, it is not known yet whether any record is to be shuffled.
    if not isinstance(job.planned, Planned) or value_of(job.planned.plan).shuffled:
        staged = staged | ShufflePlanned(context)
    assembled = staged | AssembleShards(context, verify=job.verify)
    if "idle" in planned:
        assembled = (assembled, planned["idle"]) | "Or nothing" >> beam.Flatten()
    assembled | CommitManifest(job.claim, context, job.then)
