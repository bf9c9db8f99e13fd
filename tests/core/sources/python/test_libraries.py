"""Streams of the real libraries. Nothing here reaches Hugging Face's hub."""

import contextlib
import io
import sqlite3

import adbc_driver_sqlite.dbapi as adbc
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from PIL import Image

import tfshard
from tfshard.core.base.errors import DataError, UsageError

ROWS = [{"id": at, "price": None if at < 400 else at / 4, "kind": "abc"[at % 3]} for at in range(500)]
TABLE = pa.Table.from_pylist(ROWS)
QUERY = "select * from sales"


@pytest.fixture(scope="module")
def datasets(tmp_path_factory):
    # Imported under the variables below, it would stay offline for the tests of tokenisers.
    from huggingface_hub import constants

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(constants, "HF_HUB_OFFLINE", True)
        patch.setenv("HF_HUB_OFFLINE", "1")
        patch.setenv("HF_DATASETS_OFFLINE", "1")
        patch.setenv("HF_HOME", str(tmp_path_factory.mktemp("hugging-face")))
        import datasets

        assert datasets.config.HF_HUB_OFFLINE
        yield datasets


@pytest.fixture
def stack():
    with contextlib.ExitStack() as stack:
        yield stack


def sqlite(stack, row_factory=None):
    connection = stack.enter_context(contextlib.closing(sqlite3.connect("sales.db")))
    connection.execute("create table sales (id integer, price real, kind text)")
    connection.executemany("insert into sales values (:id, :price, :kind)", ROWS)
    connection.commit()
    connection.row_factory = row_factory
    return connection.execute(QUERY)


def through_adbc(stack):
    sqlite(stack).close()
    cursor = stack.enter_context(stack.enter_context(adbc.connect("sales.db")).cursor())
    cursor.execute(QUERY)
    return cursor


def duck(stack):
    return stack.enter_context(duckdb.connect()).register("sales", TABLE)


STREAMS = {
    "sqlite3": sqlite,
    "sqlite3 rows": lambda stack: sqlite(stack, sqlite3.Row),
    "sqlite3 dicts": lambda stack: sqlite(stack, lambda _, row: dict(zip(ROWS[0], row, strict=True))),
    "adbc": through_adbc,
    "duckdb cursor": lambda stack: duck(stack).execute(QUERY),
    "duckdb relation": lambda stack: duck(stack).sql(QUERY),
    "polars": lambda _: pl.from_arrow(TABLE).cast({"kind": pl.Categorical}),
    "lazy polars": lambda _: pl.from_arrow(TABLE).lazy(),
    "polars slices": lambda _: pl.from_arrow(TABLE).iter_slices(70),
    "arrow reader": lambda _: TABLE.to_reader(30),
    "arrow batches": lambda _: TABLE.to_batches(1),
    "pandas chunks": lambda _: pd.read_csv(io.StringIO(TABLE.to_pandas().to_csv(index=False)), chunksize=60),
}


@pytest.mark.parametrize("name", STREAMS)
def test_a_stream_is_spooled_with_every_value(name, spool_of, stack):
    spool = spool_of(STREAMS[name](stack))
    table = pa.concat_tables(map(spool.table, spool.pieces))
    assert table.to_pylist() == ROWS
    assert table.schema.types[:2] == [pa.int64(), pa.float64()]


@pytest.mark.parametrize("name", ["sqlite3", "pandas chunks"])
def test_a_stream_gives_the_records_and_splits_of_its_table(name, converted, stack):
    options = {"split": "train=0.7,test=0.3", "label": "kind"}
    assert converted(STREAMS[name](stack), **options) == converted(TABLE, **options)


def test_chunks_of_pandas_may_disagree_on_types(converted):
    text = "code,note,code\n" + "7,,1\n" * 600 + "A7,late,2\n" * 300
    chunks = pd.read_csv(io.StringIO(text), chunksize=300)
    frames = (chunk.set_axis(["code", "note", "code"], axis=1) for chunk in chunks)
    records = converted(frames)["records"]["train"]
    assert records[0] == {"code": "7", "note": None, "code_2": 1}
    assert records[-1] == {"code": "A7", "note": "late", "code_2": 2}


def test_an_id_is_not_rounded_because_a_later_chunk_has_floats():
    frames = [pa.table({"id": [2**60 + 1] * 900}), pa.table({"id": [0.5] * 900})]
    with pytest.raises(DataError, match='"id" holds both int64 and double, and a value would change'):
        tfshard.convert(iter(frames), "out")


def test_frames_may_hold_pillow_images(converted):
    frame = pd.DataFrame(
        {"image": [Image.new("RGB", (4, 4), at) for at in range(60)], "label": ["a", "b"] * 30}
    )
    assert converted(frame[at : at + 7] for at in range(0, 60, 7)) == converted(frame)


