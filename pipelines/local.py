"""Runs a job on this machine: Beam's DirectRunner engine, with its workers as threads and no open port."""

import contextlib
import logging
import os
import shutil
import threading
from collections.abc import Iterator
from dataclasses import replace

import apache_beam as beam
from apache_beam.options.pipeline_options import DirectOptions, PipelineOptions
from apache_beam.runners.portability.fn_api_runner.fn_runner import FnApiRunner
from apache_beam.utils import interactive_utils, thread_pool_executor

from tfshard.core import storage
from tfshard.core.base.units import size_text
from tfshard.core.dataset.monitor import Monitor, monitoring
from tfshard.core.index.local_flow import LocalFlow, value_of
from tfshard.core.jobs.job import Job, Planned
from tfshard.pipelines.graph import build
from tfshard.pipelines.observer import Observer

_POLL_SECONDS = 0.1
_SECONDS_TO_STOP = 10
# Below this share of the source, the rate at which the disk fills says little.
_TELLING_SHARE = 0.02


def local_pipeline(options: PipelineOptions, workers: int) -> beam.Pipeline:
    """DirectRunner itself would download Prism where it can, and then ignore the worker count."""
    options.view_as(DirectOptions).direct_num_workers = workers
    return beam.Pipeline(FnApiRunner(), options)


def run_here(job: Job, options: PipelineOptions, observer: Observer) -> None:
    assert isinstance(job.planned, Planned) and isinstance(job.planned.chunks, LocalFlow)
    plan = value_of(job.planned.plan)
    with monitoring(plan, job.planned.chunks.workers) as monitor, quiet_beam():
        pipeline = local_pipeline(options, job.context.run.worker_count)
        build(pipeline, replace(job, context=replace(job.context, monitor=monitor.name)))
        # Beam runs in a thread of its own, so that this one can show progress and take Ctrl-C.
        ended = threading.Event()
        thread = threading.Thread(target=_run, args=(pipeline, monitor, ended), daemon=True)
        thread.start()
        disk = _DiskWatch(job, observer)
        try:
            while not ended.wait(_POLL_SECONDS):
                observer.progress(monitor.done, plan.size, monitor.records)
                disk.check(monitor.done - monitor.reused, plan.size - monitor.done)
        except BaseException as error:
            monitor.fail(error)
            ended.wait(_SECONDS_TO_STOP)
            raise
        finally:
            # No process may go on writing once the job's lock is free.
            job.planned.chunks.workers.close()
            observer.end()
            # A daemon thread that frees one of Arrow's objects while Python exits aborts the process.
            if ended.is_set():
                thread.join()
        if monitor.error:
            raise monitor.error
        if monitor.reused:
            observer.note(f"continued an earlier run, which had done {monitor.reused / plan.size:.0%}")


@contextlib.contextmanager
def quiet_beam() -> Iterator[None]:
    """Beam logs warnings about its own defaults, some of them through the root logger.

    Under IPython it would also put the cell's number into labels. That imports its DataFrames, which fail on pandas 3.
    """
    beam_log, root = logging.getLogger("apache_beam"), logging.getLogger()
    level, guard = beam_log.level, logging.NullHandler()

    def not_beams(record: logging.LogRecord) -> bool:
        return "apache_beam" not in record.pathname

    beam_log.setLevel(logging.CRITICAL)
    root.addFilter(not_beams)
    # A root logger with no handler would get one from Beam's basicConfig, for good.
    root.addHandler(guard)
    beam.pipeline.alter_label_if_ipython = lambda *_: None
    try:
        yield
    finally:
        beam.pipeline.alter_label_if_ipython = interactive_utils.alter_label_if_ipython
        root.removeHandler(guard)
        root.removeFilter(not_beams)
        beam_log.setLevel(level)


def _run(pipeline: beam.Pipeline, monitor: Monitor, ended: threading.Event) -> None:
    try:
        pipeline.run(test_runner_api=False).wait_until_finish()
    except BaseException as error:
        monitor.fail(error)
    finally:
        ended.set()


class _DiskWatch:
    """Warns once if the scratch disk is filling at a rate that it cannot keep up to the end."""

    def __init__(self, job: Job, observer: Observer) -> None:
        self._observer = observer
        scratch = job.context.scratch
        folders = (each for each in (scratch.temp_dir, scratch.output) if each and os.path.isdir(each))
        self._folder = next(folders, None) if storage.is_local(scratch.staging) else None
        self._free = shutil.disk_usage(self._folder).free if self._folder else 0

    def check(self, done: int, left: int) -> None:
        if self._folder is None or done < max(_TELLING_SHARE * (done + left), 1):
            return
        folder, self._folder = self._folder, None
        needed = (self._free - shutil.disk_usage(folder).free) * (done + left) / done
        if needed > self._free:
            self._observer.warn(
                f"the job looks set to need {size_text(needed)} in {folder}, where {size_text(self._free)} "
                "were free. Make room, or stage the records elsewhere with --temp-dir."
            )


def _forget_threads() -> None:
    """Beam keeps idle threads for its next job. A forked child has none of them, and would wait for ever."""
    thread_pool_executor.shared_unbounded_instance().__init__()


os.register_at_fork(after_in_child=_forget_threads)
