"""Every Arrow type, by every way into tfshard. The oracle is the same data in a plain type."""

import datetime
import decimal
import json
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import tfshard
from tests import sources
from tests.readback import dataset_bytes, records_of
from tfshard.core.jobs.conversion import converted
from tfshard.core.jobs.planning import open_source
from tfshard.core.jobs.recipe import Recipe

WORDS = ["a", None, "a word that is too long to lie in its view"]
LISTS = [[1, 2], None, [3]]
TEXTS = {"c": [[b"a"], None, [WORDS[2].encode()]]}
NUMBERS = {"c": [[1], None, [3]]}
FLOATS = {"c": [[1.5], None, [3.0]]}
LISTED = {"c": LISTS}
DECIMALS = [decimal.Decimal("1.5"), None, decimal.Decimal(3)]
TICKS = [1, None, 3]


def _cases():
    """A name, the array, and what each of its features must hold."""
    for kind in ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"):
        yield kind, pa.array(TICKS, kind), NUMBERS
    yield "bool", pa.array([True, None, False]), {"c": [[1], None, [0]]}
    for kind in ("float16", "float32", "float64"):
        yield kind, pa.array(np.array([1.5, 0, 3], kind), mask=np.array([False, True, False])), FLOATS
    for bits in (32, 64, 128, 256):
        if make := getattr(pa, f"decimal{bits}", None):
            yield f"decimal{bits}", pa.array(DECIMALS, make(5, 1)), FLOATS
    for kind in ("string", "large_string", "string_view", "binary", "large_binary", "binary_view"):
        yield kind, pa.array(WORDS, getattr(pa, kind)()), TEXTS
    yield "fixed_size_binary", pa.array([b"a", None, b"b"], pa.binary(1)), {"c": [[b"a"], None, [b"b"]]}
    yield "null", pa.nulls(3), {}
    yield "date32", pa.array(TICKS, pa.date32()), NUMBERS
    yield "date64", pa.array([86_400_000, None, 3 * 86_400_000], pa.date64()), NUMBERS
    for unit, factor in {"s": 10**6, "ms": 1000, "us": 1, "ns": None}.items():
        ticks = TICKS if factor else [1001, None, 3999]
        stored = {"c": [[factor or 1], None, [3 * (factor or 1)]]}
        time = pa.time32(unit) if unit in ("s", "ms") else pa.time64(unit)
        for kind in (pa.timestamp(unit), pa.timestamp(unit, "Asia/Tokyo"), pa.duration(unit), time):
            yield str(kind), pa.array(ticks, kind), stored
    yield "before 1970", pa.array([-1, None, -1001], pa.timestamp("ns")), {"c": [[-1], None, [-2]]}
    yield "year 33658", pa.array([10**12, None, 3], pa.timestamp("s")), {"c": [[10**18], None, [3 * 10**6]]}
    for kind in ("list_", "large_list", "list_view", "large_list_view"):
        yield kind, pa.array(LISTS, getattr(pa, kind)(pa.int32())), LISTED
    yield "fixed_size_list", pa.array([[1], [2], [3]], pa.list_(pa.int8(), 1)), {"c": [[1], [2], [3]]}
    boxed = [word and [word] for word in WORDS]
    yield "list of views", pa.array(boxed, pa.large_list(pa.string_view())), TEXTS
    yield "list of nanoseconds", pa.array([[1001], None, [3999]], pa.list_(pa.timestamp("ns"))), NUMBERS
    for kind in (pa.string(), pa.string_view()):
        words = pa.array(WORDS, kind)
        yield f"struct of {kind}", pa.StructArray.from_arrays([words], ["x"]), {"c/x": TEXTS["c"]}
        coded = pa.DictionaryArray.from_arrays(pa.array([0, None, 2], pa.uint32()), words.cast(kind))
        yield f"dictionary of {kind}", coded, TEXTS
    pairs = pa.array([[("k", 1)], None, [("l", 3)]], pa.map_(pa.string(), pa.int64()))
    yield "map", pairs, {"c/key": [[b"k"], None, [b"l"]], "c/value": NUMBERS["c"]}
    yield "run_end_encoded", pc.run_end_encode(pa.array(WORDS)), TEXTS
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(np.arange(6, dtype=np.int32).reshape(3, 2))
    yield "fixed_shape_tensor", tensors, {"c": [[0, 1], [2, 3], [4, 5]]}
    if hasattr(pa, "json_"):
        yield "json", pa.array(["1", None, "[]"], pa.json_()), {"c": [[b"1"], None, [b"[]"]]}
        yield (
            "uuid",
            pa.array([b"a" * 16, None, b"b" * 16], pa.uuid()),
            {"c": [[b"a" * 16], None, [b"b" * 16]]},
        )


CASES = {name: (array, stored) for name, array, stored in _cases()}
UNSTORABLE = {
    "interval": pa.array([(1, 2, 3)] * 3, pa.month_day_nano_interval()),
    "sparse union": pa.UnionArray.from_sparse(
        pa.array([0, 1, 0], pa.int8()), [pa.array(TICKS), pa.array(WORDS)]
    ),
    "dense union": pa.UnionArray.from_dense(
        pa.array([0, 1, 0], pa.int8()), pa.array([0, 0, 2], pa.int32()), [pa.array(TICKS), pa.array(WORDS)]
    ),
}


def table_of(names):
    return pa.table({"id": [0, 1, 2]} | {f"c{at}": CASES[name][0] for at, name in enumerate(names)})


def in_parquet(name):
    try:
        pq.write_table(table_of([name]), sink := pa.BufferOutputStream())
        return pq.read_table(pa.BufferReader(sink.getvalue())).num_rows == 3
    except (pa.ArrowException, OSError):
        return False


