import os
import random
import subprocess
import sys
import time

import numpy as np
import pytest
import tensorflow as tf

import tfshard
from tests.foreign import write
from tfshard.loading import workers


def test_it_runs_in_other_processes_seeded_and_new_each_epoch(numbers):
    def draw(record, rng):
        return {"draws": [rng.random(), np.random.random(), random.random()], "pid": os.getpid()}

    def load(count):
        first, second = numbers.load(
            103, python_map=draw, workers=count, seed=4, epochs=2
        ).as_numpy_iterator()
        return np.concatenate([first["draws"], second["draws"]]), {*first["pid"], *second["pid"]}

    (draws, processes), (again, _) = load(2), load(1)
    assert len(processes - {os.getpid()}) == 2
    assert len(set(draws.ravel())) == 206 * 3
    np.testing.assert_array_equal(draws, again)


def test_it_gets_writable_pixels_and_may_return_any_size_that_image_size_then_evens_out(photos):
    def cut(record):
        assert record["image"].dtype == np.uint8
        record["image"][...] = record["image/class/label"]
        return record | {"image": record["image"][: 5 + random.randrange(9)]}

    options = {
        "supervised": True,
        "python_map": cut,
        "workers": 1,
        "image_size": 6,
        "cache": True,
        "epochs": 2,
    }
    dataset = photos.load(7, shuffle=True, drop_remainder=True, **options)
    assert dataset.element_spec[0] == tf.TensorSpec([7, 6, 6, 3])
    for images, labels in dataset.as_numpy_iterator():
        assert (images == labels[:, None, None, None]).all()


def test_text_and_bytes_pass_whole_and_lists_may_vary(tmp_path):
    path = write(tmp_path / "a.tfrecord", [{"text": text, "blob": b"\1\0\0"} for text in ("", "zwölf Boxer")])

    def words(record):
        return {"words": record["text"].upper().split(), "blob": record["blob"] + b"\0"}

    batch = next(tfshard.open(path)["train"].load(2, python_map=words, workers=1).as_numpy_iterator())
    assert batch["words"].tolist() == [[b"", b""], ["ZWÖLF".encode(), b"BOXER"]]
    assert batch["blob"].tolist() == [b"\1\0\0\0"] * 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda r: {"n": 1 // int(r["n"] - 50)}, r"record 50: ZeroDivisionError: .*, line \d+"),
        (lambda r: os._exit(3) if r["n"] == 50 else r, "record 50: crash: the worker exited with code 3"),
        (lambda r: {"n": 0.5 if r["n"] == 50 else 1}, "record 50: it returned float64 of shape"),
        (lambda r: {"m": 1} if r["n"] == 50 else r, "record 50: it returned the keys m"),
    ],
)
def test_its_errors_reach_the_trainer(numbers, function, message):
    with pytest.raises(tf.errors.OpError, match=message):
        list(numbers.load(10, python_map=function, workers=1))


def test_a_function_that_never_works_fails_at_load(numbers):
    with pytest.raises(tfshard.DataError, match="record 0: TypeError: it returned NoneType"):
        numbers.load(10, python_map=lambda record: None, workers=1)


def test_idle_workers_end_and_start_again_when_they_are_needed(numbers, monkeypatch):
    monkeypatch.setattr(workers, "IDLE_SECONDS", 0.2)
    dataset = numbers.load(103, python_map=lambda record: {"pid": os.getpid()}, workers=1)
    pid = int(next(iter(dataset))["pid"][-1])
    with pytest.raises(ProcessLookupError):
        for _ in range(300):
            os.kill(pid, 0)
            time.sleep(0.1)
    assert next(iter(dataset))["pid"][0] != pid


@pytest.mark.slow
def test_a_script_with_no_main_guard_trains_and_exits_in_mid_epoch(numbers, tmp_path):
    (tmp_path / "train.py").write_text(
        "import sys, tfshard\n"
        "def double(record):\n"
        "    return {'n': record['n'] * 2}\n"
        "batches = iter(tfshard.open(sys.argv[1])['train'].load(3, python_map=double, repeat=True))\n"
        "print(next(batches)['n'].numpy())\n"
    )
    done = subprocess.run(
        [sys.executable, tmp_path / "train.py", numbers.dataset.path],
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert (done.returncode, done.stdout) == (0, "[0 2 4]\n")
    assert "Traceback" not in done.stderr
