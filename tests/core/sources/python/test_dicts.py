"""A generator must give what the list of its dicts gives, wherever the pieces of its spool are cut."""

import datetime
import decimal
import itertools
import pickle
import threading
import weakref
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image

import tfshard
from tfshard.core import storage
from tfshard.core.base.errors import DataError, UsageError
from tfshard.core.jobs.recipe import locations
from tfshard.core.records.from_dicts import table_of
from tfshard.core.sources.python import needs_spool, spooled

SUMMER, WINTER = (datetime.timezone(datetime.timedelta(hours=hours)) for hours in (2, 1))

EARLY_AND_LATE = {
    "appears": (None, "word"),
    "vanishes": (3, None),
    "fraction": (3, 2.5),
    "flag": (True, 7),
    "bytes": ("word", b"\xff"),
    "file_name": ("word", "caf\udce9"),
    "becomes_list": (3, [1, 2]),
    "empty_list": ([], ["a"]),
    "empty_array": (np.array([]), [2**60 + 1]),
    "list_of_fractions": ([1, 2], [0.5]),
    "field": ({"a": 1}, {"a": 1.5, "b": "x"}),
    "matrix": ([1, 2], np.arange(4).reshape(2, 2)),
    "nested_list": ([[1], [2]], np.arange(4).reshape(2, 2)),
    "float32": (np.float32(0.5), 0.1),
    "digits": (decimal.Decimal("1.5"), decimal.Decimal("1234.125")),
    "zone": (datetime.datetime(2024, 7, 1, tzinfo=SUMMER), datetime.datetime(2024, 12, 1, tzinfo=WINTER)),
}


def changing(columns, count=120):
    return [
        {"id": at} | {name: value for name, pair in columns.items() if (value := pair[at >= 90]) is not None}
        for at in range(count)
    ]


@pytest.mark.parametrize("name", EARLY_AND_LATE)
def test_a_column_that_changes_late_is_what_all_the_dicts_make_together(name, spool_of):
    rows = changing({name: EARLY_AND_LATE[name]})
    spool = spool_of(iter(rows))
    table = pa.concat_tables(map(spool.table, spool.pieces))
    assert table.to_pylist() == table_of(rows).to_pylist()
    assert repr(spool.head()) == repr(
        [{**dict.fromkeys(got), **row} for got, row in zip(spool.head(), rows, strict=True)]
    )


def test_late_columns_give_the_records_splits_and_rejects_of_a_list(converted):
    rows = changing(EARLY_AND_LATE)
    for at, row in enumerate(rows):
        row |= {"kind": "ab"[at % 2], "count": "many" if at in (5, 101) else str(at)}
    options = {"split": "train=0.6,test=0.4", "label": "kind", "type": {"count": "int"}, "max_rejected": 2}
    streamed = converted(iter(rows), **options)
    assert streamed == converted(rows, **options)
    assert [(each["file"], each["row"]) for each in streamed["rejects"]] == [
        ("the source", 6),
        ("the source", 102),
    ]


def test_a_limit_may_end_inside_any_piece(converted):
    found = converted(({"id": at} for at in range(300)), limit=130)
    assert [row["id"] for row in found["records"]["train"]] == list(range(130))


def picture(at):
    return np.random.default_rng(at).integers(0, 255, (12, 16, 3), np.uint8)


def saved(at):
    Path("photos").mkdir(exist_ok=True)
    if at != 33:
        Image.fromarray(picture(at)).save(f"photos/{at}.png")
    return Path(f"photos/{at}.png") if at % 2 else f"photos/{at}.png"


@pytest.mark.parametrize("image_of", [picture, lambda at: Image.fromarray(picture(at)), saved])
def test_dicts_of_images_give_the_records_of_a_list(image_of, converted):
    rows = [{"image": image_of(at), "label": at % 2 if at < 35 else "other"} for at in range(40)]
    streamed = converted(iter(rows), split="train=0.7,test=0.3", max_rejected=1)
    assert streamed == converted(rows, split="train=0.7,test=0.3", max_rejected=1)
    assert [each["row"] for each in streamed["rejects"]] == [34] * (image_of is saved)


def test_bare_images_give_the_records_of_a_list(converted):
    images = [Image.fromarray(picture(at)) for at in range(30)]
    assert converted(iter(images)) == converted(images)


def test_pairs_give_the_records_of_images_and_labels(converted):
    images, labels = np.stack([picture(at) for at in range(30)]), np.arange(30) % 3
    assert converted(zip(images, labels, strict=True)) == converted((images, labels))


def test_a_stream_of_anything_else_is_refused_without_reading_it_all():
    with pytest.raises(UsageError, match=r"gives items of type int\. Give dicts"):
        tfshard.convert(itertools.count(), "out")


def test_dicts_of_boxes_give_the_records_and_rejects_of_a_list(converted):
    boxes = (np.array([[1, 2, 8, 9]]), [[1, 2, 8, 9.5]])
    rows = [{"image_path": saved(at), "gt_boxes": boxes[at > 20], "class_ids": ["cat"]} for at in range(32)]
    rows[25], rows[28]["gt_boxes"] = None, "nowhere"
    streamed = converted(iter(rows), box_format="xyxy", max_rejected=2)
    assert streamed == converted(rows, box_format="xyxy", max_rejected=2)
    assert sorted(each["row"] for each in streamed["rejects"]) == [26, 29]


