import numpy as np
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

from tfshard.core import storage
from tfshard.core.sources.tables import columnar, decoded_size
from tfshard.core.sources.tables.in_memory import InMemory
from tfshard.core.sources.tables.options import TableOptions

SIZE = 20_000
LONG = "lorem ipsum " * 200
# All the weight is at the end, where neither the mean nor the first rows show it.
CODES = pa.array([None] * 3 + [0] * 3997 + [1] * 400, pa.int32())
WORDS = pa.DictionaryArray.from_arrays(CODES, ["a", LONG])
TEXT = WORDS.dictionary_decode()
ONE_EACH = np.arange(len(TEXT) + 1, dtype=np.int32)
ZEROS = pa.array([[0]] * 4000 + [[0] * 300] * 400)
DELTA = {"use_dictionary": False, "column_encoding": {"x": "DELTA_BYTE_ARRAY"}}

PARQUET = {
    "dictionary": (TEXT, {}),
    "typed as a dictionary": (WORDS, {}),
    "delta": (TEXT, DELTA),
    "compressed": (TEXT, {"use_dictionary": False, "compression": "zstd"}),
    "dictionary in lists": (pa.ListArray.from_arrays(ONE_EACH, TEXT), {}),
    "dictionary in a struct": (pa.StructArray.from_arrays([CODES, TEXT], ["n", "s"]), {}),
    "dictionary in a map": (pa.MapArray.from_arrays(ONE_EACH, TEXT.fill_null(""), TEXT), {}),
    "runs in lists": (ZEROS, {}),
}
ARROW = {
    "plain": TEXT,
    "dictionary": WORDS,
    "run ends": pa.RunEndEncodedArray.from_arrays([3, 4000, 4400], [None, "a", LONG]),
    "views": TEXT.cast(pa.string_view()),
    "dictionary in lists": pa.ListArray.from_arrays(ONE_EACH, WORDS),
    "dictionary in fixed lists": pa.FixedSizeListArray.from_arrays(WORDS, 1),
    "dictionary in a struct": pa.StructArray.from_arrays([WORDS], ["s"]),
    "list views": pa.ListViewArray.from_arrays([0] * 4400, [1] * 4000 + [300] * 400, [0] * 300),
}


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(columnar, "RUN_BYTES", SIZE)
    monkeypatch.setattr(decoded_size, "_MOST_BYTES", 5 * SIZE)


def opened(source):
    if isinstance(source, pa.Table):
        return InMemory(TableOptions(), {"t": source}), storage.File("t", "t", source.nbytes, "")
    form = columnar.Parquet if source.suffix == ".parquet" else columnar.ArrowFile
    return form(TableOptions()), storage.stat(str(source))


def check_batches(source, column):
    """Their size is that of the same values as Arrow builds them from Python's."""
    (form, file), values = opened(source), []
    for run in form.runs(file):
        for rows in form.read(run, columnar.Wanted()):
            assert rows.numbers.tolist() == list(range(len(values) + 1, len(values) + rows.count + 1))
            found = rows.columns["x"].to_pylist()
            assert pa.array(found).nbytes <= 2.2 * SIZE
            values += found
    assert values == column.to_pylist()


@pytest.mark.parametrize("case", PARQUET)
def test_skewed_parquet_is_read_and_passed_on_in_bounded_batches(tmp_path, monkeypatch, case):
    column, options = PARQUET[case]
    pq.write_table(pa.table({"x": column}), tmp_path / "t.parquet", **options)
    read, plain = [], columnar.regrouped
    monkeypatch.setattr(
        columnar,
        "regrouped",
        lambda batches, *sizes: plain((read.append(b.nbytes) or b for b in batches), *sizes),
    )
    check_batches(tmp_path / "t.parquet", column)
    assert max(read) <= 5.5 * SIZE


@pytest.mark.parametrize("case", ARROW)
@pytest.mark.parametrize("in_file", [False, True])
def test_arrow_columns_that_share_values_are_cut_by_their_decoded_size(tmp_path, case, in_file):
    table = pa.table({"x": ARROW[case]})
    pyarrow.feather.write_feather(table, tmp_path / "t.arrow", compression="zstd")
    check_batches(tmp_path / "t.arrow" if in_file else table, ARROW[case])


def test_ordinary_parquet_is_read_once_in_full_batches(tmp_path, monkeypatch):
    random = np.random.default_rng(0)
    words = [random.bytes(8).hex() for _ in range(4000)]
    pq.write_table(pa.table({"x": words, "y": random.random(4000)}), tmp_path / "t.parquet")
    monkeypatch.delattr(decoded_size.RowGroup, "_measured")
    form, file = opened(tmp_path / "t.parquet")
    (run,) = form.runs(file)
    counts = [rows.count for rows in form.read(run, columnar.Wanted())]
    assert len(set(counts[:-1])) == 1 and SIZE / 2 < counts[0] * 28 <= SIZE


@pytest.mark.parametrize("write", [pq.write_table, pyarrow.feather.write_feather])
def test_a_sample_of_repeated_text_is_bounded_in_bytes(tmp_path, write):
    path = tmp_path / ("t.parquet" if write is pq.write_table else "t.arrow")
    write(pa.table({"x": [LONG] * 2000}), path)
    form, file = opened(path)
    sample = [rows for run in form.probes(file, 500) for rows in form.read(run, columnar.Wanted())]
    assert len(LONG) < sum(rows.table.get_total_buffer_size() for rows in sample) < 2 * SIZE
