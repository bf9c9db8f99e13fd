"""The worker process: loads one function, and applies it to each parcel of items that it is sent."""

import contextlib
import ctypes
import os
import pickle
import signal
import socket
import sys
import threading
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from types import CodeType
from typing import Any

from tfshard.core.base.standard_streams import outlive_readers
from tfshard.core.steps.processes.channel import Failure, receive, send, send_files

# Protocol 5 would hand back read-only arrays as read-only.
PROTOCOL = 4
_PR_SET_PDEATHSIG = 1

loading = False
"""This is a worker, and it is importing the function's module."""
siblings = 1
"""If this is the process of one of a local job's workers, how many of those there are."""


def main(descriptor: int, parent: int) -> None:
    global loading
    _die_with(parent)
    outlive_readers(stdout_is_result=False)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    channel = socket.socket(fileno=descriptor)
    # If the function's own children held the socket open, the pool would not see this process die.
    channel.set_inheritable(False)
    os.register_at_fork(after_in_child=channel.close)
    with contextlib.suppress(EOFError, ConnectionError):
        message = receive(channel)
        loading = True
        function = attempt(pickle.loads, message)
        loading = False
        send(channel, pickle.dumps(function if isinstance(function, Failure) else None))
        while True:
            results = [attempt(function, item) for item in pickle.loads(receive(channel))]
            send(channel, _packed(results))
            send_files(channel, results)
            del results


def attempt(function: Callable[[Any], Any], item: Any) -> Any:
    """The function's result, or a Failure."""
    try:
        return function(item)
    except (Exception, SystemExit) as error:
        return failure_of(error)


def failure_of(error: BaseException) -> Failure:
    """Points at the last line that is neither tfshard's nor a library's, as that one is the user's."""
    frames = [
        (_home(frame.f_code), line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__", "").partition(".")[0] not in {"tfshard", *sys.stdlib_module_names}
    ]
    own = [(path, line) for path, line in frames if "site-packages" not in path.parts] or frames[:1]
    return Failure(type(error).__name__, str(error), f"{own[-1][0].name}, line {own[-1][1]}" if own else "")


def _home(code: CodeType) -> Path:
    """A function that was sent by value has lost its file's name, so its own stands in."""
    return Path(code.co_name if code.co_filename.startswith("<") else code.co_filename)


def _packed(results: list[Any]) -> bytes:
    try:
        return pickle.dumps(results, PROTOCOL)
    except Exception:
        tried = [attempt(pickle.dumps, result) for result in results]
        kept = [
            fault if isinstance(fault, Failure) else result
            for result, fault in zip(results, tried, strict=True)
        ]
        return pickle.dumps(kept, PROTOCOL)


def _die_with(parent: int) -> None:
    """Ends this process when its parent is killed. On Linux the kernel does it, even inside native code."""
    guarded = sys.platform == "linux" and ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL)) == 0
    if os.getppid() != parent:
        os._exit(1)
    if not guarded:
        threading.Thread(target=_watch, args=(parent,), daemon=True).start()


def _watch(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)
