"""Beam's job server with an embedded Flink cluster, and a pool of SDK workers that are processes."""

import contextlib
import socket
import subprocess
import sys
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
from apache_beam.portability.api import beam_fn_api_pb2, beam_fn_api_pb2_grpc, beam_job_api_pb2_grpc

LIBRARIES = Path(__file__).parents[2] / ".venv" / "servers" / "flink"
HOST = "127.0.0.1"
# The jobs are short, so compiling them well would cost more than it saves.
JVM = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx2g"]

_WORKER = (
    "import sys; from apache_beam.runners.worker.sdk_worker import SdkHarness; "
    "SdkHarness(sys.argv[1], worker_id=sys.argv[2]).run()"
)


def write_jar(folder):
    """A jar that only names the main class and the libraries, and stands in for the shaded one."""
    libraries = "".join(f"  {jar.as_uri()}\n" for jar in sorted(LIBRARIES.glob("*.jar")))
    opened = " ".join(f"java.base/java.{name}" for name in ("lang", "util", "nio"))
    path = folder / "job-server.jar"
    with zipfile.ZipFile(path, "w") as jar:
        jar.writestr(
            "META-INF/MANIFEST.MF",
            "Manifest-Version: 1.0\nMain-Class: org.apache.beam.runners.flink.FlinkJobServerDriver\n"
            f"Add-Opens: {opened}\nClass-Path: \n{libraries}",
        )
    return path


@contextlib.contextmanager
def job_server(jar, folder):
    """Yields its endpoint and a client."""
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        port = probe.getsockname()[1]
    arguments = ["--flink-master=[local]", f"--job-host={HOST}", f"--job-port={port}", "--artifact-port=0"]
    arguments += ["--expansion-port=0", f"--artifacts-dir={folder}/artifacts"]
    with (folder / "flink.log").open("wb") as log:
        command = ["java", *JVM, f"-Djava.io.tmpdir={folder}", "-jar", jar, *arguments]
        server = subprocess.Popen(command, stdout=log, stderr=log)
    try:
        with grpc.insecure_channel(f"{HOST}:{port}") as channel:
            ready, deadline = grpc.channel_ready_future(channel), time.monotonic() + 120
            while not ready.done():
                if server.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(
                        f"the job server did not start:\n{(folder / 'flink.log').read_text()[-3000:]}"
                    )
                time.sleep(0.1)
            yield f"{HOST}:{port}", beam_job_api_pb2_grpc.JobServiceStub(channel)
    finally:
        server.kill()
        server.wait()


class WorkerPool(beam_fn_api_pb2_grpc.BeamFnExternalWorkerPoolServicer):
    """Its workers run in an empty folder and get no pipeline options, as those of a sidecar do.

    Attributes:
        started: Every worker so far.
        before_start: Called before each one is started.
    """

    def __init__(self, folder):
        self.started = {}
        self.before_start = lambda: None
        self._folder = folder

    def __enter__(self):
        self._server = grpc.server(ThreadPoolExecutor(4))
        beam_fn_api_pb2_grpc.add_BeamFnExternalWorkerPoolServicer_to_server(self, self._server)
        self.endpoint = f"{HOST}:{self._server.add_insecure_port(f'{HOST}:0')}"
        self._server.start()
        return self

    def __exit__(self, *error):
        self._server.stop(0).wait()
        for worker in self.started.values():
            worker.kill()
            worker.wait()

    def StartWorker(self, request, context):
        self.before_start()
        command = [sys.executable, "-c", _WORKER, request.control_endpoint.url, request.worker_id]
        with (self._folder / "workers.log").open("ab") as log:
            self.started[request.worker_id] = subprocess.Popen(
                command, cwd=self._folder, stdout=log, stderr=log
            )
        return beam_fn_api_pb2.StartWorkerResponse()

    def StopWorker(self, request, context):
        if worker := self.started.get(request.worker_id):
            worker.kill()
        return beam_fn_api_pb2.StopWorkerResponse()


def options_for(endpoint, pool):
    return [
        # Keeps the workers from stage to stage, which halves the time of a job this short.
        "--environment_cache_millis=10000",
        *("--runner=FlinkRunner", f"--job_endpoint={endpoint}"),
        *("--parallelism=2", "--sdk_worker_parallelism=2"),
        *("--environment_type=EXTERNAL", f"--environment_config={pool.endpoint}"),
    ]
