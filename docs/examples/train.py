"""Trains a small Keras classifier on a dataset that has train and validation splits: `python train.py DATASET`."""

import sys
from typing import Any

import keras

import tfshard

BATCH_SIZE = 16
SIDE = 32


def train(path: str, epochs: int = 12) -> dict[str, list[float]]:
    data = tfshard.open(path)
    options: dict[str, Any] = {
        "supervised": True,
        "image_size": SIDE,
        "augment": tfshard.Augment(flip=True, crop=0.8, brightness=0.1),
        "seed": 0,
    }
    keras.utils.set_random_seed(0)
    model = keras.Sequential(
        [
            keras.Input((SIDE, SIDE, 3)),
            keras.layers.Rescaling(1 / 127.5, offset=-1),
            keras.layers.Conv2D(16, 3, activation="relu"),
            keras.layers.GlobalMaxPooling2D(),
            keras.layers.Dense(data.num_classes(), activation="softmax"),
        ]
    )
    model.compile(keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy", metrics=["accuracy"])
    history = model.fit(
        data["train"].load(BATCH_SIZE, training=True, **options),
        validation_data=data["validation"].load(BATCH_SIZE, training=False, **options),
        class_weight=data["train"].class_weights(),
        epochs=epochs,
        shuffle=False,  # The dataset shuffles itself.
        verbose=2,
    )
    return history.history


if __name__ == "__main__":
    train(sys.argv[1])
