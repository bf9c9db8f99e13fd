"""Settings are declared once, as dataclass fields. Flags, recipe keys and the reference come from them."""

import dataclasses
import functools
import numbers
import os
import re
import types
import typing
from collections.abc import Callable, Iterable, Mapping
from dataclasses import MISSING, dataclass
from typing import Any, Literal, Self

from tfshard.core.base.errors import UsageError

Pairs = tuple[tuple[str, str], ...]
"""The type of a setting spelled `a=1,b=2` as a flag, and as a mapping in Python and TOML."""


@dataclass(frozen=True)
class Option:
    """What `option` declares about a field."""

    help: str
    metavar: str | None
    parse: Callable[[Any], Any] | None
    unset: str | None
    minimum: float | None
    recorded: bool
    takes: str | None = None


def option(
    default: Any = MISSING,
    help: str = "",
    *,
    metavar: str | None = None,
    parse: Callable[[Any], Any] | None = None,
    unset: str | None = None,
    minimum: float | None = None,
    recorded: bool = True,
    takes: str | None = None,
) -> Any:
    """Declares a field of a `Settings` class.

    Values are coerced by the field's annotation: bool, int, float, str, Literal, `tuple[X, ...]`, `Pairs`,
    or one of those `| None`. A tuple's flag can be repeated.

    Args:
        parse: Replaces that coercion. It takes a flag's text, a Python or TOML value, or its own result,
            and raises ValueError with the cause.
        unset: The default in words, where the value itself would say nothing ("detected", "all cores").
        recorded: False for paths and whatever else must stay out of the manifest.
        takes: The type that Python may give, as code, where `parse` takes more than text and the field's own type.
    """
    return dataclasses.field(
        default=default, metadata={"option": Option(help, metavar, parse, unset, minimum, recorded, takes)}
    )


@dataclass(frozen=True)
class Setting:
    """One declared field, with its resolved annotation less any `| None`."""

    name: str
    kind: Any
    default: Any
    option: Option

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")

    @property
    def choices(self) -> tuple[Any, ...]:
        return typing.get_args(self.kind) if typing.get_origin(self.kind) is Literal else ()

    def coerce(self, value: Any) -> Any:
        if value is None and self.default is None:
            return None
        try:
            result = self.option.parse(value) if self.option.parse else coerced(value, self.kind)
            if self.option.minimum is not None and result < self.option.minimum:
                raise ValueError(f"it must be at least {self.option.minimum}")
        except (ValueError, TypeError) as error:
            raise UsageError(f"{self.flag[2:]} cannot be {value!r}: {str(error).rstrip('.')}.") from None
        return result


@dataclass(frozen=True)
class Settings:
    """A frozen value that coerces and validates its `option` fields, however they were spelled."""

    def __post_init__(self) -> None:
        for setting in settings_of(type(self)):
            object.__setattr__(self, setting.name, setting.coerce(getattr(self, setting.name)))
        self.check()

    def check(self) -> None:
        """Raises UsageError for values that are each valid but do not fit together."""

    def recorded(self, *, defaults: bool = False) -> dict[str, Any]:
        """The values for the manifest, in a form that the constructor takes back."""
        return {
            setting.name: _plain(value)
            for setting in settings_of(type(self))
            for value in [getattr(self, setting.name)]
            if setting.option.recorded and (defaults or value != setting.default)
        }

    @classmethod
    def from_recorded(cls, recipe: Mapping[str, Any]) -> Self:
        """From a manifest's recipe, which also has the values of other groups."""
        return cls(**{s.name: recipe[s.name] for s in settings_of(cls) if s.name in recipe})

    def given(self) -> list[str]:
        """The flags whose values are not the default, to name in a message."""
        return [s.flag for s in settings_of(type(self)) if getattr(self, s.name) != s.default]


def settings_of(group: Any) -> tuple[Setting, ...]:
    return _declared(group)


def flags_of(*groups: type[Settings]) -> set[str]:
    return {setting.flag for group in groups for setting in settings_of(group)}


@functools.cache
def _declared(group: Any) -> tuple[Setting, ...]:
    hints = typing.get_type_hints(group)
    return tuple(
        Setting(field.name, _without_none(hints[field.name]), field.default, field.metadata["option"])
        for field in dataclasses.fields(group)
        if "option" in field.metadata
    )


def parse_size(value: Any) -> int:
    """Bytes from `256MB`, `1.5GiB` or a number."""
    match = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*(?:([kmgt])(i?))?b?\s*", str(value), re.IGNORECASE)
    if not match:
        raise ValueError("expected a size such as 256MB")
    power = "kmgt".index(match[2].lower()) + 1 if match[2] else 0
    return round(float(match[1]) * (1024 if match[3] else 1000) ** power)


def parse_duration(value: Any) -> float:
    """Seconds from `90m`, `48h` or a number."""
    match = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*([smhd]?)\s*", str(value))
    if not match:
        raise ValueError("expected a time such as 90m, 48h or 7d")
    return float(match[1]) * {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}[match[2]]


def parse_pairs(value: Any) -> Pairs:
    """(name, value) pairs from `a=1,b=2`, a mapping, or a list of either form or of pairs."""
    if isinstance(value, Mapping):
        return tuple((str(name), str(item)) for name, item in value.items())
    pairs: list[tuple[str, str]] = []
    for part in [value] if isinstance(value, str) else value:
        if not isinstance(part, str):
            name, item = part
            pairs.append((str(name), str(item)))
            continue
        # A comma separates pairs only where another `name=` follows, so that `tags=,` keeps its comma.
        for text in re.split(r",(?=[^,=]+=)", part):
            name, equals, item = text.partition("=")
            if not (name and equals):
                raise ValueError("expected NAME=VALUE")
            pairs.append((name.strip(), item))
    return tuple(pairs)


def _without_none(kind: Any) -> Any:
    if typing.get_origin(kind) in (typing.Union, types.UnionType):
        return next(member for member in typing.get_args(kind) if member is not type(None))
    return kind


def coerced(value: Any, kind: Any) -> Any:
    origin, members = typing.get_origin(kind), typing.get_args(kind)
    if kind == Pairs:
        return parse_pairs(value)
    if origin is Literal:
        for member in members:
            if str(member) == str(value):
                return member
        raise ValueError("expected one of " + ", ".join(map(str, members)))
    if origin is tuple:
        items = value.split(",") if isinstance(value, str) else value
        return tuple(
            coerced(item, members[0]) for item in (items if isinstance(items, Iterable) else [items])
        )
    if kind is bool:
        if not isinstance(value, bool):
            raise ValueError("expected true or false")
        return value
    if kind in (int, float):
        return _number(value, kind)
    if not isinstance(value, str | os.PathLike):
        raise ValueError("expected text")
    return os.fspath(value)


def _number(value: Any, kind: type) -> Any:
    accepted = numbers.Integral if kind is int else numbers.Real
    if isinstance(value, str | accepted) and not isinstance(value, bool):
        try:
            number = kind(value)
        except ValueError:
            pass
        else:
            if abs(number) < float("inf"):
                return number
    raise ValueError("expected a whole number" if kind is int else "expected a number")


def _plain(value: Any) -> Any:
    return [_plain(item) for item in value] if isinstance(value, tuple) else value
