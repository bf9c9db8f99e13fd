"""What installed packages have registered under tfshard's entry-point groups. Nothing is imported until used."""

import contextlib
import functools
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tfshard.core.base import startup
from tfshard.core.base.errors import UsageError

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint


@dataclass(frozen=True)
class Plugin:
    """One registered name. It has several `entries` where packages compete for it."""

    entries: tuple["EntryPoint", ...]

    def __str__(self) -> str:
        return f'"{self.entries[0].name}" in {self.entries[0].group}, from {self._packages}'

    @property
    def target(self) -> str:
        """`module:name`."""
        return self.entries[0].value

    @property
    def _packages(self) -> str:
        return " and ".join(sorted(entry.dist.name if entry.dist else entry.value for entry in self.entries))

    def load(self, base: type | None = None) -> Any:
        """Imports it. Raises UsageError if that fails, or if it is no subclass of `base`."""
        if len({entry.value for entry in self.entries}) > 1:
            raise UsageError(f"two packages register the plug-in {self}. Uninstall one of them.")
        startup.hide_nothing()
        try:
            found = self.entries[0].load()
        except (Exception, SystemExit) as error:
            cause = f"importing {self.target} failed with {type(error).__name__}: {str(error).rstrip('.')}"
        else:
            if base is None or (isinstance(found, type) and issubclass(found, base)):
                return found
            cause = f"{self.target} is not a subclass of tfshard.{base.__name__}"
        raise UsageError(f"the plug-in {self}, is broken: {cause}. Mend or reinstall that package.")


def registered(group: str) -> Mapping[str, Plugin]:
    """The plug-ins of a group such as `tfshard.steps`, in name order."""
    return _registered(group, tuple(sys.path))


@functools.cache
def _registered(group: str, path: tuple[str, ...]) -> Mapping[str, Plugin]:
    """Cached for each import path, since it opens a file of every installed package."""
    import importlib.metadata

    try:
        entries = importlib.metadata.entry_points(group=group)
    except (TypeError, ValueError):
        # One package's malformed entry_points.txt must not hide those of the others.
        entries = importlib.metadata.EntryPoints(())
        for package in importlib.metadata.distributions():
            with contextlib.suppress(TypeError, ValueError):
                entries = importlib.metadata.EntryPoints(
                    (*entries, *package.entry_points.select(group=group))
                )
    return {name: Plugin(tuple(entries.select(name=name))) for name in sorted(entries.names)}
