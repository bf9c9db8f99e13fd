"""The errors that users see. Each message names the place, the cause and the way out."""

import contextlib
import difflib
import re
from collections.abc import Container, Iterable, Iterator


class TfshardError(Exception):
    """Something that the user can put right; the command line prints it with no traceback."""

    exit_code = 1


class UsageError(TfshardError, ValueError):
    """The request itself is wrong, and no work was started."""

    exit_code = 2


class DataError(TfshardError):
    """The data or the job failed."""


class DamagedFile(DataError):
    """One of a dataset's own files cannot be understood."""


class ContactLost(DataError):
    """A cluster has stopped answering, so nothing is known of its job."""


class StillRunning(KeyboardInterrupt):
    """The user interrupted a cluster's job, and it has not been seen to stop."""


class SchemaWidened(DataError):
    """The source guessed wrongly from its sample. A local run restarts on `Source.revised(hint)`."""

    def __init__(self, message: str, hint: object = None) -> None:
        super().__init__(message)
        self.hint = hint


class Rejected(TfshardError):
    """One input cannot be converted, and the job goes on without it.

    Rejects are summed up by `reason`, so it is a short fixed phrase; particulars go in `detail`.
    """

    def __init__(self, reason: str, detail: str = "") -> None:
        super().__init__(reason, detail)
        self.reason = reason
        self.detail = detail

    def __str__(self) -> str:
        return f"{self.reason}: {self.detail}" if self.detail else self.reason


@contextlib.contextmanager
def rejecting(reason: str) -> Iterator[None]:
    """Around a library's decoding, which may raise any kind of exception for a damaged file."""
    try:
        yield
    except (TfshardError, MemoryError):
        raise
    except Exception as error:
        cause = getattr(error, "strerror", None) or getattr(error, "error_string", None) or str(error)
        raise Rejected(reason, " ".join(cause.split())[:300] or type(error).__name__) from None


def nearest(word: str, known: Iterable[str]) -> str:
    """A sentence to append to a not-found message, or nothing when no known word is close."""
    close = difflib.get_close_matches(word, list(known), n=1)
    return f" Did you mean {close[0]}?" if close else ""


def without_advice(text: str, refused: Container[str]) -> str:
    """Less the later sentences that name a refused flag. Shared code cannot know which ones a source takes."""
    first, *others = re.split(r"(?<=\.) (?=[A-Z-])", text)
    return " ".join(
        [
            first,
            *(
                each
                for each in others
                if not any(flag in refused for flag in re.findall(r"--[a-z][\w-]*", each))
            ),
        ]
    )
