"""Objects that Cloud Storage keeps with `Content-Encoding: gzip`, as the files that were uploaded.

The store knows only their compressed size, and has no ranges of the original. So each is inflated whole.
"""

import itertools
from collections.abc import Iterable
from typing import IO

from tfshard.core.base.errors import DataError
from tfshard.core.storage.compression import DAMAGE, SIGNATURE_BYTES, compression_of, inflating
from tfshard.core.storage.spool import spooled

_STEP = 1 << 20


def original(url: str, stored: Iterable[bytes]) -> IO[bytes]:
    packed = spooled(stored)
    if compression_of(packed.read(SIGNATURE_BYTES)) != "gzip":
        return packed
    packed.seek(0)
    try:
        stream = inflating(packed, "gzip")
        first = stream.read(_STEP)
        # A .gz file is often labelled so without being compressed again. Then it is the original itself.
        if url.lower().endswith((".gz", ".tgz")) and compression_of(first) != "gzip":
            return packed
        with packed:
            return spooled(itertools.chain([first], iter(lambda: stream.read(_STEP), b"")))
    except DAMAGE as error:
        if getattr(error, "errno", None):
            raise
        raise DataError(
            f"{url} is stored with Content-Encoding: gzip, and does not inflate ({error}). Upload it again."
        ) from None