def test_a_column_of_sqlite_that_mixes_numbers_and_text_is_text(converted, stack):
    cursor = sqlite(stack).execute("select case when id < 333 then id else kind end as mixed from sales")
    found = [row["mixed"] for row in converted(cursor)["records"]["train"]]
    assert found == [str(row["id"]) if row["id"] < 333 else row["kind"] for row in ROWS]


def test_a_cursor_with_nothing_to_give_says_so(stack):
    cursor = sqlite(stack)
    for unused in (
        cursor.connection.cursor(),
        stack.enter_context(stack.enter_context(adbc.connect()).cursor()),
    ):
        with pytest.raises(UsageError, match="Execute a query on it first"):
            tfshard.convert(unused, "out")
    with pytest.raises(DataError, match="no record"):
        tfshard.convert(cursor.execute(f"{QUERY} where id < 0"), "out")


def test_a_query_that_fails_midway_commits_nothing(stack, tmp_path):
    query = "select case when range < 300000 then range else error('gone') end as id from range(400000)"
    with pytest.raises(DataError, match=r"failed after [\d,]+ rows: .*gone"):
        tfshard.convert(duck(stack).execute("set threads = 1").sql(query), "out")
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_tables_and_dicts_do_not_mix():
    with pytest.raises(UsageError, match="item 2 of the source is of type dict, and the first was a table"):
        tfshard.convert(iter([TABLE, ROWS[0]]), "out")


def reviews(datasets, names=("poor", "good", "unseen")):
    features = datasets.Features(
        {"text": datasets.Value("string"), "stars": datasets.ClassLabel(names=list(names))}
    )
    columns = {"text": [f"review {at}" for at in range(400)], "stars": [at % 2 for at in range(400)]}
    return datasets.Dataset.from_dict(columns, features)


@pytest.mark.parametrize("lazy", [False, True])
def test_hugging_face_splits_keep_their_rows_and_class_names(lazy, datasets, converted):
    whole = reviews(datasets).shuffle(seed=1, keep_in_memory=True)
    parts = {"train": whole.select(range(390)), "validation": whole.select(range(390, 400))}
    lazily = datasets.IterableDatasetDict({name: part.to_iterable_dataset() for name, part in parts.items()})
    found = converted(lazily if lazy else datasets.DatasetDict(parts))
    assert found["records"] == {name: list(part) for name, part in parts.items()}
    assert found["classes"] == ["poor", "good", "unseen"]


def test_hugging_face_splits_must_number_their_classes_alike(datasets):
    with pytest.raises(DataError, match="train and test number their classes differently"):
        tfshard.convert({"train": reviews(datasets), "test": reviews(datasets, ("good", "poor"))}, "out")


def test_class_names_that_are_not_the_labels_are_missed_aloud(datasets, tmp_path):
    both = reviews(datasets).add_column("label", [0] * 400, feature=datasets.ClassLabel(names=["book"]))
    tfshard.convert(both, "out")
    assert "and not those of stars. Choose it with --label" in (tmp_path / "out/_meta/run.json").read_text()


def test_the_functions_and_format_of_a_hugging_face_dataset_apply(datasets, converted):
    dataset = reviews(datasets)
    loud = [{"text": text.upper()} for text in dataset["text"]]
    transformed = dataset.with_transform(lambda rows: {"text": [text.upper() for text in rows["text"]]})
    mapped = dataset.to_iterable_dataset().map(
        lambda row: {"text": row["text"].upper()}, remove_columns="stars"
    )
    assert converted(transformed)["records"] == converted(mapped)["records"] == {"train": loud}
    assert converted(dataset.with_format("numpy", ["text"]))["records"]["train"][0] == {"text": "review 0"}


@pytest.mark.parametrize("lazy", [False, True])
def test_hugging_face_images_keep_their_pixels_and_class_names(lazy, datasets, converted):
    pixels = np.random.default_rng(0).integers(0, 255, (30, 10, 10, 3), np.uint8)
    features = datasets.Features(
        {"image": datasets.Image(), "pet": datasets.ClassLabel(names=["dog", "cat"])}
    )
    columns = {"image": list(map(Image.fromarray, pixels)), "pet": [at % 2 for at in range(30)]}
    dataset = datasets.Dataset.from_dict(columns, features)
    found = converted(dataset.to_iterable_dataset() if lazy else dataset)
    assert found["classes"] == ["dog", "cat"]
    records = sorted(found["records"]["train"], key=lambda row: row["image/index"])
    assert [row["image/class/text"] for row in records] == ["dog", "cat"] * 15
    assert np.array_equal([Image.open(io.BytesIO(row["image/encoded"])) for row in records], pixels)