def test_a_generator_may_fill_one_dict_and_one_array_again(spool_of):
    def rows():
        row = {"pair": np.zeros(2, int)}
        for row["id"] in range(100):
            row["pair"][:] = row["id"]
            yield row

    spool = spool_of(rows())
    assert [(row["id"], *row["pair"]) for row in spool.head()] == [(at, at, at) for at in range(100)]


def test_only_a_few_pieces_are_alive_at_once(spool_of):
    class Text(str):
        pass

    alive, most = weakref.WeakValueDictionary(), 0

    def rows():
        nonlocal most
        for at in range(1000):
            alive[at] = text = Text("x" * (1 if at < 500 else 3000))
            most = max(most, sum(map(len, alive.values())))
            yield {"text": text}

    assert len(spool_of(rows())) == 1000
    assert most < 30_000


def test_a_short_stream_is_not_written(tmp_path):
    given = locations({"train": iter([{"a": 1}]), "test": "rows.csv"})
    found = spooled(given, lambda name: pytest.fail("it asked for a file"))
    assert [each.target for each in found] == [[{"a": 1}], "rows.csv"]
    assert needs_spool(given) and not needs_spool(found)


@pytest.mark.parametrize(
    "error", [ConnectionResetError(104, "reset"), pa.ArrowInvalid("theirs"), KeyboardInterrupt()]
)
def test_the_generators_own_error_arrives_untouched_and_leaves_nothing(error, tmp_path):
    def failing():
        yield from ({"id": at} for at in range(300))
        raise error

    said = str(error)
    with pytest.raises(type(error)) as caught:
        tfshard.convert({"test": ({"id": at} for at in range(300)), "train": failing()}, "out")
    assert caught.value is error and str(error) == said and error.__context__ is None
    assert caught.traceback[-1].name == "failing"
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


@pytest.mark.parametrize(
    ("late", "message"),
    [
        ({"id": "word"}, r'feature "id" holds int.* which one feature cannot store'),
        ([1], r"row 201 of the source is of type list\. Give dicts only"),
    ],
)
def test_a_late_row_that_fits_no_table_is_named_and_leaves_nothing(late, message, tmp_path):
    rows = [{"id": at} for at in range(200)] + [late] * 100
    with pytest.raises((DataError, UsageError), match=message):
        tfshard.convert(iter(rows), "out")
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_a_value_that_cannot_be_kept_is_refused_and_leaves_nothing(spool_of, tmp_path):
    with pytest.raises(DataError, match=r"rows \d+ to 201 of the source hold a value that cannot be stored"):
        spool_of({"id": at if at < 200 else threading.Lock()} for at in range(201))
    assert not list(tmp_path.iterdir())


def test_a_changed_spool_is_not_loaded(spool_of):
    spool = spool_of({"pair": (at, 1)} for at in range(100))
    Path(spool.path).write_bytes(pickle.dumps([{"pair": (0, 0)}]))
    with pytest.raises(DataError, match="copy of the source has been changed") as caught:
        spool.head(1)
    assert spool.path not in str(caught.value)


def test_a_stream_is_read_from_its_spool_in_the_temporary_folder(tmp_path):
    def size_of_spool(record):
        return {"bytes": sum(path.stat().st_size for path in tmp_path.glob("temp/*/spool-*"))}

    dataset = tfshard.convert(
        ({"id": at} for at in range(200)), "out", [size_of_spool], temp_dir="temp", workers=1
    )
    assert min(row["bytes"] for row in dataset["train"]) > 200 * 8
    assert not [path for path in tmp_path.glob("temp/**/*") if path.is_file()]


def test_a_failed_job_leaves_no_spool_and_the_next_uses_none_of_its_work(tmp_path):
    def rows(word):
        return ({"id": at, "word": word, "count": "1" if at < 190 else "many"} for at in range(200))

    with pytest.raises(DataError, match="were rejected"):
        tfshard.convert(rows("old"), "out", type={"count": "int"}, max_rejected=0)
    assert not list(tmp_path.rglob("spool-*"))
    dataset = tfshard.convert(rows("new"), "out", type={"count": "int"}, max_rejected=10)
    assert [row["word"] for row in dataset["train"]] == ["new"] * 190


def test_workers_that_get_the_job_as_a_pickle_read_the_spool(converted):
    rows = changing(EARLY_AND_LATE)
    assert converted(iter(rows), beam_options=["--direct_runner_bundle_repeat=1"]) == converted(rows)


@pytest.mark.parametrize("scheme", ["gs", "s3"])
def test_the_spool_may_lie_in_a_bucket(bucket):
    dataset = tfshard.convert(({"id": at} for at in range(200)), f"{bucket}/out")
    assert [row["id"] for row in dataset["train"]] == list(range(200))
    assert not [file for file in storage.walk(f"{bucket}/out") if "spool" in file.name]
