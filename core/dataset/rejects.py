"""The list of rejected inputs, and the failure of a job that has too many."""

import json
from collections import Counter
from collections.abc import Sequence

from tfshard.core import storage
from tfshard.core.base.documents import parse_json
from tfshard.core.base.errors import DamagedFile, DataError, UsageError
from tfshard.core.dataset.context import JobContext
from tfshard.core.dataset.manifest import WORK
from tfshard.core.dataset.own_files import check_free
from tfshard.core.dataset.scratch import Scratch
from tfshard.core.dataset.tally import RejectRow
from tfshard.core.records.batch import Ref, Reject
from tfshard.core.records.spool import StandardInput
from tfshard.core.steps.skip_missing import NOT_FOUND

# A user's exception may quote a whole record.
_DETAIL_CHARACTERS = 1000
_TEXTS = ("file", "reason", "detail", "key")
_LIST = "rejected.jsonl"


def reject_row(reject: Reject, ref: Ref, unit: str) -> RejectRow:
    place = {} if reject.number is None else {unit: int(reject.number)}
    file, detail = (StandardInput.shown(text, ref.file) for text in (ref.file, reject.detail))
    return {
        "file": file,
        **place,
        "reason": reject.reason,
        "detail": detail[:_DETAIL_CHARACTERS],
        "key": ref.key,
    }


def reject_lines(rows: Sequence[RejectRow]) -> bytes:
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def read_rejects(path: str) -> list[RejectRow]:
    try:
        rows = list(map(parse_json, storage.read(path).splitlines()))
        if all(
            isinstance(row, dict) and all(isinstance(row.get(key), str) for key in _TEXTS) for row in rows
        ):
            return rows
    except ValueError:
        pass
    raise DamagedFile(f"{path} is damaged. Restore it, or convert the source again.")


def describe(row: RejectRow) -> str:
    place = [f"{unit} {number}" for unit, number in row.items() if isinstance(number, int)]
    cause = f"{row['reason']}: {row['detail']}" if row["detail"] else row["reason"]
    return f"{', '.join([row['file'], *place])}: {cause}"


def by_reason(reasons: Counter[str]) -> str:
    return "; ".join(f"{reason}: {count:,}" for reason, count in reasons.most_common(5))


def failure(context: JobContext, rows: Sequence[RejectRow], cause: str, way_out: str) -> DataError:
    """Saves the list, and gives the error to raise."""
    path = _save(reject_lines(rows), context.scratch)
    return DataError(
        f"{cause} ({by_reason(Counter(row['reason'] for row in rows))}). Nothing was committed.\n"
        f"The first is {describe(rows[0]).rstrip('.')}.\n"
        f"They are listed in {path}. {way_out}"
    )


def check_limit(context: JobContext, rows: Sequence[RejectRow], inputs: int | None) -> None:
    """`inputs` is None while the job is still reading."""
    limit = context.run.reject_limit(inputs)
    if len(rows) > limit:
        count = f"at least {len(rows):,} inputs" if inputs is None else f"{len(rows):,} of {inputs:,} inputs"
        cause = f"{count} were rejected, and the limit is {limit:,}"
        missing = any(row["reason"] == NOT_FOUND for row in rows)
        way_out = "Mend them, or allow more with --max-rejected."
        raise failure(
            context,
            rows,
            cause,
            way_out + " To convert the images that are there, give --skip-missing." * missing,
        )


def have_failed_a_run(scratch: Scratch) -> bool:
    return any(map(storage.stat, (storage.join(scratch.folder, _LIST), scratch.aside(_LIST))))


def _save(lines: bytes, scratch: Scratch) -> str:
    """Under the usual name, unless a file of the user's has that."""
    name = storage.join(WORK, _LIST)
    try:
        check_free(scratch.output, [name])
    except UsageError:
        path = scratch.aside(_LIST)
    else:
        scratch.amend(lambda marker: marker.list_files({name: len(lines)}))
        path = storage.join(scratch.output, name)
    storage.write(path, lines)
    return path
