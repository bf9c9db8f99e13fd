"""`tfshard head`."""

import argparse
import base64
import contextlib
import io
import itertools
import math
import re
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from tfshard.cli.output import note, say_json, warn
from tfshard.cli.paths import add_paths, add_salvage, collection_of, whole_number
from tfshard.core import storage
from tfshard.core.base.errors import UsageError
from tfshard.core.base.features import Feature
from tfshard.core.base.standard_streams import is_unread
from tfshard.core.base.units import counted
from tfshard.core.media.audio.wav import read_wav
from tfshard.core.reading.access import Records
from tfshard.core.reading.collection import Collection, check_sizes
from tfshard.core.reading.description import describe, surveyed
from tfshard.core.reading.parsing import NotAnExample
from tfshard.core.reading.pixels import image_header
from tfshard.core.reading.stream import Salvage, stream
from tfshard.core.reading.values import RecordValues

_SAMPLE_BYTES = 4_000_000
_SHOWN_BYTES = 256


def configure(parser: argparse.ArgumentParser) -> None:
    add_paths(parser)
    parser.add_argument(
        "-n", "--count", type=whole_number, default=5, metavar="N", help="How many. Default: 5."
    )
    parser.add_argument(
        "--start",
        type=int,
        default=0,
        metavar="INDEX",
        help="The first one; below 0, from the end. Default: 0.",
    )
    parser.add_argument(
        "--images", metavar="DIR", help="Save the records' pictures and sound in this folder."
    )
    add_salvage(parser)


def run(arguments: argparse.Namespace) -> int:
    collection = collection_of(arguments)
    salvage = (lambda fault: warn(str(fault))) if arguments.salvage else None
    if not salvage:
        check_sizes(file for file in collection.files if file.index_path)
    # Damage beyond the records that were asked for is no reason to show none.
    described = (
        describe(collection) if collection.manifest else surveyed(collection, _SAMPLE_BYTES, lambda _: None)
    )
    start = arguments.start if arguments.start >= 0 else max(0, _total(collection, salvage) + arguments.start)
    values = RecordValues(described.features)
    shown, saver = [], _Saver(arguments.images)
    for number, payload in enumerate(
        itertools.islice(_payloads(collection, start, salvage), arguments.count), start
    ):
        try:
            record = values(payload)
        except NotAnExample:
            record = {"record": bytes(payload)}
        shown.append(
            {k: saver.feature(v, f"{number}-{k}", described.features.get(k)) for k, v in record.items()}
        )
        if not arguments.json:
            say_json(shown[-1])
            if is_unread(sys.stdout) and not arguments.images:
                break
    if not shown and start:
        raise UsageError(
            f"there is no record {start}: there are {_total(collection, salvage):,}, counted from 0."
        )
    if not shown:
        note("there are no records: the files are empty.")
    if arguments.json:
        say_json({"start": start, "records": shown})
    if arguments.images:
        note(
            f"saved {counted(saver.saved, 'file' if saver.other_files else 'picture')} in {arguments.images}"
        )
    return 0


def _total(collection: Collection, salvage: Salvage | None) -> int:
    if salvage:
        return sum(len(run) for file in collection.files for run in stream(file, salvage=lambda _: None))
    return len(Records(collection.files))


def _payloads(collection: Collection, start: int, salvage: Salvage | None) -> Iterator[memoryview]:
    for file in collection.files:
        if file.shard and not salvage and (file.index_path or start >= file.shard.records):
            yield from map(Records([file]).payload, range(start, file.shard.records))
            start = max(0, start - file.shard.records)
            continue
        for run in map(file.completed, stream(file, salvage=salvage)):
            yield from map(run.payload, range(start, len(run)))
            start = max(0, start - len(run))


class _Saver:
    """Makes JSON of values, in which a picture is described, and saved if there is a folder."""

    def __init__(self, folder: str | None) -> None:
        self._folder = folder
        self.saved, self.other_files = 0, False
        if folder and storage.stat(folder):
            raise UsageError(f"{folder} is a file. Give --images a folder.")

    def feature(self, value: Any, name: str, feature: Feature | None) -> Any:
        medium = feature and feature.medium
        if medium == "video" and value:
            frames = [self._bytes(each, f"{name}-{at}") for at, each in enumerate(value)]
            facts = {"format": frames[0].get("format"), "shape": [len(frames), *frames[0].get("shape", ())]}
            files = {"files": [each.get("file") for each in frames]} if self._folder else {}
            return facts | {"bytes": sum(map(len, value))} | files
        if medium and isinstance(value, np.ndarray):
            # The middle slice stands for the volume.
            return self.shown(value[len(value) // 2], name, True) | {"shape": value.shape}
        return self.shown(value, name, bool(feature and feature.content == "array"))

    def shown(self, value: Any, name: str, raw: bool) -> Any:
        if isinstance(value, bytes):
            return self._bytes(value, name)
        if isinstance(value, np.ndarray) and raw and value.ndim == 3:
            facts = {"format": "raw", "dtype": value.dtype.name, "shape": value.shape}
            png = self._folder and _as_png(value)
            return facts | (self._save(png, f"{name}.png") if png else {})
        if isinstance(value, list | np.ndarray):
            return [self.shown(each, f"{name}-{at}", raw) for at, each in enumerate(value)]
        if isinstance(value, np.floating):
            # By way of text, so that a float32 shows as 0.1 and not 0.10000000149. JSON has no NaN.
            return float(str(value)) if math.isfinite(value) else str(value)
        return value.item() if isinstance(value, np.generic) else value

    def _bytes(self, value: bytes, name: str) -> Any:
        if header := image_header(value):
            facts = {"format": header.format, "shape": header.dims, "bytes": len(value)}
            return facts | self._save(value, f"{name}.{header.format.replace('jpeg', 'jpg')}")
        if sound := read_wav(value):
            facts = {"format": "wav", "shape": sound[0].shape, "sample_rate": sound[1], "bytes": len(value)}
            return facts | self._save(value, f"{name}.wav")
        with contextlib.suppress(UnicodeDecodeError):
            if all(line.isprintable() for line in value.decode().split()):
                return value.decode()
        key = "base64" if len(value) <= _SHOWN_BYTES else "base64_start"
        return {"bytes": len(value), key: base64.b64encode(value[:_SHOWN_BYTES]).decode()}

    def _save(self, data: bytes, name: str) -> dict[str, str]:
        if self._folder is None:
            return {}
        # A feature's name is the file's own text, and must not lead out of the folder.
        stem, _, extension = re.sub(r"[^\w.-]", "_", name)[-200:].rpartition(".")
        # Nothing says who wrote a picture that is there already, so a different one is never replaced.
        for copy in itertools.count(1):
            path = storage.join(self._folder, f"{stem}{f'.{copy}' * (copy > 1)}.{extension}")
            file = storage.stat(path)
            if file and file.size == len(data) and storage.read(path) == data:
                break
            with contextlib.suppress(FileExistsError):
                if not file:
                    storage.write(path, data, replace=False, sync=False)
                    break
        self.saved, self.other_files = self.saved + 1, self.other_files or extension == "wav"
        return {"file": path}


def _as_png(pixels: Any) -> bytes | None:
    from PIL import Image

    from tfshard.core.media.image.colour import as_levels

    if not pixels.size:
        return None
    if pixels.shape[2] > 4 or pixels.dtype != np.uint8:
        pixels = as_levels(pixels)
    data = io.BytesIO()
    Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).save(data, "PNG")
    return data.getvalue()
