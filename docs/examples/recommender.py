"""From MovieLens's ratings.csv to a SavedModel that takes raw ids: `python recommender.py ratings.csv FOLDER`."""

import sys
from pathlib import Path

import keras
import numpy as np

import tfshard

IDS = ["userId", "movieId"]


def main(ratings: Path, folder: Path) -> tuple[float, float]:
    """Gives the squared error on the latest tenth of the ratings: the model's, and that of always the mean."""
    data = tfshard.convert(
        ratings,
        folder / "ratings",
        label="rating",
        vocabulary=IDS,
        vocabulary_min_count=3,
        split_by_time="timestamp",
        split={"train": 0.9, "test": 0.1},
        shuffle=True,
    )
    train, test = (data[name].load(1024, supervised=True, columns=IDS) for name in ("train", "test"))
    mean = float(np.concatenate([labels for _, labels in train]).mean())

    ids = {name: keras.Input((), dtype="int64", name=name) for name in IDS}
    tastes, biases = (
        [keras.layers.Embedding(data.vocabulary_sizes[name], width)(ids[name]) for name in IDS]
        for width in (4, 1)
    )
    model = keras.Model(ids, keras.layers.Add()([keras.layers.Dot(1)(tastes), *biases]) + mean)
    model.compile(keras.optimizers.Adam(0.005), "mse")
    model.fit(train, epochs=2, verbose=2)

    preprocessing = data.serving_layer()
    raw = preprocessing.inputs(*IDS)
    keras.Model(raw, model(preprocessing(raw))).export(folder / "model")
    held_out = np.concatenate([labels for _, labels in test])
    return model.evaluate(test, verbose=0), float(np.square(held_out - mean).mean())


if __name__ == "__main__":
    print("squared error: {:.3f}, against {:.3f} for the mean".format(*main(*map(Path, sys.argv[1:]))))
