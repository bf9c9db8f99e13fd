from collections import Counter, defaultdict

import pytest

from tests.pictures import run, save
from tfshard import UsageError

HALVES = "train=0.5,test=0.5"
EYES = [
    f"{(patient + len(eye)) % 2}/{patient}_{eye}.jpg" for patient in range(40) for eye in ("left", "right")
]


@pytest.fixture(scope="module")
def eyes(tmp_path_factory):
    save(folder := tmp_path_factory.mktemp("eyes"), EYES)
    return folder


def splits_of_patients(result):
    found = defaultdict(set)
    for name, split in result.by("@split").items():
        found[name.split("/")[-1].split("_")[0]].add(split)
    return list(found.values())


@pytest.mark.parametrize("options", [{"split": HALVES}, {"folds": 3}, {"split": HALVES, "stratify": True}])
def test_a_group_stays_in_one_split(eyes, options):
    assert any(len(splits) > 1 for splits in splits_of_patients(run(eyes, **options)))
    grouped = splits_of_patients(run(eyes, group_by=r"^(\d+)_", **options))
    assert all(len(splits) == 1 for splits in grouped)
    assert len(set.union(*grouped)) == options.get("folds", 2)


def test_a_pattern_that_finds_no_groups_is_refused(eyes):
    with pytest.raises(UsageError, match="finds no groups"):
        run(eyes, group_by="patient", split=HALVES)


def test_stratifying_gives_each_class_exact_shares(eyes):
    records = run(eyes, split="train=0.8,test=0.2", stratify=True).records
    counts = Counter((record["@split"], record["image/class/label"]) for record in records)
    assert counts == {("train", 0): 32, ("train", 1): 32, ("test", 0): 8, ("test", 1): 8}


def test_folds_divide_train_and_leave_the_test_split_alone(eyes):
    folded = run(eyes, split="train=0.75,test=0.25", stratify=True, folds=3)
    assert Counter(folded.by("@split").values()) == {"fold0": 20, "fold1": 20, "fold2": 20, "test": 20}


def test_an_image_keeps_its_split_when_it_is_relabelled_and_others_arrive(tmp_path):
    save(tmp_path, [f"a/{at}.jpg" for at in range(20)])
    before = run(tmp_path, split=HALVES).by("@split", "image/encoded")
    (tmp_path / "a").rename(tmp_path / "b")
    save(tmp_path, [f"a/new{at}.png" for at in range(9)])
    assert before.items() <= run(tmp_path, split=HALVES).by("@split", "image/encoded").items()


def test_identical_files_in_different_splits_are_warned_of(tmp_path):
    files = save(tmp_path, ["train/a/1.jpg", "train/a/2.jpg", "test/a/3.jpg"])
    save(
        tmp_path,
        {
            "train/a/twin.jpg": files["train/a/1.jpg"],
            "test/a/same size.jpg": files["train/a/1.jpg"][:-1] + b"x",
        },
    )
    assert "identical" not in run(tmp_path).warnings
    save(tmp_path, {"test/a/copy.jpg": files["train/a/2.jpg"]})
    warning = run(tmp_path).warnings
    assert "1 image has identical copies in different splits" in warning
    assert "test/a/copy.jpg (test) and train/a/2.jpg (train)" in warning


def test_the_summary_counts_classes_and_warns_of_copies(tmp_path, cli):
    files = save(tmp_path / "in", ["train/a/1.jpg", "train/a/2.jpg", "train/b/3.jpg"])
    save(tmp_path / "in", {"test/b/4.jpg": files["train/b/3.jpg"]})
    done = cli("convert", tmp_path / "in", tmp_path / "out")
    assert "3 records: a (2), b (1)" in done.out
    assert "1 record: b (1)" in done.out
    assert "identical copies" in done.err
