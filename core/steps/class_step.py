"""Runs an instance of a user's subclass of `tfshard.Step`, as a function of a record is run."""

import dataclasses
import functools
import re
import types
import typing
from collections.abc import Mapping
from dataclasses import MISSING, dataclass, field
from typing import Any, Literal

from tfshard.core.base.errors import UsageError
from tfshard.core.base.settings import Option, Setting, coerced
from tfshard.core.steps import public
from tfshard.core.steps.record_step import RecordStep


@dataclass(frozen=True)
class ClassStep(RecordStep):
    """`table` is what the manifest records."""

    table: Mapping[str, Any] = field(default_factory=dict, compare=False)

    @classmethod
    def of(cls, step: public.Step, name: str | None) -> "ClassStep":
        """`name` is the one that its class is registered under, if any."""
        kind = type(step)
        values = {each.name: each.coerce(getattr(step, each.name)) for each in fields_of(kind)}
        table = {
            "step": name or re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "-", kind.__name__).lower(),
            "class": kind.__name__,
            **{key: list(value) if isinstance(value, tuple) else value for key, value in values.items()},
        }
        return cls(step, step.version, {"version": step.version and str(step.version)} | table)

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.table["step"]

    def to_json(self) -> dict[str, Any]:
        return dict(self.table)


def fields_of(kind: Any) -> tuple[Setting, ...]:
    """The fields of a subclass as settings. Raises UsageError for one that a manifest could not describe."""

    def refusal(cause: str) -> UsageError:
        return UsageError(f"the step {kind.__name__} {cause}.")

    if "__dataclass_fields__" not in vars(kind) or not kind.__dataclass_params__.frozen:
        raise refusal("must be a frozen dataclass. Put @dataclass(frozen=True) above it")
    if kind.__call__ is public.Step.__call__:
        raise refusal("does nothing. Give it the method __call__(self, record)")
    try:
        hints = typing.get_type_hints(kind)
    except NameError as error:
        raise refusal(f"has a field of an unknown type: {error}") from None
    settings = []
    for each in (each for each in dataclasses.fields(kind) if each.init):
        if each.name == "step":
            raise refusal('has a field called "step", which recipes use for its name. Rename the field')
        if (plain := _plain_type(hints[each.name])) is None:
            raise refusal(
                f'has the field "{each.name}", which a flag cannot spell. Make it bool, int, float, str, Literal '
                "or a tuple of numbers or of text"
            )
        default = each.default_factory() if callable(each.default_factory) else each.default
        # A class that has been pickled by value, as a script's is, holds a copy of MISSING.
        default = MISSING if isinstance(default, type(MISSING)) else default
        optional = type(None) in typing.get_args(hints[each.name])
        option = Option(
            help=each.metadata.get("help", ""),
            metavar=None if typing.get_origin(plain) is Literal else each.name.upper(),
            parse=functools.partial(_or_none, plain) if optional else None,
            unset="none, so it must be given" if default is MISSING else None,
            minimum=None,
            recorded=True,
        )
        settings.append(Setting(each.name, plain, default, option))
    return tuple(settings)


def _or_none(kind: Any, value: Any) -> Any:
    return None if value is None else coerced(value, kind)


def _plain_type(hint: Any) -> Any:
    """The type less any `| None`; None if it is not one that settings can have."""
    origin, members = typing.get_origin(hint), set(typing.get_args(hint)) - {type(None), ...}
    if origin in (typing.Union, types.UnionType):
        return _plain_type(members.pop()) if len(members) == 1 else None
    if origin is tuple:
        return hint if len(members) == 1 and members.pop() in (int, float, str) else None
    return hint if origin is Literal or hint in (bool, int, float, str) else None
