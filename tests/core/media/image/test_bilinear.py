import numpy as np
import tensorflow as tf

from tfshard.core.media.image.bilinear import stretched


def test_it_equals_tensorflows_resize_to_the_last_bit():
    rng = np.random.default_rng(0)
    for _ in range(200):
        height, width, *size = rng.integers(1, 300 if rng.random() < 0.2 else 20, 4).tolist()
        stack = rng.uniform(0, 255, (2, height, width, rng.choice([1, 3, 4]))).astype(np.float32)
        expected = tf.image.resize(stack, size).numpy()
        np.testing.assert_array_equal(stretched(stack, tuple(size)), expected, strict=True)
        np.testing.assert_array_equal(stretched(stack[0], tuple(size)), expected[0])
