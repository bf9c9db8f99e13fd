"""A user's decoder or source, given as an object, a class, `FILE.py:NAME` or the name that it is installed under."""

import contextlib
import functools
import re
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from tfshard.core.base.errors import UsageError, nearest
from tfshard.core.base.hashing import digest
from tfshard.core.base.plugins import Plugin
from tfshard.core.media import decoders
from tfshard.core.media.decoders import HEAD_BYTES, Decoder
from tfshard.core.steps.functions import UserFunction, parse_function
from tfshard.core.steps.processes.shipping import packed
from tfshard.core.steps.processes.worker import failure_of
from tfshard.core.storage.patterns import matches


@dataclass(frozen=True)
class Extension:
    """It pickles, whatever its code is.

    Attributes:
        name: What the manifest calls it. A hash of an object's settings is part of it.
        identity: Its copies share this, and no other run has it.
    """

    name: str
    code: UserFunction
    identity: str = field(default_factory=lambda: uuid.uuid4().hex, compare=False)

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return Extension, (self.name, self.code, self.identity)

    @functools.cached_property
    def own(self) -> Any:
        """The user's object or function."""
        return _instance(self.code.target, self.name)

    @property
    def version(self) -> str | None:
        version = getattr(self.own, "version", None)
        return None if version is None else str(version)

    @property
    def files(self) -> tuple[str, ...]:
        globs = getattr(self.own, "files", ())
        return (globs,) if isinstance(globs, str) else tuple(globs)

    @classmethod
    def of(cls, value: Any, base: type, installed: Mapping[str, Plugin], *needed: str) -> "Extension":
        """`needed` are the methods of `base` that it must have written."""
        kind = base.__name__.lower()
        if isinstance(value, str) and ":" not in value:
            if value not in installed:
                raise UsageError(
                    f"there is no {kind} {value!r}.{nearest(value, installed)} Install its package, or give "
                    "FILE.py:NAME."
                )
            made = cls(value, UserFunction(installed[value].load(base)))
        else:
            code = UserFunction(value)
            settings = getattr(code.target, "__dict__", None) if isinstance(code.target, base) else None
            made = cls(f"{code.name}(settings {_hashed(settings)})" if settings else code.name, code)
        if not isinstance(made.own, base):
            raise UsageError(f"{made.name} is not a {kind}. Make it a subclass of tfshard.{base.__name__}.")
        for method in needed:
            if getattr(type(made.own), method) is getattr(base, method):
                raise UsageError(f"the {kind} {made.name} has no method {method}. Write it.")
        return made


def parse_decoder(value: Any) -> Extension:
    """The `parse` of the option `decoder`."""
    if isinstance(value, Extension):
        return value
    named = isinstance(value, str) and ":" not in value
    target = UserFunction(value).target if isinstance(value, str) and not named else value
    if named or isinstance(target, Decoder) or (isinstance(target, type) and issubclass(target, Decoder)):
        return Extension.of(value, Decoder, decoders.installed() if named else {}, "decode")
    function = parse_function(value)
    return Extension(function.name, function)


def claims(decoder: Extension, name: str, head: bytes | None) -> bool:
    if matches(name, decoder.files, re.IGNORECASE):
        return True
    with blaming(f"the decoder {decoder}, looking at {name},"):
        return head is not None and bool(decoder.own.recognises(head[:HEAD_BYTES]))


def usable(installed: Mapping[str, Plugin], parse: Any, problems: list[str]) -> Iterator[Extension]:
    """Imports them all. What is wrong with one goes into `problems`, so that it breaks nothing else."""
    for name in installed:
        try:
            yield parse(name)
        except UsageError as error:
            problems.append(str(error))


@contextlib.contextmanager
def blaming(what: str, error_class: type[Exception] = UsageError) -> Iterator[None]:
    """Gives an exception in the user's code its file and line, in the place of a traceback."""
    try:
        yield
    except (Exception, SystemExit) as error:
        raise error_class(f"{what} raised {failure_of(error)}. Mend it, and run again.") from None


def _instance(target: Any, name: str) -> Any:
    if not isinstance(target, type):
        return target
    with blaming(f"making {name} with no arguments"):
        return target()


def _hashed(settings: Mapping[str, Any]) -> str:
    """They may hold a password or a path, which a manifest must not."""
    plain = str | bytes | int | float | None
    values = {
        key: repr(each) if isinstance(each, plain) else packed(each).hex() for key, each in settings.items()
    }
    return digest(sorted(values.items()))[:8]
