"""What a job noted beside its dataset. The dataset is whole without it, and is often copied so."""

from typing import Annotated, Any, NotRequired, TypedDict

import msgspec

from tfshard.core import storage
from tfshard.core.base.documents import parse_json
from tfshard.core.dataset.manifest import RUN

_Count = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]


class _Night(TypedDict):
    parent: str | None
    added: _Count
    changed: _Count
    removed: _Count
    rebuilt: bool
    unmixed: Annotated[float, msgspec.Meta(ge=0, le=1)]
    resolved: dict[str, Any]


class _Run(TypedDict):
    format: str
    source_bytes: _Count
    notes: list[str]
    warnings: list[str]
    nightly: NotRequired[_Night]
    source_classes: NotRequired[dict[str, int]]


def read_run(folder: str) -> dict[str, Any]:
    """Empty if the file is missing or damaged."""
    try:
        run = parse_json(storage.read_if_there(storage.join(folder, RUN)) or b"")
        msgspec.convert(run, _Run)
    except (OSError, ValueError, msgspec.ValidationError):
        return {}
    return run