def check(folder, names):
    records = sorted(records_of(folder), key=lambda record: record["id"])
    for at, name in enumerate(names):
        for feature, expected in CASES[name][1].items():
            assert [record.get(f"c{at}{feature[1:]}") for record in records] == expected, name


def unchanged(value):
    return value


@pytest.mark.parametrize(
    ("steps", "options"),
    [
        ([], {}),
        ([], {"split": {"train": 0.5, "test": 0.5}, "shuffle": True}),
        ([], {"beam_options": ["--direct_runner_bundle_repeat=1"]}),
        ([unchanged], {}),
        ([tfshard.BatchStep(unchanged)], {"folds": 2}),
    ],
    ids=["plain", "split", "cluster", "step", "batch step"],
)
def test_a_table_of_every_type_converts(tmp_path, steps, options):
    table = table_of(CASES)
    tfshard.convert(pa.concat_tables([table[:1], table[1:]]), tmp_path / "out", steps, **options)
    check(tmp_path / "out", CASES)


def test_a_batch_step_may_give_every_type(tmp_path):
    step = tfshard.BatchStep(lambda rows: table_of(CASES))
    tfshard.convert([{"n": n} for n in range(3)], tmp_path / "out", [step])
    check(tmp_path / "out", CASES)


@pytest.mark.parametrize("name", CASES)
def test_each_type_can_group_rows_or_is_refused_in_words(name):
    try:
        source = open_source(Recipe.of({"source": table_of([name]), "folds": 2, "group_by": "c0"}))
    except tfshard.UsageError as error:
        assert "c0" in str(error)
    else:
        assert sum(map(len, converted(source, Recipe(), list(source.refs())))) == 3


@pytest.mark.slow
@pytest.mark.parametrize(
    "kind", ["parquet", "arrow", "parquet of images", "arrow of images", "parquet of boxes"]
)
def test_a_file_of_every_type_gives_the_command_what_it_gives_a_program(command, tmp_path, kind):
    names = [name for name in CASES if kind.startswith("arrow") or in_parquet(name)]
    table, options = table_of(names), {}
    if " of " in kind:
        paths = [sources.picture(tmp_path / f"{at}.png", at).name for at in range(3)]
        table = table.append_column("image_path", pa.array(paths, pa.string()))
        # Nanoseconds as a group's name show whether both have made the same Python values of them.
        table = table.append_column("taken", pa.array([1, 2, 3], pa.timestamp("ns")))
        options = {"group_by": "taken", "folds": 7}
    if kind.endswith("boxes"):
        table = table.append_column("gt_boxes", pa.array([[[1, 1, 9, 9]] * 4] * 3))
        table, options["box_format"] = table.append_column("class_ids", pa.array([[1] * 4] * 3)), "xyxy"
    path = tmp_path / f"rows.{kind.split()[0]}"
    if kind.startswith("parquet"):
        pq.write_table(table, path)
    else:
        with pa.ipc.new_file(path, table.schema) as writer:
            writer.write_table(table)
    tfshard.convert(path, tmp_path / "program", **options)
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    done = command("convert", path, tmp_path / "command", *flags)
    assert done.code == 0, done.err
    assert dataset_bytes(tmp_path / "command") == dataset_bytes(tmp_path / "program")
    check(tmp_path / "command", names)


@pytest.mark.slow
def test_nanoseconds_convert_where_pandas_is_not_installed(tmp_path):
    names = [name for name in CASES if "ns" in name or "nano" in name or "1970" in name]
    paths = [sources.picture(tmp_path / f"{at}.png", at).name for at in range(3)]
    pq.write_table(table_of(names).append_column("image", pa.array(paths)), tmp_path / "list.parquet")
    (tmp_path / "pandas.py").write_text("raise ImportError")
    subprocess.run(
        [sys.executable, "-c", "import tfshard; tfshard.convert('list.parquet', 'out')"],
        cwd=tmp_path,
        check=True,
    )
    check(tmp_path / "out", names)


@pytest.mark.parametrize("name", UNSTORABLE)
def test_a_type_that_no_feature_holds_is_named_and_can_be_dropped(tmp_path, name):
    table = pa.table({"id": [0, 1, 2], "odd": UNSTORABLE[name]})
    with pytest.raises(tfshard.TfshardError, match=r'"odd" holds .* Leave it out with --drop'):
        tfshard.convert(table, tmp_path / "out", folds=2)
    assert tfshard.convert(table, tmp_path / "out", drop="odd").records == 3


def test_a_polars_frame_converts_like_the_same_arrow_table(tmp_path):
    polars = pytest.importorskip("polars")
    columns = {
        "image": [str(sources.picture(tmp_path / f"{at}.png", at)) for at in range(3)],
        "label": ["ant", "bee", "ant"],
        "tags": [["x"], [], ["y", "z"]],
        "seen": [datetime.datetime(2030, 1, day) for day in (1, 2, 3)],
    }
    frame = polars.DataFrame(columns, schema_overrides={"label": polars.Categorical})
    for name, kept in {"images": list(columns), "rows": list(columns)[1:]}.items():
        tfshard.convert(frame.select(kept), tmp_path / name, label="label", folds=2)
        tfshard.convert(pa.table(columns).select(kept), tmp_path / f"arrow {name}", label="label", folds=2)
        assert dataset_bytes(tmp_path / name) == dataset_bytes(tmp_path / f"arrow {name}")
    assert json.loads((tmp_path / "images/manifest.json").read_text())["classes"] == ["ant", "bee"]
