import pickle
import random

import pytest
import tensorflow as tf

from tests.foreign import flip_byte
from tfshard.core.reading import portions
from tfshard.core.reading.stream import Damaged, as_record_file, stream


def write(path, payloads, compression=""):
    with tf.io.TFRecordWriter(str(path), compression) as writer:
        for payload in payloads:
            writer.write(payload)
    return path


@pytest.fixture
def nested(tmp_path, monkeypatch):
    """Makes payloads of which some are whole TFRecord files."""

    def make(chance):
        monkeypatch.setattr(portions, "RUN_BYTES", chance.randrange(20, 700))
        monkeypatch.setattr(portions, "_SLACK", chance.randrange(16, 200))
        inner = write(tmp_path / "inner", [chance.randbytes(chance.randrange(30)) for _ in range(40)])
        kinds = [inner.read_bytes(), b"", bytes(50), *(chance.randbytes(size) for size in (9, 60, 300))]
        return chance.choices(kinds, k=60)

    return make


def guessed(file, span):
    return {
        start: run
        for at in range(0, file.size, span)
        for start, run in portions.guess_runs(file, at, at + span).items()
    }


@pytest.mark.parametrize("seed", range(12))
def test_runs_that_were_guessed_apart_hold_every_record_once(tmp_path, nested, seed):
    chance = random.Random(seed)
    payloads, compression = nested(chance), ["", "", "", "GZIP", "", "ZLIB"][seed % 6]
    file = as_record_file(str(write(tmp_path / "t", payloads, compression)))
    runs = list(portions.record_runs(file, {} if compression else guessed(file, chance.randrange(300, 3000))))
    assert runs == list(portions.record_runs(file, {}))
    assert len(runs) > 3 and sum(run.share for run in runs) == file.size
    assert compression or sum(run.records is None for run in runs) > len(runs) * 0.8
    read = [pickle.loads(pickle.dumps(run)).read() for run in runs]
    assert [bytes(each.payload(at)) for each in read for at in range(len(each))] == payloads


@pytest.mark.parametrize("seed", range(12))
def test_damage_is_named_as_when_the_file_is_read_from_its_start(tmp_path, nested, seed):
    chance = random.Random(seed)
    path = write(tmp_path / "t", nested(chance))
    at = chance.randrange(100, path.stat().st_size)
    flip_byte(path, at) if seed % 3 else path.write_bytes(path.read_bytes()[:at])
    file = as_record_file(str(path))
    with pytest.raises(Damaged) as expected:
        list(stream(file))
    with pytest.raises(Damaged) as found:
        list(portions.record_runs(file, guessed(file, 1000)))
    assert found.value.fault == expected.value.fault
