import runpy
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfshard

EXAMPLES = Path(__file__).parents[2] / "docs/examples"


@pytest.mark.slow
def test_the_example_trains_and_its_loss_falls(tmp_path):
    runpy.run_path(EXAMPLES / "samples.py")["photos"](tmp_path, np.random.default_rng(0))
    tfshard.convert(tmp_path / "photos", tmp_path / "out", split="train=0.8,validation=0.2")
    history = runpy.run_path(EXAMPLES / "train.py")["train"](str(tmp_path / "out"))
    for name in ("loss", "val_loss"):
        assert history[name][-1] < history[name][0] / 2


def test_keras_sees_each_record_once_in_each_epoch_in_a_new_order(tmp_path):
    split = tfshard.convert([{"n": n} for n in range(50)], tmp_path / "out", shards=3)["train"]
    seen = []

    class Watcher(keras.Model):
        def train_step(self, batch):
            seen.extend(batch.numpy())
            return {"loss": tf.constant(0.0)}

    for repeat in (False, True):
        seen.clear()
        model = Watcher()
        model.compile(run_eagerly=True)
        dataset = split.load(8, supervised=True, label=False, shuffle=True, repeat=repeat)
        history = model.fit(
            dataset,
            epochs=3,
            steps_per_epoch=split.steps_per_epoch(8) if repeat else None,
            shuffle=False,
            verbose=0,
        )
        epochs = np.reshape(seen, (3, 50))
        assert history.params["steps"] == 7
        assert (np.sort(epochs) == np.arange(50)).all()
        assert len({tuple(epoch) for epoch in epochs}) == 3
