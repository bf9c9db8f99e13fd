"""Every format, planned by Flink's workers as a large source is, against the same job on this machine."""

import os

import pytest

import tfshard
from tests.contract import EXAMPLES, FORMATS
from tests.readback import dataset_bytes
from tfshard.core.jobs import planning

# A job takes half a minute, so CI runs one format of each way to plan. `make test-contract` runs them all.
USUAL = ("images", "csv")


@pytest.mark.parametrize("format", FORMATS if os.environ.get("EVERY_FORMAT") else USUAL)
def test_workers_that_plan_give_the_local_bytes(format, flink, tmp_path, monkeypatch):
    example = EXAMPLES[format]
    source, options = (
        example.source(tmp_path / "in"),
        {"folds": 2, "shuffle": True, **example.grouping, **example.options},
    )
    tfshard.convert(source, tmp_path / "local", **options)
    monkeypatch.setattr(planning, "SMALL_SOURCE_BYTES", -1)
    tfshard.convert(source, tmp_path / "cluster", beam_options=flink.options, **options)
    assert dataset_bytes(tmp_path / "cluster") == dataset_bytes(tmp_path / "local")
