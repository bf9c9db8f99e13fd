"""Libraries that only some jobs need, and that an extra installs."""

import importlib
from typing import Any

from tfshard.core.base.errors import UsageError


def imported(module: str, extra: str, purpose: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise UsageError(
            f"{purpose} needs one more package. In tfshard's checkout, run: pip install '.[{extra}]'"
        ) from None
