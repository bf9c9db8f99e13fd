"""What Dataflow needs beyond the pipeline: its options, and tfshard on its workers."""

import copy
import importlib.metadata
import importlib.util
import inspect
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

from apache_beam.options.pipeline_options import (
    GoogleCloudOptions,
    PipelineOptions,
    SetupOptions,
    WorkerOptions,
)

from tfshard.core import storage
from tfshard.core.base import package
from tfshard.core.base.errors import UsageError
from tfshard.core.base.extras import way_to_install
from tfshard.pipelines.remote_job import State
from tfshard.pipelines.worker_package import write_package

_REQUIRED = {
    "project": "--project ID",
    "region": "--region NAME",
    "temp_location": "--temp-location gs://BUCKET/tmp",
}
_ENDED = {
    "JOB_STATE_DONE": State.DONE,
    "JOB_STATE_FAILED": State.FAILED,
    **dict.fromkeys(("JOB_STATE_CANCELLED", "JOB_STATE_DRAINED", "JOB_STATE_UPDATED"), State.CANCELLED),
}


def check_options(values: Mapping[str, Any], paths: Sequence[str]) -> None:
    """Names all that is missing at once. `paths` are those that the workers open."""
    problems = []
    if missing := [flag for name, flag in _REQUIRED.items() if not values.get(name)]:
        problems.append(f"Add {', '.join(missing)}.")
    if (temp := values.get("temp_location")) and not str(temp).startswith("gs://"):
        problems.append(f"The temp location must be a gs:// folder, not {temp}.")
    if local := [path for path in paths if storage.is_local(path)]:
        problems.append(f"Its workers cannot see this machine's {', '.join(local)}: use gs:// paths.")
    if not _is_installed("google.cloud.storage"):
        problems.append(f"Its client is not installed. {way_to_install('dataflow')}")
    if problems:
        raise UsageError("\n".join(["the job cannot go to Dataflow yet.", *problems]))


def completed(options: PipelineOptions, command: str, folder: str) -> PipelineOptions:
    """With a name for the job and, unless the workers' image is the user's own, tfshard as a package."""
    options = copy.deepcopy(options)
    cloud, setup = options.view_as(GoogleCloudOptions), options.view_as(SetupOptions)
    cloud.job_name = cloud.job_name or f"tfshard-{command}-{datetime.now(UTC):%Y%m%d-%H%M%S-%f}"
    if not options.view_as(WorkerOptions).sdk_container_image:
        setup.extra_packages = [write_package(folder), *(setup.extra_packages or ())]
    return options


def image_note(values: Mapping[str, Any]) -> str | None:
    """Nothing here can look inside an image, and a worker complains only once its machine has started."""
    if not (image := values["sdk_container_image"]):
        return None
    python = ".".join(map(str, sys.version_info[:2]))
    beam, own = importlib.metadata.version("apache-beam"), package.distribution().version
    return f"{image} must have Python {python}, Beam {beam} and this tfshard {own}, or its workers will not start"


@dataclass(frozen=True)
class DataflowJob:
    client: Any
    id: str

    @classmethod
    def at(cls, options: PipelineOptions, job_id: str) -> "DataflowJob":
        from apache_beam.runners.dataflow.internal.apiclient import DataflowApplicationClient

        return cls(DataflowApplicationClient(options), job_id)

    @classmethod
    def submitted(cls, result: Any) -> "DataflowJob":
        return cls(result._runner.dataflow_client, result.job_id())

    @property
    def link(self) -> str:
        cloud = self.client.google_cloud_options
        return f"https://console.cloud.google.com/dataflow/jobs/{cloud.region}/{self.id}?project={quote(cloud.project)}"

    def state(self) -> State:
        return _ENDED.get(_name(self._once("get_job"), "current_state", "currentState"), State.RUNNING)

    def cancel(self) -> None:
        self._once("modify_job_state", "JOB_STATE_CANCELLED")

    def errors(self) -> str:
        messages, _ = self._once("list_messages", minimum_importance="JOB_MESSAGE_ERROR")
        texts = [_name(message, "message_text", "messageText") for message in messages]
        return "\n".join([text for text in texts if "Traceback" in text] or texts)

    def _once(self, method: str, *arguments: Any, **options: Any) -> Any:
        """Without Beam's own retries, which skip a 429, and for other errors go on for hours."""
        return inspect.unwrap(getattr(type(self.client), method))(self.client, self.id, *arguments, **options)


def _name(message: Any, field: str, older_field: str) -> str:
    """A field as text. Older Beam releases have another client, which spells its fields differently."""
    value = getattr(message, field if hasattr(message, field) else older_field)
    return str(getattr(value, "name", value))


def _is_installed(module: str) -> bool:
    try:
        return importlib.util.find_spec(module) is not None
    except ModuleNotFoundError:
        return False
