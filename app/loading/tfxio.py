"""A split as a tfx-bsl TFXIO."""

import contextlib
import os
from collections.abc import Sequence
from typing import Any

from tfshard.core import storage
from tfshard.core.base.errors import UsageError
from tfshard.core.base.hashing import digest
from tfshard.core.dataset.schema import schema_text
from tfshard.core.reading.collection import RecordFile
from tfshard.core.reading.description import Description
from tfshard.core.reading.indexes import cache_folder
from tfshard.loading.copies import SUFFIXES, readable_paths

_TELEMETRY = ["tfshard"]
_PACKED = (".gz", ".deflate", ".bz2", ".zst", ".zstd", ".xz", ".lzma")


def tfxio_of(files: Sequence[RecordFile], described: Description) -> Any:
    try:
        from google.protobuf import text_format
        from tensorflow_metadata.proto.v0 import schema_pb2
        from tfx_bsl.tfxio import raw_tf_record, tf_example_record, tf_sequence_example_record
    except ImportError:
        raise UsageError(
            "tfxio() needs tfx-bsl, which is not installed here. Use arrow() or load()."
        ) from None

    compressions = {file.compression for file in files}
    if len(compressions) != 1 or compressions - {"gzip", "none"}:
        raise UsageError(
            "tfx-bsl reads files that are all gzip or all plain. Make them so with tfshard reshard."
        )
    paths = list(map(_plainly_named, files, readable_paths(files)))
    if described.kind == "other":
        return raw_tf_record.RawTfRecordTFXIO(paths, "record", _TELEMETRY)
    schema = text_format.Parse(schema_text(described.features), schema_pb2.Schema())
    if described.kind == "SequenceExample":
        return tf_sequence_example_record.TFSequenceExampleRecord(paths, _TELEMETRY, schema=schema)
    return tf_example_record.TFExampleRecord(paths, schema=schema, telemetry_descriptors=_TELEMETRY)


def _plainly_named(file: RecordFile, path: str) -> str:
    """tfx-bsl takes a path for a glob and its ending for its compression, so a misleading one gets a link."""
    truthful = path.endswith(".gz") if file.compression == "gzip" else not path.endswith(_PACKED)
    if truthful and not storage.is_glob(path):
        return path
    if not storage.is_local(path):
        raise UsageError(f"tfx-bsl would misread {path} because of its name. Copy it with tfshard reshard.")
    link = cache_folder("links", digest(path) + SUFFIXES[file.compression])
    os.makedirs(os.path.dirname(link), exist_ok=True)
    with contextlib.suppress(FileExistsError):
        os.symlink(path, link)
    if os.path.realpath(link) != os.path.realpath(path):
        raise UsageError(f"{link} should be a link to {path}, and is something else. Move it away.")
    return link
