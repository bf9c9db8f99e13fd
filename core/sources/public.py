"""`tfshard.Source`. Worker processes import it with a user's module, so it imports nothing of tfshard."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Input:
    """One input that a `Source` has found.

    Attributes:
        key: Its name, the same in every run. It decides the split, unless `group` does.
        data: Whatever `read` needs to find it again. It must pickle.
        label: The name of its class, or a list of several.
        split: The split that it must go to.
        version: Changes whenever its content does. None stands for the size and time of the scanned file.
        size: Roughly its bytes, by which work is divided.
    """

    key: str | int
    data: Any = None
    label: str | int | Sequence[str | int] | None = None
    group: str | int | None = None
    split: str | None = None
    version: Any = None
    size: int = 0


class Source:
    """A kind of source of your own. Subclass it, and write `scan` and `read`.

    Give it as `format=` or in the place of the source, or register it under the entry-point group `tfshard.sources`.

    Attributes:
        files: Globs for the names of the files that it scans, such as `("*.fasta",)`, in either case.
        version: Any text that you change when the code changes. Without it, no earlier run's work is reused.
    """

    files: Sequence[str] = ()
    version: str | None = None

    def detect(self, paths: Sequence[str]) -> bool:
        """Whether a source is of this kind, from a sample of those of its files that `files` takes."""
        return bool(self.files and paths)

    def scan(self, partition: Any) -> Iterable[Any]:
        """Yields an `Input` for each input. Whatever else it yields is a partition, which any worker scans in turn.

        The first partitions are the paths of the source's files, or None if this object is itself the source.
        An exception stops the job.
        """
        raise NotImplementedError

    def read(self, input: Input) -> Any:
        """Gives an array, a Pillow image, an encoded image or a dict of features. An exception rejects the input."""
        raise NotImplementedError
