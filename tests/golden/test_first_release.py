"""Every record keeps the split and the values that the first release gave it. `record.py` recorded those."""

import json
import shutil

import pytest

from tests.golden.cases import EXPECTED, JOBS, NIGHTS, ROOTS, run_job, run_night

RECORDED = json.loads(EXPECTED.read_text())


def assert_same(found, recorded):
    def records(result):
        return sorted(" ".join(result["splits"].values()).split())

    assert found | {"splits": None} == recorded | {"splits": None}
    assert records(found) == records(recorded), "the records or their values differ"
    assert found["splits"] == recorded["splits"], "the records are the same, but their splits differ"


@pytest.mark.parametrize("name", JOBS)
def test_records_keep_their_splits_and_values(name, tmp_path):
    assert_same(run_job(name, tmp_path), RECORDED[name])


@pytest.mark.parametrize("name", NIGHTS)
def test_an_unchanged_source_publishes_nothing(name, tmp_path):
    shutil.copytree(ROOTS / name, tmp_path / "root")
    night = run_night(name, tmp_path)
    assert night["status"] == "unchanged"
    assert_same(night, RECORDED[name]["same"])


@pytest.mark.parametrize("name", NIGHTS)
def test_the_next_night_converts_only_what_changed(name, tmp_path):
    shutil.copytree(ROOTS / name, tmp_path / "root")
    night = run_night(name, tmp_path, edited=True)
    assert (night["status"], night["rebuilt"]) == ("published", False)
    assert_same(night, RECORDED[name]["edited"])
