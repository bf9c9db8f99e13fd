import numpy as np
import pyarrow as pa
import pytest

import tfshard
from tests.readback import parse, payloads_of
from tfshard.core.reading import survey
from tfshard.core.reading.finding import find
from tfshard.report.sample import sample_of

ROWS = 8000


@pytest.mark.parametrize("foreign", [False, True])
def test_a_sample_keeps_to_its_budget_and_comes_from_all_over_with_exact_counts(foreign):
    import tensorflow as tf

    rows = pa.table({"at": range(ROWS), "label": np.arange(ROWS) // 6000, "filling": ["x" * 2000] * ROWS})
    tfshard.convert(rows, "out", label="label")
    if foreign:
        with tf.io.TFRecordWriter("theirs", "GZIP") as writer:
            for payload in payloads_of("out"):
                writer.write(payload)
    sample = sample_of(find("theirs" if foreign else "out"), budget=4_000_000)
    seen = [parse(bytes(run.payload(at)))["at"][0] for run in sample.runs for at in range(len(run))]
    assert sample.records == ROWS and sample.splits["train"].labels == {0: 6000, 1: 2000}
    assert len(seen) < ROWS / 3 and {at * 4 // ROWS for at in seen} == {0, 1, 2, 3}


@pytest.mark.parametrize("flags", [[], ["--salvage"]], ids=["sampled", "read whole"])
def test_wide_records_are_parsed_hundreds_at_a_time(cli, monkeypatch, flags):
    tfshard.convert(pa.table({f"{at}" + "c" * 500: range(300) for at in range(20)}), "out")
    parsed, plain = [], survey.to_arrow
    monkeypatch.setattr(survey, "to_arrow", lambda records: parsed.append(len(records)) or plain(records))
    cli("report", "out", "-o", "report.html", *flags)
    assert sum(parsed) == 300 * (1 + len(flags)) and len(parsed) <= 2 * (1 + len(flags))
