import bz2
import csv
import gzip
import io
import lzma
import pickle
import random

import pyarrow as pa
import pytest

from tfshard.core import storage
from tfshard.core.base.errors import DataError
from tfshard.core.jobs.planning import open_source
from tfshard.core.jobs.recipe import Recipe
from tfshard.core.sources.tables.byte_ranges import data_of
from tfshard.core.sources.tables.delimited import Delimited
from tfshard.core.sources.tables.lines import Lines
from tfshard.core.sources.tables.options import TableOptions
from tfshard.core.sources.tables.rows import Wanted

PACKERS = {
    ".gz": gzip.compress,
    ".bz2": bz2.compress,
    ".xz": lzma.compress,
    ".zst": lambda data: pa.compress(data, "zstd", asbytes=True),
}
NUMBERS = b"n,s\n" + b"".join(b"%d,row %d\n" % (n, n * n) for n in range(3000))


def awkward_rows(chance, count):
    pieces = ["a", "é", "漢", '"', ",", "\n", "\r\n", "\r", " ", '","', "x" * 70]
    return [
        [str(n), *("x" + "".join(chance.choices(pieces, k=chance.randrange(5))) for _ in "ab")]
        for n in range(count)
    ]


@pytest.mark.parametrize("seed", range(12))
def test_no_row_is_lost_or_repeated_at_any_run_size(read, runs_of, seed):
    chance = random.Random(seed)
    rows, text = awkward_rows(chance, 60), io.StringIO()
    csv.writer(text, quoting=chance.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])).writerows(
        [["n", "a", "b"], *rows]
    )
    data = text.getvalue().encode(chance.choice(["utf-8", "utf-8-sig", "utf-16"]))
    expected = [{"n": [int(n)], "a": [a.encode()], "b": [b.encode()]} for n, a, b in rows]
    for size in (1, chance.randrange(2, 64), chance.randrange(64, 600)):
        runs_of(size)
        assert read(gzip.compress(data) if seed % 3 == 0 else data, "t.csv").records == expected


@pytest.mark.parametrize("seed", range(12))
def test_broken_text_gives_the_same_rows_and_rejects_at_any_run_size(read, runs_of, seed):
    chance = random.Random(seed)
    text = "a,b\n" + "".join(chance.choices(['"', ",", "\n", "\n", "x,y", "\r\n", '""', "\r"], k=400))
    options = {"delimiter": ",", "header": True, "skip_rows": 0, "type": "*=text"}
    whole = read(text, "t.csv", **options)
    assert whole.records and whole.rejects
    for size in (1, 7, 90):
        runs_of(size)
        cut = read(text, "t.csv", **options)
        assert (cut.records, cut.rejects) == (whole.records, whole.rejects)


@pytest.mark.parametrize("seed", range(6))
def test_every_line_of_text_is_one_record_at_any_run_size(read, runs_of, seed):
    chance = random.Random(seed)
    lines = [
        "".join(chance.choices(["a", "é", '"', " ", "\u2028", "\x0c"], k=chance.randrange(9)))
        for _ in range(80)
    ]
    runs_of(chance.randrange(1, 40))
    result = read("".join(line + chance.choice(["\n", "\r\n"]) for line in lines), "t.txt", format="text")
    assert result.column("text") == [line.encode() for line in lines]


@pytest.mark.parametrize("suffix", PACKERS)
def test_a_compressed_file_is_read_in_all_its_members_and_refused_when_cut_short(read, runs_of, suffix):
    runs_of(5000)
    data = PACKERS[suffix](NUMBERS[:20_000]) + PACKERS[suffix](NUMBERS[20_000:])
    assert read(data, "t.csv" + suffix).column("n") == list(range(3000))
    with pytest.raises(DataError, match="damaged or cut short"):
        read(data[:-40], "t.csv" + suffix)


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz"])
def test_refs_that_travel_read_the_same_and_carry_only_what_cannot_be_read_again(tmp_path, runs_of, name):
    runs_of(9000)
    (tmp_path / name).write_bytes(gzip.compress(NUMBERS) if name.endswith("gz") else NUMBERS)
    source = open_source(Recipe.of({"source": tmp_path / name}))
    packed = [pickle.dumps(ref) for ref in source.refs()]
    assert len(packed) > 4
    assert (sum(map(len, packed)) > len(NUMBERS)) == name.endswith("gz")
    batches = pickle.loads(pickle.dumps(source.reader))([pickle.loads(each) for each in packed])
    assert [row["n"] for batch in batches for row in batch.records()] == list(range(3000))


