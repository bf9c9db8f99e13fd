"""`tfshard.Step`. Worker processes import it with a user's module, so it imports nothing of tfshard."""

from collections.abc import Iterable, Mapping
from typing import Any


class Step:
    """A step of your own that has settings. Subclass it as a frozen dataclass, and write `__call__`.

    Its fields are bool, int, float, str, Literal, a tuple of numbers or text, or any of these or None. The manifest
    records them. Registered under the entry-point group `tfshard.steps`, it gets the flag `--NAME`, which takes
    its first field when that has no default, and a flag `--NAME-FIELD` for each other field. The docstring's
    first line is its help, and a field's is `metadata["help"]`.

    Attributes:
        version: Any text that you change when the code changes. Without it, no earlier run's work is reused.
    """

    version: str | None = None

    def __call__(self, record: dict[str, Any]) -> Mapping[str, Any] | Iterable[Mapping[str, Any]] | None:
        """Gives the changed record, several records, or None to drop it. A picture is an array under "image"."""
        raise NotImplementedError
