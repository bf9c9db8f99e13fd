import gzip
from collections import Counter

import pytest

from tfshard.core.base.errors import UsageError
from tfshard.core.index.local_flow import items_of
from tfshard.core.index.workers import Workers
from tfshard.core.jobs import planning
from tfshard.core.jobs.planning import open_source
from tfshard.core.jobs.recipe import Recipe
from tfshard.core.sources.tables import scanning, survey
from tfshard.core.sources.tables.byte_ranges import TextFormat

STRATIFY = {"label": "y", "stratify": True, "split": "train=0.5,test=0.5"}


def table(late="7"):
    rows = (
        f"{n},{late if n == 900 else 7},{'rare' if n in (950, 951) else 'ab'[n % 2]}\n" for n in range(1000)
    )
    return gzip.compress("".join(["n,v,y\n", *rows]).encode())


@pytest.fixture
def scanned(monkeypatch, runs_of):
    """The rows that passes have read."""
    counts = []
    runs_of(500)
    monkeypatch.setattr(scanning, "report", lambda what, count: counts.append(count))
    return counts


@pytest.mark.parametrize(
    ("options", "rows"),
    [({}, 0), ({"label": "v"}, 0), ({"label": "y"}, 1000), (STRATIFY, 1000), (STRATIFY | {"limit": 99}, 99)],
)
def test_classes_and_strata_take_one_pass_that_ends_at_the_limit(read, scanned, options, rows):
    read(table(), "t.csv.gz", **options)
    assert sum(scanned) == rows


def test_a_type_that_a_pass_widens_repeats_the_pass_and_not_the_job(read, scanned):
    result = read(table("2.5"), "t.csv.gz", **STRATIFY)
    assert (result.restarts, sum(scanned), result.info.classes.names) == ([], 2000, ("a", "b", "rare"))
    assert result.splits == read(table("2.5"), "t.csv.gz", type="v=float", **STRATIFY).splits
    assert Counter(zip(result.column("y"), result.splits, strict=True))[2, "test"] == 1


def test_one_worker_finishes_when_every_pass_widens_a_type(read, scanned, monkeypatch):
    data = gzip.compress(b"y,a,b,c\n" + b"u,1,1,1\nv,2,2,2\n" * 400 + b"u,x,1,1\nv,1,x,1\nu,1,1,x\nv,3,3,3\n")
    expected = read(data, "t.csv.gz", **STRATIFY)
    hint_of = scanning.hint_of
    monkeypatch.setattr(
        scanning, "hint_of", lambda found: {"columns": dict([min(hint_of(found)["columns"].items())])}
    )
    scanned.clear()
    result = read(data, "t.csv.gz", **STRATIFY)
    assert sum(scanned) > 3 * 804
    assert (result.restarts, result.records, result.splits) == ([], expected.records, expected.splits)


def chunks_of(folder):
    source = open_source(Recipe.of({"source": folder}))
    chunks = items_of(source._index.chunks())
    return source.info.resolved, {tuple((ref.key, ref.part) for ref in chunk.refs) for chunk in chunks}


def test_adding_a_file_changes_at_most_one_chunk_of_the_others(tmp_path, monkeypatch):
    monkeypatch.setattr(survey, "SAMPLED_FILES", 4)

    def write(name, rows):
        data = b"n,y\n" + b"123456789012,a\n123456789012,b\n" * (rows // 2)
        (tmp_path / name).write_bytes(gzip.compress(data, 0) if name.endswith("gz") else data)

    for number in range(60):
        write(f"{number:02}.csv", 1000)
    for name, rows in {"10a.csv": 50_000, "20a.csv.gz": 80_000, "30a.csv.gz": 25_000}.items():
        write(name, rows)
    resolved, before = chunks_of(tmp_path)
    assert len(before) > 10
    for name, rows in {"0.csv": 10, "15a.csv": 40_000, "44a.csv.gz": 30_000, "z.csv": 1000}.items():
        write(name, rows)
        now, after = chunks_of(tmp_path)
        assert now == resolved and len(before - after) <= 1
        (tmp_path / name).unlink()


@pytest.mark.parametrize(
    ("name", "label", "refused"),
    [
        ("t.csv", "lable", True),
        ("t.csv", "zzz", True),
        ("t.jsonl", "labels", False),
        ("t.jsonl", "zzz", False),
    ],
)
def test_a_launcher_refuses_a_column_from_its_sample_unless_later_rows_may_have_it(
    tmp_path, monkeypatch, name, label, refused
):
    (tmp_path / name).write_text("n,label\n1,a\n" if name == "t.csv" else '{"n": 1, "label": "a"}\n')
    monkeypatch.setattr(planning, "SMALL_SOURCE_BYTES", -1)
    monkeypatch.setattr(TextFormat, "runs", None)
    recipe = Recipe.of({"source": tmp_path / name, "label": label, "limit": 5})
    if refused:
        with pytest.raises(UsageError, match=f'--label names "{label}", which is no column'):
            planning.Survey.of(recipe, Workers(), on_cluster=True)
    else:
        assert planning.Survey.of(recipe, Workers(), on_cluster=True).listed is None
