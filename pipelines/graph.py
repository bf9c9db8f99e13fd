"""The one pipeline, which every job runs on every runner."""

import apache_beam as beam

from tfshard.core.index.local_flow import value_of
from tfshard.core.jobs.job import Job, Planned
from tfshard.transforms.assembling import AssembleShards, CommitManifest
from tfshard.transforms.exporting import ExportFiles
from tfshard.transforms.planning import ConvertInProcesses, PlanChunks, ReadBatches
from tfshard.transforms.shuffling import ShufflePlanned
from tfshard.transforms.stages import ApplySteps, Encode, StageBlocks


def build(pipeline: beam.Pipeline, job: Job) -> None:
    context = job.context
    if job.claim is None:
        (pipeline | "Plan" >> PlanChunks(job.planned, context))["chunks"] | ExportFiles(context, job.then)
        return
    if isinstance(job.planned, Planned) and job.planned.in_processes:
        staged, idle = pipeline | ConvertInProcesses(job.planned, job.steps, context), None
    else:
        planned = pipeline | "Plan" >> PlanChunks(job.planned, context)
        staged, idle = _converted(planned["chunks"], job), planned.get("idle")
    # Where the workers plan, it is not known yet whether any record is to be shuffled.
    if not isinstance(job.planned, Planned) or value_of(job.planned.plan).shuffled:
        staged = staged | ShufflePlanned(context)
    assembled = staged | AssembleShards(context, verify=job.verify)
    if idle is not None:
        assembled = (assembled, idle) | "Or nothing" >> beam.Flatten()
    assembled | CommitManifest(job.claim, context, job.then)


def _converted(chunks: beam.PCollection, job: Job) -> beam.PCollection:
    context = job.context
    read = chunks | "Read" >> ReadBatches(context)
    batches = (
        read["batches"] | "Preprocess" >> ApplySteps(job.steps, context) if job.steps else read["batches"]
    )
    return (read["staged"], batches | Encode(context) | "Stage" >> StageBlocks(context)) | beam.Flatten()
