"""`tfshard.Decoder`, and the decoders that go by a name. Worker processes import this with a user's module."""

from collections.abc import Mapping, Sequence
from typing import Any

from tfshard.core.base.plugins import Plugin, registered

GROUP = "tfshard.decoders"
HEAD_BYTES = 512


class Decoder:
    """Turns files of your own kind into records. Subclass it, and write `decode`.

    Give it as `decoder=`, or register it under the entry-point group `tfshard.decoders`.

    Attributes:
        files: Globs for the names of the files that it takes, such as `("*.wav",)`, in either case.
        version: Any text that you change when the code changes. Without it, no earlier run's work is reused.
    """

    files: Sequence[str] = ()
    version: str | None = None

    def recognises(self, head: bytes) -> bool:
        """Whether it takes a file that starts with these 512 bytes, whatever its name."""
        return False

    def decode(self, data: bytes) -> Any:
        """Gives an array, a Pillow image, an encoded image or a dict of features. An exception rejects the file."""
        raise NotImplementedError


def installed() -> Mapping[str, Plugin]:
    return registered(GROUP)
