"""What every registered format must do. `tests/flink/test_contract.py` has the part that needs a cluster."""

import json
import shutil

import pytest

import tfshard
from tests.contract import EXAMPLES, FORMATS
from tests.golden import sources
from tests.golden.cases import digest
from tests.readback import dataset_bytes
from tfshard.core.dataset import assembly, staging
from tfshard.core.media.kinds import KINDS

pytestmark = pytest.mark.parametrize("format", FORMATS)


@pytest.fixture(scope="module")
def leader(tmp_path_factory):
    """A dataset whose splits no hash would give, and the split of each patient in it."""
    folder = tmp_path_factory.mktemp("leader")
    split_of = {patient: "late" if patient > 17 else "early" for patient in range(10, 22)}
    rows = [{"patient": at, "zone": at, "qid": at, "part": split} for at, split in split_of.items()]
    source = sources.write(folder / "patients.csv", sources.delimited(rows))
    tfshard.convert(source, folder / "out", group_by="patient", split_column="part")
    return folder / "out", split_of


def records_by_split(data):
    return {split: sorted(map(digest, data[split])) for split in data}


@pytest.mark.slow
def test_groups_follow_another_dataset_and_a_stopped_job_resumes(format, leader, tmp_path, monkeypatch):
    example, (like, split_of) = EXAMPLES[format], leader
    source = example.source(tmp_path / "in")
    options = {"split_like": like, **example.grouping} if example.patient else {"folds": 2}
    options |= example.options
    data = tfshard.convert(source, tmp_path / "whole", workers=2, **options)
    assert json.loads((tmp_path / "whole/_meta/run.json").read_text())["format"] == format
    if example.patient:
        found = {(example.patient_of(record), split) for split in data for record in data[split]}
        assert found == set(split_of.items())

    def stop(*arguments):
        raise tfshard.DataError("stopped")

    with monkeypatch.context() as patch, pytest.raises(tfshard.DataError, match="stopped"):
        patch.setattr(assembly, "assemble", stop)
        tfshard.convert(source, tmp_path / "out", workers=1, **options)
    monkeypatch.setattr(staging.Stager, "add", stop)
    tfshard.convert(source, tmp_path / "out", workers=1, **options)
    assert dataset_bytes(tmp_path / "out") == dataset_bytes(tmp_path / "whole")


@pytest.mark.slow
def test_nights_keep_up_with_the_source_and_move_no_record(format, tmp_path):
    example = EXAMPLES[format]
    options = {"folds": 3, "output": tmp_path / "root", **example.options}
    recipe = sources.write(tmp_path / "nightly.toml", "")

    def night(count):
        shutil.rmtree(tmp_path / "in", ignore_errors=True)
        source = example.source(tmp_path / "in", sources.samples(count))
        return source, tfshard.nightly(recipe, source=source, **options, **example.grouping)

    source, first = night(24)
    assert tfshard.nightly(recipe, source=source, **options, **example.grouping)["status"] == "unchanged"
    source, second = night(36)
    assert (second["status"], second["rebuilt"]) == ("published", False)
    assert second["records"] >= first["records"] + 12
    fresh = tfshard.convert(source, tmp_path / "fresh", folds=3, **example.grouping, **example.options)
    assert records_by_split(tfshard.open(tmp_path / "root")) == records_by_split(fresh)


def test_an_option_of_another_format_is_refused_in_the_same_words(format, tmp_path):
    source = EXAMPLES[format].source(tmp_path / "in")
    flag, value = ("box_frame", "stored") if format in ("images", *KINDS) else ("class_folder", "last")
    with pytest.raises(
        tfshard.UsageError, match=f"^--{flag.replace('_', '-')} does not apply to .*Leave it out"
    ):
        tfshard.convert(source, tmp_path / "out", format=format, **{flag: value})
    assert not (tmp_path / "out").exists()
