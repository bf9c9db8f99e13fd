"""One call of a user's function on one record. This is all that a worker process imports of the step."""

import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from tfshard.core.base.errors import Rejected

_Record = dict[str, Any]
_NO_RECORD = "the step gave no record"


@dataclass(frozen=True)
class RecordCall:
    """Gives the records that the function made of one, or why it was rejected."""

    function: Callable[[_Record], Any]

    def __call__(self, record: _Record) -> list[_Record] | Rejected:
        try:
            if not _has_pictures(record):
                return [dict(each) for each in _records(self.function(record))]
            from tfshard.core.media.image.exposed import expose, restore, with_own_ids

            # Each is restored before the next is asked for, as a generator may yield one dict again, changed.
            made = [restore(dict(each), record) for each in _records(self.function(expose(record)))]
            return with_own_ids(made)
        except Rejected as why:
            return Rejected(why.reason, why.detail)


def _has_pictures(record: _Record) -> bool:
    """Unpickling a picture imports its module, so rows never pay for importing OpenCV."""
    module = sys.modules.get("tfshard.core.media.image.picture")
    return module is not None and any(isinstance(value, module.Picture) for value in record.values())


def _records(result: Any) -> Iterable[Mapping[str, Any]]:
    if result is None:
        return
    several = isinstance(result, Iterable) and not isinstance(result, Mapping | str | bytes)
    for each in result if several and not hasattr(result, "shape") else [result]:
        if not isinstance(each, Mapping):
            raise Rejected(
                _NO_RECORD, f"it gave {type(each).__name__}. Return a dict, several dicts, or None to drop it"
            )
        for key in each:
            if not isinstance(key, str):
                raise Rejected(_NO_RECORD, f"the key {key!r} is not text")
        yield each
