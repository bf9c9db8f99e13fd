"""Standard streams that nobody reads. A job goes on whether or not its messages arrive."""

import errno
import io
import os
import sys
from typing import Any

# A closed pipe, a terminal that has gone, and a stream that is not open for writing.
_NO_READER = (errno.EPIPE, errno.ECONNRESET, errno.EIO, errno.EBADF)


class _Forgiving(io.FileIO):
    """`is_result`: what is written is the command's result, so a full disk is still an error."""

    def __init__(self, descriptor: int, is_result: bool) -> None:
        super().__init__(descriptor, "w", closefd=False)
        self._is_result = is_result
        self.unread = False

    def write(self, data: Any) -> int:
        try:
            return len(data) if self.unread else super().write(data)
        except OSError as error:
            self.unread = True
            if self._is_result and error.errno not in _NO_READER:
                error.filename = "standard output"
                raise
            return len(data)


def outlive_readers(*, stdout_is_result: bool) -> None:
    """For a process that is tfshard's own. It covers what a user's step prints, too."""
    for descriptor in (0, 1, 2):
        try:
            os.fstat(descriptor)
        except OSError:
            # Otherwise the next file to be opened would get this number, and with it every message.
            os.set_inheritable(os.open(os.devnull, os.O_RDWR), True)
    for name, descriptor in (("stdout", 1), ("stderr", 2)):
        earlier = getattr(sys, name)
        raw = _Forgiving(descriptor, stdout_is_result and name == "stdout")
        by_line = (
            name == "stderr"
            or not stdout_is_result
            or raw.isatty()
            or getattr(earlier, "write_through", False)
        )
        # A class name that the terminal's encoding lacks must not fail a job that has been committed.
        encoding = getattr(earlier, "encoding", None)
        setattr(
            sys, name, io.TextIOWrapper(io.BufferedWriter(raw), encoding, "backslashreplace", None, by_line)
        )


def is_unread(stream: Any) -> bool:
    """Whether a write to this standard stream has found that its reader is gone."""
    return getattr(getattr(getattr(stream, "buffer", None), "raw", None), "unread", False)
