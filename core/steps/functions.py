"""A user's function, given as itself, as `module:function` or as `file.py:function`."""

import functools
import importlib
import importlib.util
import inspect
import os
import pickle
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from tfshard.core.base import startup
from tfshard.core.base.errors import UsageError, nearest
from tfshard.core.base.hashing import digest
from tfshard.core.base.settings import option
from tfshard.core.steps.processes.own_modules import SCRIPTS, OwnModules
from tfshard.core.steps.processes.shipping import packed
from tfshard.core.steps.processes.worker import failure_of
from tfshard.core.steps.step import Step

_importing = threading.RLock()


class UserFunction:
    """Calls the function, and pickles whatever kind it is.

    Attributes:
        name: What the manifest calls it. It holds no absolute path.
    """

    def __init__(self, given: str | Callable[[Any], Any]) -> None:
        self._given = given
        self._folder = os.getcwd()
        self._modules: OwnModules | None = None
        self._function = _find(given, self._folder) if isinstance(given, str) else given
        self.name = _without_folders(given) if isinstance(given, str) else _name_of(given)

    def __call__(self, argument: Any) -> Any:
        return self._function(argument)

    @property
    def target(self) -> Any:
        """What was given or named."""
        return self._function

    def __repr__(self) -> str:
        return self.name

    def __eq__(self, other: object) -> bool:
        return isinstance(other, UserFunction) and self._given == other._given

    def __hash__(self) -> int:
        return hash(self.name)

    def __reduce__(self) -> tuple[Any, ...]:
        given = self._given if isinstance(self._given, str) else packed(self._given)
        return _unpickled, (given, self._folder, self.name, self._modules)

    def take_modules_along(self) -> None:
        """From now on it pickles with the user's own modules, which a cluster's workers may not have."""
        where = self._given.rpartition(":")[0] if isinstance(self._given, str) else ""
        self._modules = OwnModules.imported(Path(self._folder, where) if where.endswith(".py") else None)


def parse_function(value: Any) -> UserFunction:
    """The `parse` of a step's `function` field. A named function is imported here, to fail early."""
    if isinstance(value, UserFunction):
        return value
    if not callable(value) and not (isinstance(value, str) and all(value.rpartition(":"))):
        raise ValueError("expected MODULE:FUNCTION or FILE.py:FUNCTION")
    function = UserFunction(value)
    try:
        signature = inspect.signature(function._function)
    except (TypeError, ValueError):  # some built-in functions have none
        return function
    try:
        signature.bind(None)
    except TypeError:
        raise ValueError(f"it must take one argument, and it takes {signature}") from None
    return function


def _unpickled(given: str | bytes, folder: str, name: str, modules: OwnModules | None) -> UserFunction:
    function = UserFunction.__new__(UserFunction)
    function._modules = modules
    copies = modules.restore() if modules else None
    if isinstance(given, str):
        function._function = (
            _find(os.path.basename(given), f"{copies}/{SCRIPTS}") if copies else _find(given, folder)
        )
    else:
        function._function = pickle.loads(given)
    function._given = given if isinstance(given, str) else function._function
    function._folder, function.name = folder, name
    return function


def _without_folders(text: str) -> str:
    return os.path.basename(text) if os.path.isabs(text) else text


def _name_of(function: Any) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    named = function if hasattr(function, "__qualname__") else type(function)
    return f"{getattr(named, '__module__', None) or 'builtins'}:{named.__qualname__}"


def _find(text: str, folder: str) -> Callable[[Any], Any]:
    startup.hide_nothing()
    where, _, name = text.rpartition(":")
    try:
        with _importing:
            found: Any = _file(Path(folder, where)) if where.endswith(".py") else _module(where, folder)
    except UsageError:
        raise
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{where}.".startswith(f"{error.name}."):
            raise UsageError(
                f"there is no module {where}. Run from its folder, or give its path: FILE.py:{name}."
            ) from None
        raise UsageError(f"importing {where} failed with {failure_of(error)}.") from None
    for part in name.split("."):
        if not hasattr(found, part):
            raise UsageError(f"{where} has no function {name}.{nearest(part, dir(found))}")
        found = getattr(found, part)
    # An instance of tfshard.Decoder or tfshard.Source is named like a function.
    if not callable(found) and not any(
        kind.__module__.startswith("tfshard.") for kind in type(found).__mro__
    ):
        raise UsageError(f"{text} is of type {type(found).__name__}. Name a function.")
    return found


def _module(name: str, folder: str) -> ModuleType:
    _search(folder)
    importlib.invalidate_caches()
    return importlib.import_module(name)


def _file(path: Path) -> ModuleType:
    if not path.is_file():
        raise UsageError(f"{path} does not exist. Check the path of the function's file.")
    name = f"{path.stem}_{digest(str(path.resolve()), path.stat().st_mtime_ns)[:8]}"
    if name not in sys.modules:
        _search(str(path.parent))
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec and spec.loader
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _search(folder: str) -> None:
    """The folder comes last, so that a file in it never hides an installed package from tfshard."""
    if folder not in sys.path:
        sys.path.append(folder)


@dataclass(frozen=True)
class FunctionStep(Step):
    """A step that is a user's function."""

    function: str | Callable[[Any], Any] = option(
        help="The function: MODULE:FUNCTION or FILE.py:FUNCTION.",
        metavar="MODULE:FUNCTION",
        parse=parse_function,
        takes="str | Callable[..., Any]",
    )
    version: str | None = option(
        None,
        "Any text that you change when the function changes. With it, an earlier run's work is reused.",
        metavar="TEXT",
        parse=str,
        unset="work is never reused",
    )

    @property
    def repeatable(self) -> bool:
        return self.version is not None

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {"function": parse_function(self.function).name}
