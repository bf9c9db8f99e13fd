"""Feeds random and damaged input to the native kernels, built with the address and undefined-behaviour sanitizers,
and damaged manifests, ledgers, indexes, TOML and YAML to the commands.

    python -m tests.fuzz [SECONDS] [SEED]

It needs Linux and GCC. A memory error, undefined behaviour or a wrong answer ends it with a report.
"""

import contextlib
import importlib.util
import os
import random
import subprocess
import sys
import sysconfig
import tempfile
import time
import zlib
from collections import Counter
from dataclasses import replace
from pathlib import Path

ROOT = Path(__file__).parents[1]
KERNELS = sorted(ROOT.glob("core/**/*.pyx"))
FLAGS = [
    "-shared",
    "-fPIC",
    "-O1",
    "-g",
    "-fsanitize=address,undefined,float-cast-overflow",
    "-fno-sanitize-recover=all",
]
PIECES = [
    b'"',
    b'""',
    b",",
    b",",
    b"\n",
    b"\r",
    b"\r\n",
    b" ",
    b"\t",
    b"1",
    b"007",
    b"-",
    b".",
    b"e",
    b"9" * 19,
    b"NA",
]
PIECES += [
    b"true",
    b"x" * 70,
    b"\xc3\xa9",
    b"\xf0\x9f",
    b"\xff",
    b"\0",
    b"[",
    b"]",
    b"{",
    b"}",
    b"\\",
    b"1,234",
]


def module_of(source):
    return ".".join(("tfshard", *source.relative_to(ROOT).with_suffix("").parts))


def build(folder):
    for source in KERNELS:
        code = folder / f"{source.stem}.c"
        subprocess.run(
            [sys.executable, "-m", "cython", "-3", "--module-name", module_of(source), source, "-o", code],
            check=True,
        )
        includes = [f"-I{source.parent}", f"-I{ROOT}/core/base", f"-I{sysconfig.get_paths()['include']}"]
        subprocess.run(["gcc", *FLAGS, *includes, code, "-o", code.with_suffix(".so")], check=True)


def exact(data):
    """A buffer with no spare byte after it, where a stray read would go unseen."""
    import numpy as np

    return np.frombuffer(bytes(data), np.uint8).copy()


def damaged(chance, data):
    data = bytearray(data)
    for _ in range(chance.randrange(4) if data else 0):
        data[chance.randrange(len(data))] = chance.choice([0, 10, 127, 128, 255, chance.randrange(256)])
    return exact(data[: chance.choice([len(data), chance.randrange(len(data) + 1)])])


def rows(chance):
    import pyarrow as pa

    from tfshard.core.sources.tables import _farmhash, _parsers, cells
    from tfshard.core.sources.tables.byte_ranges import Dialect

    width, weights = chance.choice([1, 2, 3, 70]), [chance.random() ** 4 for _ in PIECES]
    line = [b"".join(chance.choices(PIECES, weights, k=chance.randrange(3))) for _ in range(width)]
    data = damaged(
        chance,
        (b",".join(line) + b"\n") * chance.choice([0, 1, 70])
        + b"".join(chance.choices(PIECES, weights, k=chance.randrange(200))),
    )
    dialect = Dialect(
        chance.choice(",,,\t;"), *(chance.random() < odds for odds in (0.8, 0.2, 0.2)), lone_cr=True
    )
    style = cells.Style(*chance.choice([(".", ""), (",", "."), (".", ",")]), chance.random() < 0.3)
    kinds = chance.choices(
        [cells.SKIP, cells.EMPTY, cells.BOOL, cells.INT, cells.FLOAT, cells.TEXT, cells.TEXT], k=width
    )
    columns, lines, faults, blanks = _parsers.parse(data, dialect, style, kinds, 1)
    slowly = _parsers.first_rows(data, dialect, 2**62)
    assert len(lines) + len(faults) + blanks == len(slowly)
    for kind, column in zip(kinds, columns, strict=True):
        if kind == cells.TEXT:
            texts = pa.Array.from_buffers(pa.string(), len(lines), list(map(pa.py_buffer, column[0])))
            texts.validate(full=True)
            offsets, text = cells.buffers_of(texts)
            _parsers.read_cells(
                offsets, exact(text), style, chance.choice([cells.INT, cells.FLOAT, cells.TEXT])
            )
            _farmhash.buckets(offsets, exact(text), 7)
    end, _ = _parsers.cut(data, chance.randrange(len(data) + 2), chance.random() < 0.5, dialect)
    assert end in (-1, 0, *(row[2] for row in slowly))
    _parsers.split_lines(data, chance.random() < 0.5)
    _parsers.JsonItems(chance.random() < 0.5).rewrite(data)


