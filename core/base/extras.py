"""Libraries that only some jobs need, and that an extra installs."""

import importlib
import importlib.util
from collections.abc import Iterable
from typing import Any

from tfshard.core.base.errors import Rejected, UsageError


def imported(module: str, extra: str, purpose: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise UsageError(f"{purpose} needs one more package. {way_to_install(extra)}") from None


def imported_for_file(module: str, extra: str, kind: str) -> Any:
    """For a file that may be one among many of other kinds, so that only this one is lost."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise Rejected(f"no library for {kind}", way_to_install(extra)) from None


def require(modules: Iterable[str], extra: str, purpose: str) -> None:
    """Without the cost of importing them."""
    if missing := [name for name in modules if importlib.util.find_spec(name) is None]:
        raise UsageError(f"{purpose} needs {' and '.join(missing)}. {way_to_install(extra)}")


def way_to_install(extra: str) -> str:
    from tfshard.core.base import package  # slow to import

    command = f"pip install '.[{extra}]'"
    if package.distribution().name == package.SLIM:
        # The constraint keeps the user's own TensorFlow working.
        command = f"pip list --format=freeze | pip install --constraint /dev/stdin './slim[{extra}]'"
    return f"In tfshard's checkout, run: {command}"


def require_tensorflow(purpose: str) -> None:
    if importlib.util.find_spec("tensorflow") is None:
        raise UsageError(
            f"{purpose} needs TensorFlow. Run pip install tensorflow, or read the records with decoded()."
        )
