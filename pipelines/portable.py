"""What Flink, Spark and the other runners behind Beam's job service need."""

import logging
import os
import shutil
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import grpc
from apache_beam.portability.api import beam_job_api_pb2 as api
from apache_beam.portability.api import beam_job_api_pb2_grpc as stubs

from tfshard.core.base.errors import UsageError
from tfshard.pipelines.flink import EMBEDDED
from tfshard.pipelines.remote_job import REQUEST_SECONDS, State, UnknownJob

_BEAM_THREADS = (
    *("run_worker_", "read_grpc_client_inputs", "read_state", "read_log_control_messages"),
    "wait_until_finish_read",
)
_ENDED = {
    api.JobState.DONE: State.DONE,
    api.JobState.FAILED: State.FAILED,
    **dict.fromkeys((api.JobState.CANCELLED, api.JobState.DRAINED, api.JobState.UPDATED), State.CANCELLED),
}


def check_options(name: str, values: Mapping[str, Any], *, wait: bool) -> None:
    if name == "portable" and not values["job_endpoint"]:
        raise UsageError("PortableRunner needs a job service. Add -- --job_endpoint=HOST:PORT.")
    embedded = name == "flink" and values["flink_master"] in EMBEDDED
    sends_jar = values.get(f"{name}_submit_uber_jar") and not embedded
    starts_service = not values["job_endpoint"] and not sends_jar
    if starts_service and name in ("flink", "spark"):
        java, jar = values["job_server_java_launcher"], values[f"{name}_job_server_jar"]
        if not shutil.which(java):
            raise UsageError(
                f"Beam's job server needs Java, and there is no {java} here. Install it, or use a job server "
                "that is running: -- --job_endpoint=HOST:PORT."
            )
        if jar and "://" not in jar and not os.path.isfile(jar):
            raise UsageError(f"the job server {jar} does not exist. Check its path.")
    if not wait and (starts_service or _workers_are_here(name, values)):
        raise UsageError(
            "with --no-wait the job would end with this command, which holds its job server or its workers. Wait "
            "for it, or give --job_endpoint or --flink_submit_uber_jar, and an --environment_type other than LOOPBACK."
        )


def is_detachable(name: str, values: Mapping[str, Any]) -> bool:
    """Whether the job can go on once this process has ended."""
    embedded = name == "flink" and values["flink_master"] in EMBEDDED and not values["job_endpoint"]
    return not (embedded or values["job_endpoint"] == "embed" or _workers_are_here(name, values))


def _workers_are_here(name: str, values: Mapping[str, Any]) -> bool:
    by_default = name == "prism" or (name == "flink" and values["flink_master"] in EMBEDDED)
    return values["environment_type"] == "LOOPBACK" or (by_default and not values["environment_type"])


def quieten() -> None:
    """Hides what Beam prints as its job server stops. A job's own failure comes through its result."""
    logging.getLogger("apache_beam.utils.subprocess_server").addFilter(_is_news)
    if not isinstance(threading.excepthook, _WithoutHangUps):
        threading.excepthook = _WithoutHangUps(threading.excepthook)


class _WithoutHangUps:
    """Flink may hang up before a worker in this process has closed its streams, and its threads then raise."""

    def __init__(self, hook: Callable[[threading.ExceptHookArgs], object]) -> None:
        self._hook = hook

    def __call__(self, raised: threading.ExceptHookArgs) -> None:
        in_beam = raised.thread is not None and raised.thread.name.startswith(_BEAM_THREADS)
        if not (in_beam and isinstance(raised.exc_value, grpc.RpcError)):
            self._hook(raised)


def _is_news(record: logging.LogRecord) -> bool:
    return not str(record.msg).startswith("Really destroying")


@dataclass(frozen=True)
class ServiceJob:
    """A job behind Beam's job service. `result` is Beam's, in the process that submitted the job."""

    service: Any
    id: str
    place: str | None
    result: Any = None

    @classmethod
    def at(cls, values: Mapping[str, Any], job_id: str) -> "ServiceJob":
        endpoint = values["job_endpoint"]
        return cls(stubs.JobServiceStub(grpc.insecure_channel(endpoint)), job_id, endpoint)

    @classmethod
    def submitted(cls, values: Mapping[str, Any], result: Any) -> "ServiceJob":
        place = values["job_endpoint"] or values["flink_master"]
        # Beam has no public name for these.
        return cls(result._job_service, result._job_id, None if place in EMBEDDED else place, result)

    @property
    def link(self) -> str:
        return f"job {self.id} at {self.place}" if self.place else f"job {self.id}"

    def state(self) -> State:
        try:
            answer = self.service.GetState(api.GetJobStateRequest(job_id=self.id), **self._limit)
        except grpc.RpcError as error:
            if error.code() == grpc.StatusCode.NOT_FOUND:
                raise UnknownJob("the job service no longer knows the job") from None
            raise
        state = _ENDED.get(answer.state, State.RUNNING)
        if self.result and state is not State.RUNNING:
            # Stops the workers that Beam has started in this process, if any.
            self.result._cleanup()
        return state

    def cancel(self) -> None:
        self.service.Cancel(api.CancelJobRequest(job_id=self.id), **self._limit)

    def errors(self) -> str:
        try:
            self.result.wait_until_finish(duration=REQUEST_SECONDS * 1000)
        except RuntimeError as error:
            return str(error)
        return ""

    @property
    def _limit(self) -> dict[str, int]:
        """A service inside this process is called directly, and takes none."""
        return {"timeout": REQUEST_SECONDS} if isinstance(self.service, stubs.JobServiceStub) else {}
