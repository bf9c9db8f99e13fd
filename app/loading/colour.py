"""Brightness, contrast, saturation and hue. All four are linear, so one pass over the pixels makes them all."""

import math

import numpy as np
import tensorflow as tf

from tfshard.loading.options import Augment

# From RGB to lightness and two axes of colour, in which saturation is a length and hue an angle.
_YIQ = np.array([[0.299, 0.587, 0.114], [0.5959, -0.2746, -0.3213], [0.2115, -0.5227, 0.3112]])
_FROM_YIQ = np.linalg.inv(_YIQ)
# A colour matrix is a sum of these three: the grey in a pixel, its colour, and its colour a quarter turn on.
_GREY, _COLOUR, _TURNED = (
    (_FROM_YIQ @ np.array(part) @ _YIQ).T.astype(np.float32)
    for part in (np.diag([1, 0, 0]), np.diag([0, 1, 1]), [[0, 0, 0], [0, 0, -1], [0, 1, 0]])
)
_PIXELS_A_ROW = 16


def recoloured(image: tf.Tensor, augment: Augment, draws: tf.Tensor) -> tf.Tensor:
    """Saturation and hue apply to three channels only. An image's fourth is taken for alpha, and left alone."""
    limits = [augment.brightness, augment.contrast, augment.saturation, augment.hue]
    if not any(limits):
        return image
    if image.shape.rank == 3 and image.shape[2] == 4:
        return tf.concat([recoloured(image[..., :3], augment, draws), image[..., 3:]], axis=2)
    brightness, contrast, saturation, hue = tf.unstack(1 + (2 * draws - 1) * np.array(limits, np.float32))
    gain = brightness * contrast
    if image.shape[-1] == 3 and (augment.saturation or augment.hue):
        angle = (hue - 1) * 2 * math.pi
        matrix = gain * (_GREY + saturation * (tf.cos(angle) * _COLOUR + tf.sin(angle) * _TURNED))
        changed = _times(image, matrix)
    else:
        changed = image * gain
    if augment.contrast:
        changed += (brightness - gain) * tf.reduce_mean(image)
    return tf.ensure_shape(changed, image.shape)


def _times(image: tf.Tensor, matrix: tf.Tensor) -> tf.Tensor:
    """Each pixel times the matrix. Rows of three fill no vector register, so several pixels make one row."""
    pixels = math.gcd((image.shape[-3] or 1) * (image.shape[-2] or 1), _PIXELS_A_ROW)
    diagonal = np.kron(np.eye(pixels, dtype=np.float32), np.ones((3, 3), np.float32))
    rows = tf.reshape(image, [-1, 3 * pixels]) @ (tf.tile(matrix, [pixels, pixels]) * diagonal)
    return tf.reshape(rows, tf.shape(image))
