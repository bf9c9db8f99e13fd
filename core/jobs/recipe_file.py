"""A recipe in TOML. Its relative paths start from the file's own folder."""

import sys
import tomllib
from collections.abc import Mapping
from typing import Any

from tfshard.core import storage
from tfshard.core.base.documents import parsed
from tfshard.core.base.errors import UsageError
from tfshard.core.base.text import text_of
from tfshard.core.index.splits import SPLIT_NAME
from tfshard.core.jobs.recipe import PATH_KEYS

_CURLY_QUOTES = "\u201c\u201d\u2018\u2019"


def read_recipe(path: str) -> dict[str, Any]:
    """The flat keys that `Recipe.of` takes, and the table `nightly` if there is one."""
    if storage.stat(path) is None:
        raise UsageError(f"the recipe {path} does not exist. Check its path.")
    text = text_of(storage.read(path)).replace("\r\n", "\n").replace("\r", "\n")
    try:
        values = {key.replace("-", "_"): value for key, value in parsed(tomllib.loads, text).items()}
    except ValueError as error:
        raise UsageError(f"{path} is not valid TOML: {error}.{_advice(text)}") from None
    folder = storage.parent(storage.absolute(path))
    if storage.is_local(folder) and folder not in sys.path:
        sys.path.append(folder)
    values |= {key: _from(folder, values[key]) for key in PATH_KEYS if key in values}
    values |= {
        key: _step(folder, values[key])
        for key in ("decoder", "format", "step", "batch_step")
        if key in values
    }
    if "source" in values:
        values["source"] = _sources(folder, values["source"], path)
    if isinstance(values.get("steps"), list):
        values["steps"] = [_step(folder, step) for step in values["steps"]]
    return values


def _advice(text: str) -> str:
    if any(quote in text for quote in _CURLY_QUOTES):
        return " It has curly quotes: type straight ones."
    if "\u00a0" in text:
        return " It has non-breaking spaces, as text that is copied from a page does: type plain ones."
    if text.lstrip().startswith("```"):
        return " Delete the ``` lines around it."
    return " Put a path that has backslashes in single quotes." if "\\" in text else ""


def _from(folder: str, path: Any) -> Any:
    if not isinstance(path, str) or "://" in path or path.startswith(("/", "~")):
        return path
    return storage.join(folder, path.removeprefix("./"))


def _sources(folder: str, source: Any, recipe: str) -> Any:
    if isinstance(source, Mapping):
        return {split: _sources(folder, each, recipe) for split, each in source.items()}
    if isinstance(source, list):
        return [_sources(folder, each, recipe) for each in source]
    if not isinstance(source, str):
        raise UsageError(f"the source in {recipe} must be a path in quotes, not {source!r}.")
    split, equals, path = source.partition("=")
    prefix, path = (f"{split}=", path) if equals and SPLIT_NAME.fullmatch(split) else ("", source)
    return prefix + (path if path == "-" else _from(folder, path))


def _step(folder: str, step: Any) -> Any:
    if isinstance(step, Mapping) and "function" in step:
        return {**step, "function": _step(folder, step["function"])}
    return _from(folder, step) if isinstance(step, str) and ".py:" in step else step
