"""Lists that are longer than a batch, and than the sample that their columns are judged by."""

import json
import pickle

import numpy as np
import pytest

from tests.pictures import ids_of, noise, run, save
from tfshard import UsageError
from tfshard.core.index.local_flow import items_of, start_on
from tfshard.core.index.workers import Workers
from tfshard.core.jobs import planning
from tfshard.core.jobs.recipe import Recipe
from tfshard.core.sources.images import image_table, places
from tfshard.core.sources.tables import whole

ROWS = 40


@pytest.fixture
def in_small_batches(monkeypatch):
    def shrink():
        monkeypatch.setattr(whole, "BATCH_ROWS", 3)
        monkeypatch.setattr(image_table, "_SAMPLED_ROWS", 4)

    return shrink


@pytest.fixture
def listed(tmp_path):
    save(tmp_path / "images", [f"{at}.jpg" for at in range(ROWS)])

    def write(header, cell):
        rows = "".join(f"{at}.jpg,{cell(at)}\n" for at in range(ROWS))
        (tmp_path / "list.csv").write_text(f"path,{header}\n{rows}")
        return tmp_path / "list.csv"

    return write


@pytest.mark.parametrize(
    ("column", "cell", "label"),
    [
        ("score", lambda at: 0.5 if at == 37 else 1, "score"),
        ("who", lambda at: f"person{at // 2}", "image/class/label"),
        ("who", lambda at: f"person{at // 2}" if at else "another", None),
    ],
)
def test_one_row_of_many_can_decide_what_the_labels_are(listed, in_small_batches, column, cell, label):
    in_small_batches()
    assert run(listed(column, cell)).info.label == label


def test_ids_do_not_depend_on_the_batches(tmp_path, listed, in_small_batches):
    rows = [{"file": f"{at % 35}.jpg", "label": at % 2} for at in range(ROWS)]
    rows[30] |= {"mask": "1.jpg", "late": 1.5}
    (tmp_path / "list.jsonl").write_text("\n".join(map(json.dumps, rows)) + "\n{broken")
    np.savez_compressed(tmp_path / "a.npz", x=np.stack([noise(at) for at in range(8)]), y=np.arange(8))
    sources = tmp_path / "list.jsonl", [tmp_path / "list.jsonl", tmp_path / "images"], tmp_path / "a.npz"
    at_once = [ids_of(source, folds=2) for source in sources]
    in_small_batches()
    assert [ids_of(source, folds=2) for source in sources] == at_once
    assert list(map(len, at_once)) == [ROWS + 1, ROWS + 1, 8]


def test_the_usual_folders_are_tried_where_there_are_too_many_names_to_read(listed, monkeypatch):
    monkeypatch.setattr(places, "_NAMES_READ", 0)
    assert len(run(listed("label", str)).records) == ROWS


def test_pixels_in_memory_are_in_the_refs_and_not_in_the_index():
    images, workers = np.stack([noise(at) for at in range(4)]), Workers()
    index, _ = planning.Survey.of(Recipe.of({"source": images}), workers).index(start_on(workers))
    pixels = images[2].tobytes()
    assert pixels not in pickle.dumps(list(items_of(index.origins())))
    assert pixels in pickle.dumps(list(items_of(index.chunks())))


def test_a_launcher_refuses_a_misspelt_label_before_any_worker_starts(listed, monkeypatch):
    monkeypatch.setattr(planning, "SMALL_SOURCE_BYTES", -1)
    recipe = Recipe.of({"source": listed("label", str), "label": "lable"})
    with pytest.raises(UsageError, match="Did you mean label"):
        planning.Survey.of(recipe, Workers(), on_cluster=True)


@pytest.mark.parametrize(("most", "planned_here"), [(10, False), (10_000_000, True)])
def test_a_launcher_leaves_a_long_list_to_the_workers_though_its_file_is_small(
    listed, monkeypatch, most, planned_here
):
    monkeypatch.setattr(planning, "SMALL_LIST_BYTES", most)
    survey = planning.Survey.of(Recipe.of({"source": listed("label", str)}), Workers(), on_cluster=True)
    assert (survey.listed is not None) == planned_here
