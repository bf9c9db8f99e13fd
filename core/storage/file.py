"""A file as a listing saw it."""

from typing import Any, Self

import msgspec


class File(msgspec.Struct, frozen=True, gc=False):
    """A struct, which is made and pickled several times as fast as a dataclass.

    Attributes:
        path: Absolute, or a URL.
        name: Relative to the folder that was listed, with forward slashes.
        stamp: Changes when the file is written: its modification time, or an object's version.
    """

    path: str
    name: str
    size: int
    stamp: str

    @property
    def fingerprint(self) -> str:
        return f"{self.size}:{self.stamp}"

    def renamed(self, name: str) -> Self:
        return msgspec.structs.replace(self, name=name)


def flattened(file: File) -> Any:
    """For a small pickle, in which naming the class would take longer than all the rest."""
    return msgspec.structs.astuple(file) if type(file) is File else file


def restored(flat: Any) -> File:
    return File(*flat) if type(flat) is tuple else flat
