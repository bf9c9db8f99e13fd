"""Chooses where a job runs."""

import contextlib
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from apache_beam.options.pipeline_options import DirectOptions, PipelineOptions
from apache_beam.runners.runner import create_runner

from tfshard.core.base.errors import DataError, TfshardError, UsageError, nearest
from tfshard.core.base.run_options import RunOptions
from tfshard.core.dataset.run_lock import RunLock
from tfshard.core.index.local_flow import value_of
from tfshard.core.jobs.job import Job, Planned
from tfshard.core.jobs.staging_place import staged_here
from tfshard.core.storage.lease import Holder
from tfshard.pipelines import dataflow, portable
from tfshard.pipelines.cluster import holder_has_ended, run_on_cluster
from tfshard.pipelines.local import quiet_beam, run_here
from tfshard.pipelines.observer import Observer
from tfshard.pipelines.options import Options

_DIRECT = ("direct", "fnapi")


@dataclass(frozen=True)
class Runner:
    """Attributes:
    name: In lower case, without "runner".
    in_process: The workers are threads of this process, and each bundle runs once.
    detachable: The job can go on once this process has ended.
    """

    name: str
    options: PipelineOptions
    in_process: bool
    detachable: bool = False

    @classmethod
    def of(cls, run: RunOptions, paths: Sequence[str]) -> "Runner":
        """Checks the options, before anything is listed or uploaded. `paths` are those that workers open."""
        flags = {"runner": run.runner, "project": run.project, "region": run.region}
        flags["temp_location"] = run.temp_location
        words = [*(f"--{name}={value}" for name, value in flags.items() if value), *run.beam_options]
        with quiet_beam():
            options = Options(words)
            values = _parsed(options) if words else {}
        name = str(values.get("runner") or "direct").rpartition(".")[2].lower().removesuffix("runner")
        if name in _DIRECT:
            _refuse_unknown(run.beam_options, list(values))
            if cloud := [
                flag for flag in run.given() if flag in ("--project", "--region", "--temp-location")
            ]:
                raise UsageError(f"{cloud[0]} is for Dataflow. Add --runner DataflowRunner.")
            if not run.wait:
                raise UsageError("--no-wait is for a cluster. Add --runner, or leave it out.")
            direct = options.view_as(DirectOptions)
            return cls(
                "direct",
                options,
                direct.direct_running_mode == "in_memory" and not direct.direct_runner_bundle_repeat,
            )
        if name == "dataflow":
            dataflow.check_options(values, paths)
        else:
            _check_runner(str(values["runner"]))
            portable.check_options(name, values, wait=run.wait)
        return cls(name, options, False, name == "dataflow" or portable.is_detachable(name, values))

    def run(self, job: Job, lock: RunLock, observer: Observer) -> str | None:
        """None once the job is done; where to find it if it was only submitted."""
        if self.in_process:
            assert isinstance(job.planned, Planned)
            job = replace(
                job, context=staged_here(job.context, value_of(job.planned.plan).size, observer.note)
            )
        scratch = job.context.scratch
        scratch.take()
        try:
            if self.in_process:
                run_here(job, Options(list(job.context.run.beam_options)), observer)
                return None
            return run_on_cluster(job, self.name, self.options, lock, observer)
        except (DataError, UsageError):
            if not lock.handed_over:
                with contextlib.suppress(TfshardError, OSError):
                    scratch.release_if_unused()
            raise

    def has_ended(self, holder: Holder) -> bool:
        return self.name != "direct" and holder_has_ended(holder, self.name, self.options)


def _check_runner(name: str) -> None:
    try:
        create_runner(name)
    except (ValueError, ImportError, AttributeError):
        known = ["DirectRunner", "FlinkRunner", "DataflowRunner", "SparkRunner", "PortableRunner"]
        raise UsageError(
            f"Beam has no runner {name}.{nearest(name, known)} Use {', '.join(known)}."
        ) from None


def _parsed(options: PipelineOptions) -> dict[str, object]:
    """argparse prints its complaint and exits."""
    with contextlib.redirect_stderr(io.StringIO()) as complaint:
        try:
            return options.get_all_options()
        except SystemExit:
            cause = complaint.getvalue().rpartition("error: ")[2].strip()
    raise UsageError(f"Beam refuses its options: {cause}.")


def _refuse_unknown(words: Sequence[str], known: Sequence[str]) -> None:
    """Only here: a cluster's job service takes options that the Python SDK does not know."""
    for word in words:
        match = re.match(r"--([\w-]+)", word)
        if match and not any(name.startswith(match[1].removeprefix("no_")) for name in known):
            raise UsageError(
                f"Beam has no option {match[0]}.{nearest(match[0], [f'--{name}' for name in known])}"
            )
