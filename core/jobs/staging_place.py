"""Where a job on one machine stages the records of a dataset that goes into a bucket."""

import os
import shutil
from collections.abc import Callable
from dataclasses import replace

from tfshard.core import storage
from tfshard.core.dataset.context import JobContext
from tfshard.core.reading.indexes import cache_folder

# Records are seldom larger than this many times their source.
_ROOM = 2


def staged_here(context: JobContext, source_size: int, note: Callable[[str], None]) -> JobContext:
    """Stages in the cache folder, so that each byte is uploaded once, unless that lacks the room.

    A job that continues another stages where that one did.
    """
    scratch = context.scratch
    if scratch.temp_dir or storage.is_local(context.output):
        return context
    folder = os.path.abspath(cache_folder("staged"))
    here = replace(context, scratch=replace(scratch, temp_dir=folder))
    if scratch.follows is not None:
        for earlier in (here, context):
            if earlier.scratch.has_staged():
                return earlier
    if _free_bytes(folder) > _ROOM * source_size:
        return here
    note(
        f"{folder} cannot hold the records, so they are staged in the bucket. "
        "A --temp-dir on a larger disk would be faster."
    )
    return context


def _free_bytes(folder: str) -> int:
    try:
        os.makedirs(folder, exist_ok=True)
        return shutil.disk_usage(folder).free if os.access(folder, os.W_OK) else 0
    except OSError:
        return 0
