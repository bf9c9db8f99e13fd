"""Runs a job on any Beam runner whose workers are other processes: Flink, Dataflow, Spark."""

import contextlib
import copy
import secrets
import tempfile
from dataclasses import replace
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions

from tfshard.core.base.errors import DataError, StillRunning, TfshardError, UsageError
from tfshard.core.dataset import failure
from tfshard.core.dataset.context import JobContext
from tfshard.core.dataset.run_lock import RunLock
from tfshard.core.jobs.job import Job
from tfshard.core.storage.lease import Holder
from tfshard.pipelines import dataflow, flink, portable, remote_job
from tfshard.pipelines.graph import build
from tfshard.pipelines.local import local_pipeline, quiet_beam
from tfshard.pipelines.observer import Observer
from tfshard.pipelines.remote_job import RemoteJob, State, cause_in


def run_on_cluster(
    job: Job, name: str, options: PipelineOptions, lock: RunLock, observer: Observer
) -> str | None:
    """None once the job is done; where to find it if it was only submitted."""
    context = job.context
    failure.forget(context)
    with quiet_beam(), tempfile.TemporaryDirectory(prefix="tfshard-") as folder:
        values = options.get_all_options()
        if name == "dataflow" and (note := dataflow.image_note(values)):
            observer.note(note)
        # Beam's runners change the options that they are given.
        pipeline = pipeline_of(job, name, copy.deepcopy(options), folder)
        try:
            result = pipeline.run(test_runner_api=False)
            remote = _submitted(name, values, result)
        except BaseException as error:
            if lock.detachable:
                # The cluster may have got the job though its answer never came.
                _stop_workers(context)
            if not isinstance(error, Exception):
                raise
            raise failure.recorded(context) or DataError(
                f"the job could not be started: {cause_in(error)}."
            ) from None
        if remote:
            return _follow(remote, context, lock, observer)
    if name != "dataflow":
        return None
    if not hasattr(result, "has_job"):
        return "nothing, as this is a dry run"
    # The service starts the job of a template, once its launcher has gone.
    link = f"the template {values['template_location']}"
    lock.hand_over(link, "")
    return link


def holder_has_ended(holder: Holder, name: str, options: PipelineOptions) -> bool:
    """Asks about the job that has a lease, if it is on the cluster that these options name."""
    if not holder.job_id:
        return False
    # A client that cannot even be made knows nothing of the job.
    with quiet_beam(), contextlib.suppress(Exception):
        values = options.get_all_options()
        job: RemoteJob
        if name == "dataflow":
            job = dataflow.DataflowJob.at(options, holder.job_id)
        elif name == "flink" and flink.sends_jar(values):
            job = flink.FlinkJob.at(values, holder.job_id)
        elif values["job_endpoint"]:
            job = portable.ServiceJob.at(values, holder.job_id)
        else:
            return False
        return job.link == holder.job and remote_job.has_ended(job)
    return False


def _submitted(name: str, values: dict[str, Any], result: Any) -> RemoteJob | None:
    """None where no job is left to follow: Dataflow has started none, or the runner has done it by now."""
    if name == "dataflow":
        return dataflow.DataflowJob.submitted(result) if getattr(result, "has_job", False) else None
    if name == "flink" and flink.sends_jar(values):
        return flink.FlinkJob.submitted(values, result)
    if hasattr(result, "_job_service"):
        return portable.ServiceJob.submitted(values, result)
    result.wait_until_finish()
    return None


def _follow(job: RemoteJob, context: JobContext, lock: RunLock, observer: Observer) -> str | None:
    try:
        lock.hand_over(job.link, job.id)
        if not context.run.wait:
            return job.link
        observer.note(f"waiting for {job.link}")
        state = remote_job.wait_for(job)
    except KeyboardInterrupt:
        _cancel(job, context, lock, observer)
        raise
    lock.take_back()
    if state is State.DONE:
        return None
    if state is State.FAILED and (recorded := failure.recorded(context)):
        raise recorded
    errors = ""
    with contextlib.suppress(Exception):
        errors = job.errors() if state is State.FAILED else ""
    cause = f": {cause_in(errors)}" if errors else ""
    raise DataError(f"the job {state.value}{cause}.\nThe same command continues it.")


def _cancel(job: RemoteJob, context: JobContext, lock: RunLock, observer: Observer) -> None:
    observer.note(f"cancelling {job.link}")
    if not lock.handed_over:
        # Its workers or its cluster are part of this process, and may have had the same signal.
        with contextlib.suppress(Exception):
            job.cancel()
        _stop_workers(context)
        return
    state = remote_job.cancel(job)
    if state is State.RUNNING:
        _stop_workers(context)
        raise StillRunning(f"interrupted, but {job.link} has not been seen to stop. Check that it does.")
    lock.take_back()
    observer.note(f"the job {state.value}")


def _stop_workers(context: JobContext) -> None:
    with contextlib.suppress(TfshardError, OSError):
        context.scratch.revoke()


def pipeline_of(job: Job, name: str, options: PipelineOptions, folder: str) -> beam.Pipeline:
    """The job, ready to submit. What must be uploaded with it is put into `folder`."""
    # The runner starts a process for each core, so a step must not start as many again in each.
    run = replace(job.context.run, workers=job.context.run.workers or 1)
    context = replace(job.context, run=run, attempt=secrets.token_hex(8))
    if name == "direct":
        pipeline = local_pipeline(options, job.context.run.worker_count)
    elif name == "dataflow":
        pipeline = _new_pipeline(dataflow.completed(options, job.name, folder))
    else:
        portable.quieten()
        pipeline = _new_pipeline(options)
    build(pipeline, replace(job, context=context))
    return pipeline


def _new_pipeline(options: PipelineOptions) -> beam.Pipeline:
    try:
        return beam.Pipeline(options=options)
    except ValueError as error:
        complaints = str(error).splitlines()
        raise UsageError(f"Beam refuses its options: {' '.join(complaints[1:] or complaints)}") from None
