"""Generates the inputs of the table benchmarks, the same on every machine."""

import io
import json
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from benchmarks.measure import CACHE, DATA

GIGABYTE = 1_000_000_000

_ROWS = 100_000
_ROW_BYTES = 250
# From a few values to millions, as a click log's devices, sites and users are.
_DISTINCT = np.geomspace(3, 10_000_000, 26).astype(int)
_HEADER = ",".join(["label", *(f"I{n}" for n in range(1, 14)), *(f"C{n}" for n in range(1, 27))]) + "\n"
_LETTERS = np.frombuffer(b"eeeetttaaaooiinnsshhrrddllcumwfgypbvk", np.uint8)


def click_log(size: int = GIGABYTE) -> Path:
    """A label, 13 counts and 26 eight-character ids whose frequencies follow Zipf's law; some cells are empty."""
    return _made(f"clicks-{size}.csv", size, _HEADER.encode(), _clicks)


def text_lines(size: int = GIGABYTE) -> Path:
    """Lines of 4 to 30 words, from 50,000 made-up ones whose frequencies follow Zipf's law."""
    random = np.random.default_rng(1)
    lengths = 2 + (np.log2(np.arange(1, 50_001)) / 2 * random.uniform(0.5, 1.3, 50_000)).astype(int)
    words = pa.array([random.choice(_LETTERS, length).tobytes() for length in lengths])

    def lines(random: np.random.Generator) -> bytes:
        ends = np.concatenate([[0], np.cumsum(random.integers(4, 31, _ROWS))])
        chosen = words.take(_zipf(random, len(words), ends[-1]))
        return b"\n".join(pc.binary_join(pa.ListArray.from_arrays(ends, chosen), b" ").to_pylist()) + b"\n"

    return _made(f"lines-{size}.txt", size, b"", lines)


def documents(size: int = GIGABYTE) -> Path:
    """JSON Lines with a `text` of about 600 words, which are drawn from Shakespeare's at his own frequencies."""
    words = pa.array((DATA / "tables/tinyshakespeare/input.txt").read_text().split())

    def lines(random: np.random.Generator) -> bytes:
        ends = np.concatenate([[0], np.cumsum(random.lognormal(6, 0.9, 2000).astype(int) + 10)])
        texts = pc.binary_join(
            pa.ListArray.from_arrays(ends, words.take(random.integers(len(words), size=ends[-1]))), " "
        )
        return "".join(json.dumps({"text": text}) + "\n" for text in texts.to_pylist()).encode()

    return _made(f"documents-{size}.jsonl", size, b"", lines)


def json_lines(size: int = GIGABYTE) -> Path:
    """The click log's rows as objects, which leave their empty cells out."""

    def lines(random: np.random.Generator) -> bytes:
        rows = _click_table(random).to_pylist()
        filled = ({name: value for name, value in row.items() if value is not None} for row in rows)
        return "".join(json.dumps(row) + "\n" for row in filled).encode()

    return _made(f"clicks-{size}.jsonl", size, b"", lines)


def parquet(size: int = GIGABYTE) -> Path:
    """The rows of a click log of that size, in row groups of 100,000."""
    path = CACHE / f"clicks-{size}.parquet"
    if not path.exists():
        random, left = np.random.default_rng(0), size // _ROW_BYTES
        table = _click_table(random)
        with pyarrow.parquet.ParquetWriter(path.with_suffix(".partial"), table.schema) as writer:
            while left > 0:
                writer.write_table(table[:left])
                table, left = _click_table(random), left - len(table)
        path.with_suffix(".partial").rename(path)
    return path


def repeated(source: Path, times: int, target: Path) -> Path:
    """The file's rows, several times over. No compressor's window reaches from one copy to the next."""
    with target.open("wb") as output:
        for copy in range(times):
            with source.open("rb") as stream:
                stream.seek(len(_HEADER) if copy and source.suffix == ".csv" else 0)
                while block := stream.read(1 << 24):
                    output.write(block)
    return target


def _made(name: str, size: int, header: bytes, part: Callable[[np.random.Generator], bytes]) -> Path:
    """A shorter file is the start of a longer one."""
    path = CACHE / name
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        random = np.random.default_rng(0)
        with path.with_suffix(".partial").open("wb") as stream:
            stream.write(header)
            while (left := size - stream.tell()) > 0:
                data = part(random)
                stream.write(data[: data.find(b"\n", left - 1) + 1] if left < len(data) else data)
        path.with_suffix(".partial").rename(path)
    return path


def _zipf(random: np.random.Generator, distinct: int, count: int) -> np.ndarray:
    return ((distinct + 1) ** random.random(count)).astype(np.int64) - 1


def _click_table(random: np.random.Generator) -> pa.Table:
    columns = [pa.array((random.random(_ROWS) < 0.25).astype(int))]
    for column in range(13):
        counts = random.lognormal(column % 5 + 0.5, 1.5, _ROWS).astype(int) - (column == 1)
        columns.append(pa.array(counts, mask=random.random(_ROWS) < (0, 0.05, 0.2, 0.45)[column % 4]))
    for column, distinct in enumerate(np.random.default_rng(2).permutation(_DISTINCT)):
        ids = ((_zipf(random, distinct, _ROWS) + 977 * column + 1) * 0x9E3779B1 % 2**32).astype(">u4")
        digits = np.frombuffer(ids.tobytes().hex().encode(), "S8")
        columns.append(
            pa.array(digits, pa.string(), mask=random.random(_ROWS) < (0, 0, 0.03, 0, 0.4)[column % 5])
        )
    return pa.table(columns, _HEADER.strip().split(","))


def _clicks(random: np.random.Generator) -> bytes:
    output = io.BytesIO()
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
    pyarrow.csv.write_csv(_click_table(random), output, options)
    return output.getvalue()
