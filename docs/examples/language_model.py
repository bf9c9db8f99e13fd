"""From a text file to a tiny language model: `python language_model.py input.txt FOLDER`."""

import sys
from pathlib import Path

import keras

import tfshard

WIDTH = 16


def main(text: Path, folder: Path, steps: int = 200) -> list[float]:
    """Gives the loss of each of three rounds of `steps` batches."""
    data = tfshard.convert(
        text, folder / "tokens", tokenize="openai-community/gpt2", pack=33, dedupe=True, shuffle=True
    )
    size = data.vocabulary_sizes["input_ids"]
    model = keras.Sequential(
        [
            keras.layers.Embedding(size, WIDTH),
            keras.layers.GRU(WIDTH, return_sequences=True),
            keras.layers.Dense(size),
        ]
    )
    # A next token that is only padding comes as -1.
    model.compile(
        keras.optimizers.Adam(0.02),
        keras.losses.SparseCategoricalCrossentropy(from_logits=True, ignore_class=-1),
    )
    batches = data["train"].load(4, supervised=True, shuffle=True, repeat=True, seed=0)
    return model.fit(batches, steps_per_epoch=steps, epochs=3, verbose=2).history["loss"]


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:3]))
