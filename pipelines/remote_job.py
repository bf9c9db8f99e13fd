"""A job on a cluster. Its state is what the cluster says: a request that fails says nothing about it."""

import contextlib
import enum
import re
import time
from typing import Protocol

from tfshard.core.base.errors import ContactLost

PATIENCE_SECONDS = 120.0
"""For how long every request may fail before contact counts as lost. It outlasts a job manager's restart."""

CANCEL_SECONDS = 20.0
"""By default Kubernetes kills a pod 30 seconds after it has asked it to stop."""

REQUEST_SECONDS = 15
_FIRST_PAUSE, _LONGEST_PAUSE = 0.2, 10.0

_RAISED = re.compile(r"^.*(?:Error|Exception): (.+)", re.MULTILINE)
# How Beam's Java side sees the end of a Python process.
_WORKER_GONE = "CANCELLED: client cancelled"


class State(enum.Enum):
    RUNNING = "has not ended"
    DONE = "is done"
    FAILED = "failed"
    CANCELLED = "was cancelled on the cluster"


class UnknownJob(Exception):
    """The cluster itself has answered that it has no such job."""


class RemoteJob(Protocol):
    """Each method makes one attempt, and raises whatever its client does when that fails."""

    @property
    def id(self) -> str: ...

    @property
    def link(self) -> str:
        """Where a person finds the job."""

    def state(self) -> State: ...

    def cancel(self) -> None: ...

    def errors(self) -> str:
        """What the cluster recorded of a job that has ended."""


def wait_for(job: RemoteJob, seconds: float = float("inf")) -> State:
    """The state in which the job ended, or RUNNING after `seconds`.

    Raises:
        ContactLost: The cluster has stopped answering.
    """
    started = answered = time.monotonic()
    while True:
        try:
            if (state := job.state()) is not State.RUNNING:
                return state
            answered = time.monotonic()
        except Exception as error:
            if time.monotonic() - answered >= PATIENCE_SECONDS:
                raise ContactLost(
                    f"contact with {job.link} was lost ({cause_in(error)}). The job may still be running.\n"
                    "If so, it publishes the dataset itself. Look at it there, or run the same command later."
                ) from None
        if (waited := time.monotonic() - started) >= seconds:
            return State.RUNNING
        time.sleep(min(max(waited / 20, _FIRST_PAUSE), _LONGEST_PAUSE))


def cancel(job: RemoteJob) -> State:
    """Asks until the job has ended, and gives RUNNING if it has not been seen to."""
    deadline, state = time.monotonic() + CANCEL_SECONDS, State.RUNNING
    while state is State.RUNNING and (left := deadline - time.monotonic()) > 0:
        with contextlib.suppress(Exception):
            job.cancel()
        with contextlib.suppress(ContactLost):
            state = wait_for(job, min(left, CANCEL_SECONDS / 4))
    return state


def has_ended(job: RemoteJob) -> bool:
    """False when the cluster cannot say."""
    try:
        return job.state() is not State.RUNNING
    except UnknownJob:
        return True
    except Exception:
        return False


def cause_in(error: Exception | str) -> str:
    """Each runner and its client raise their own kinds of error, most with a whole traceback as the text."""
    text = str(error).strip()
    if _WORKER_GONE in text:
        return "a worker was killed, perhaps for lack of memory, or lost its connection"
    causes = _RAISED.findall(text) or re.findall(r'details = "(.+)"', text) or text.splitlines()
    if not causes:
        return type(error).__name__ if isinstance(error, Exception) else "the cluster gave no cause"
    return re.sub(r" \[while running .*", "", causes[-1]).rstrip(". ")