@pytest.mark.parametrize(
    ("name", "text"),
    [("t.txt", "a\nb\n" + "x" * 3000 + "\nc\n"), ("t.csv", 'a,b\n1,2\n3,"open\n' + "4,5\n" * 900)],
    ids=["line", "quote"],
)
def test_a_row_above_the_limit_stops_the_job_and_is_named(read, runs_of, name, text):
    runs_of(100)
    with pytest.raises(DataError, match=r"line 3: the row is longer than 1 kB.*--max-record-size"):
        read(text, name, max_record_size="1kB")


@pytest.mark.parametrize("limit", [1, 2, 3, 700, 3001, 9000])
def test_a_limit_counts_inputs_whether_or_not_they_are_rejected(read, runs_of, limit):
    runs_of(2000)
    result = read(NUMBERS.replace(b"\n1,", b"\nshort\n1,"), "t.csv", limit=limit)
    assert len(result.records) + len(result.rejects) == min(limit, 3001)
    assert result.column("n") == list(range(len(result.records)))


def test_a_file_that_changes_under_the_job_stops_it(tmp_path, runs_of):
    runs_of(2000)
    (tmp_path / "t.csv").write_bytes(NUMBERS)
    runs = Delimited(TableOptions()).runs(storage.stat(str(tmp_path / "t.csv")))
    next(runs)
    (tmp_path / "t.csv").write_bytes(NUMBERS[:-100])
    with pytest.raises(DataError, match="changed"):
        list(runs)


def guessed(format, file, span):
    return {
        start: run
        for at in range(0, file.size, span)
        for start, run in format.guess(file, at, at + span).items()
    }


@pytest.mark.parametrize("seed", range(20))
def test_cuts_that_were_guessed_apart_are_those_of_one_reader(tmp_path, runs_of, seed):
    chance = random.Random(seed)
    pieces = ['"', ",", "\n", "x,y", "\r\n", '""', "\r", ',"a\nb,c\r\nd\n",', '\n"\n', "plain" * 4]
    text = "a,b\n" + "".join(chance.choices(pieces, [chance.random() for _ in pieces], k=500))
    (tmp_path / "t").write_bytes(text.encode(chance.choice(["utf-8", "utf-8-sig"])))
    file = storage.stat(str(tmp_path / "t"))
    format = (Delimited if seed % 4 else Lines)(TableOptions(delimiter=",", header=True, skip_rows=0))
    for size in (1, chance.randrange(2, 20), chance.randrange(20, 300)):
        runs_of(size)
        guesses = guessed(format, file, chance.randrange(60, 600))
        alone, chained = list(format.runs(file)), list(format.chained(file, guesses))
        assert chained == alone
        assert [bytes(data_of(run)) for run in chained] == [bytes(run.data) for run in alone]
        assert any(run.data is None for run in chained)


def test_a_span_that_begins_inside_a_quoted_cell_is_mended_and_no_other_is_read_again(tmp_path, runs_of):
    runs_of(1000)
    rows = [b'%d,"one\ntwo"\n' % n for n in range(1000)]
    rows[500] = b'500,"' + b"1,2\n" * 1500 + b'"\n'
    (tmp_path / "t.csv").write_bytes(b"n,s\n" + b"".join(rows))
    format, file = Delimited(TableOptions()), storage.stat(str(tmp_path / "t.csv"))
    guesses = guessed(format, file, 2000)
    chained = list(format.chained(file, guesses))
    assert guesses.keys() - {run.start for run in chained}
    assert sum(run.data is not None for run in chained) == 1
    numbers = [number for run in chained for rows in format.read(run, Wanted()) for number in rows.numbers]
    assert numbers == [2 + 2 * n + 1499 * (n > 500) for n in range(1000)]