def objects(chance):
    from tests.core.sources.tables.test_flat_objects import check_against_python, some_lines

    kinds, text = some_lines(chance)
    check_against_python(damaged(chance, text), kinds)


def buffers(chance):
    import numpy as np

    from tests.core.records.test_encoder import NAMES, random_column
    from tfshard.core.records import _encoder
    from tfshard.core.records.encoder import _buffers
    from tfshard.core.records.framing import Framed

    count = chance.choice([0, 1, 3, 65])
    columns = []
    for name in chance.sample(NAMES, chance.randrange(1, 4)):
        column = _buffers(name, random_column(chance, count)[2])
        for part in ("values", "strings", "lists", "valid"):
            if (array := getattr(column, part)) is not None:
                changed = (
                    damaged(chance, array.tobytes()) if chance.random() < 0.15 else exact(array.tobytes())
                )
                column = replace(
                    column,
                    **{part: changed[: len(changed) // array.itemsize * array.itemsize].view(array.dtype)},
                )
        columns.append(column)
    with contextlib.suppress(ValueError):
        _encoder.add_hashes(columns[0], 1, np.zeros(count, np.uint64))
    try:
        data, _ = _encoder.encode(columns, count)
    except ValueError:
        return
    assert len(Framed.parse(data)) == count
    _encoder.loses_digits(exact(chance.randbytes(8)).view(np.float64))


def examples(chance):
    import numpy as np

    from tests.core.records.test_decoder import NAMES, check_against_protobuf, framed, some_record
    from tests.foreign import example
    from tfshard.core.records.decoder import hash_records, splice
    from tfshard.core.records.framing import Framed

    sound = example(some_record(chance), chance.choice([None, None, {"steps": [[1]]}]))
    records = framed([sound, damaged(chance, sound).tobytes()])
    records = Framed(exact(records.bytes), records.offsets)
    check_against_protobuf(records)
    new = framed([example(some_record(chance))] * 2)
    hash_records(records, NAMES[:1])
    if made := splice(records, np.arange(2), new, NAMES[:-1], NAMES[-1:]):
        assert len(Framed.parse(made.bytes)) == 2


def dictionaries(chance):
    import numpy as np

    from tests.core.records.test_dictionary import check_counts_and_ids
    from tfshard.core.records._dictionary import merge
    from tfshard.core.records._framing import frame

    check_counts_and_ids(chance)
    with contextlib.suppress(ValueError):
        merge(damaged(chance, b"\x05\x03abc\x81\x01\x0a0123456789" * 3))
    with contextlib.suppress(ValueError):
        frame(exact(bytes(9)), np.array([0, *chance.choices(range(-1, 12), k=2)]))


def blocks(chance):
    from tests.core.records.test_blocks import table_rows
    from tfshard.core.base.errors import DataError
    from tfshard.core.records._deflate import deflate_rows
    from tfshard.core.records.blocks import Codec
    from tfshard.core.records.framing import scan

    records = table_rows(chance.randrange(2**32), chance.choice([1, 4, 30, 200]))
    codec = Codec(chance.choice(["gzip", "none"]))
    block = codec.block(records).data
    for _ in range(20):
        raw = damaged(chance, records.bytes)
        scan(raw, chance.random() < 0.5)
        assert (packed := deflate_rows(raw)) is None or zlib.decompress(packed, -15) == raw.tobytes()
        with contextlib.suppress(DataError):
            assert records.bytes.tobytes().startswith(codec.unpack(damaged(chance, block)).bytes.tobytes())


def jpegs(chance):
    import numpy as np
    import simplejpeg

    from tests.core.media.image.test_jpeg_walk import some_jpeg
    from tfshard.core.media.image._jpeg_walk import is_flawless, plain_sizes, reduce_into

    sound = some_jpeg(chance.randrange(2**32))
    height, width, colours, _ = simplejpeg.decode_jpeg_header(sound)
    for _ in range(200):
        # The JFIF segment is spared: libjpeg remarks on its version, though that shapes no pixel.
        start, end = 20, chance.choice([200, 640, len(sound)])
        data = sound[:start] + damaged(chance, sound[start:end]).tobytes() + sound[end:]
        reduction = chance.choice([4, 8])
        pixels = np.empty(
            (-(-height // reduction), -(-width // reduction), 1 if colours == "Gray" else 3), np.uint8
        )
        flawless = is_flawless(data)
        assert flawless or not reduce_into(data, pixels, reduction, chance.random() < 0.5)
        sizes = np.empty((1, 3), np.int64)
        plain = plain_sizes(np.frombuffer(data, np.uint8), np.array([0, len(data)]), sizes)
        assert plain == flawless or b"Exif" in data
        if flawless:
            reduce_into(data, pixels, reduction, chance.random() < 0.5)
            simplejpeg.decode_jpeg(data, strict=True)


def resampling(chance):
    import numpy as np

    from tfshard.core.media.image._resample import resample_into

    def side():
        return chance.choice([1, 2, 3, 17, chance.randrange(1, 90)])

    def number(size):
        edges = [0, 1, size, size - 0.5, 0.5, 1e-320, 1e-9, 1e9, 1e19, 1e308, float("inf"), float("nan")]
        return chance.choice([chance.uniform(0, size)] * 12 + edges)

    dtype, channels = chance.choice([np.uint8, np.uint16, np.float32]), chance.choice([1, 2, 3, 4, 5, 9])
    shape = side(), side(), channels
    level = chance.choice([1, 255 if dtype == np.uint8 else 65535])
    source = np.full(shape, level, dtype)
    left, top = (number(size) * chance.choice([1, 1, -1]) for size in shape[1::-1])
    box, size = (left, top, number(shape[1]), number(shape[0])), (side(), side(), channels)
    targets = [np.empty(size, dtype) for _ in range(2)]
    with contextlib.suppress(ValueError):
        for portable, target in enumerate(targets):
            resample_into(source, target, *box, portable)
        assert np.array_equal(*targets), (shape, box, size)
        # A flat picture stays flat, and all around it is zero.
        assert (np.isclose(targets[0], level, rtol=1e-4) | (targets[0] == 0)).all(), (shape, box, size)


def documents(seconds, seed):
    from tests import damage

    end, cases = time.monotonic() + seconds, 0
    with tempfile.TemporaryDirectory() as folder:
        damage.prepare(Path(folder))
        while time.monotonic() < end:
            damage.case(Path(folder), random.Random(f"{seed}:{cases}"))
            cases += 1
    print(f"no fault in {cases} damaged documents")


def fuzz(folder, seconds, seed):
    for source in KERNELS:
        spec = importlib.util.spec_from_file_location(module_of(source), folder / f"{source.stem}.so")
        sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[spec.name])
    chance, cases = random.Random(seed), Counter()
    for target in (rows, objects, buffers, examples, dictionaries, blocks, jpegs, resampling):
        end = time.process_time() + seconds / 5
        while time.process_time() < end:
            target(chance)
            cases[target.__name__] += 1
    print(f"no fault in {dict(cases)}")


def main(seconds="60", seed="0"):
    if folder := os.environ.get("SANITIZED_KERNELS"):
        return fuzz(Path(folder), float(seconds), int(seed))
    documents(float(seconds), seed)
    with tempfile.TemporaryDirectory() as folder:
        build(Path(folder))
        libraries = [
            subprocess.check_output(["gcc", f"-print-file-name={name}"], text=True).strip()
            for name in ("libasan.so", "libstdc++.so")
        ]
        settings = {
            "LD_PRELOAD": " ".join(libraries),
            "ASAN_OPTIONS": "detect_leaks=0",
            "PYTHONMALLOC": "malloc",
        }
        environment = os.environ | settings | {"SANITIZED_KERNELS": folder}
        return subprocess.run(
            [sys.executable, "-m", "tests.fuzz", seconds, seed], cwd=ROOT, env=environment
        ).returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
