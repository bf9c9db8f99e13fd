"""JSON, TOML and YAML files that may be damaged: each gives a value of modest depth and size, or a ValueError."""

import json
from collections.abc import Callable
from typing import Any

# Far more than a recipe or a manifest needs, and far less than would exhaust the stack of whatever walks it.
_DEEPEST = 64
_TOO_DEEP = f"it is nested more than {_DEEPEST} levels deep"
# A value takes a character or more to write, except where a YAML alias repeats it.
_VALUES_A_CHARACTER = 16


def parsed(parse: Callable[[Any], Any], text: str | bytes) -> Any:
    """Raises ValueError for a document that is nested too deeply, and whatever `parse` raises for others."""
    try:
        document = parse(text)
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    level, allowed = [document], _VALUES_A_CHARACTER * (len(text) + 1)
    for _ in range(_DEEPEST):
        groups = [each.values() if isinstance(each, dict) else each for each in level if _holds_more(each)]
        allowed -= sum(map(len, groups))
        if allowed < 0:
            raise ValueError("its aliases repeat too many values")
        if not (level := [value for group in groups for value in group]):
            return document
    raise ValueError(_TOO_DEEP)


def parse_json(text: str | bytes) -> Any:
    return parsed(json.loads, text)


def _holds_more(value: Any) -> bool:
    return isinstance(value, dict | list)
