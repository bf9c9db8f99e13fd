import runpy
from pathlib import Path

import pytest
import tensorflow as tf

EXAMPLES = Path(__file__).parents[4] / "docs/examples"


@pytest.mark.slow
def test_the_recommender_learns_and_is_served_with_raw_ids(shared_data, tmp_path):
    main = runpy.run_path(str(EXAMPLES / "recommender.py"))["main"]
    error, error_of_the_mean = main(shared_data / "tables/movielens/ratings.csv", tmp_path)
    assert error < error_of_the_mean
    rows = {"userId": tf.constant(["15", "15", "nobody"]), "movieId": tf.constant(["318", "1562", "318"])}
    model = tf.saved_model.load(tmp_path / "model")
    liked, disliked, by_a_stranger = model.serve(rows).numpy().ravel()
    assert liked > disliked and 1 < by_a_stranger < 5


@pytest.mark.slow
def test_the_language_models_loss_falls(shared_data, from_hub, tmp_path):
    main = runpy.run_path(str(EXAMPLES / "language_model.py"))["main"]
    losses = main(shared_data / "tables/tinyshakespeare/input.txt", tmp_path, steps=12)
    assert losses[-1] < losses[0] - 2
