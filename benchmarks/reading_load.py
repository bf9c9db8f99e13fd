"""`load` against pipelines written by hand."""

import itertools
import random
import statistics
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from PIL import Image, ImageEnhance

import tfshard
from benchmarks.measure import CACHE, DATA
from benchmarks.reading import clicks
from benchmarks.results import Table, ratio, whole

BATCH, SIDE, ROWS = 32, 224, 1024
AREA, CHANGE = 0.5, 0.2
WINDOWS, SECONDS = 5, 2.0
AUTOTUNE = tf.data.AUTOTUNE

Pipelines = dict[str, tf.data.Dataset]


def photos() -> tfshard.Split:
    """The 200 public flower photographs, ten times over, with their bytes unchanged."""
    folder = CACHE / "reading-photos"
    if not (folder / "manifest.json").exists():
        for copy in range(10):
            for path in (DATA / "photos").glob("*/*.jpg"):
                target = CACHE / "reading-sources" / path.parent.name / f"{copy}-{path.name}"
                target.parent.mkdir(parents=True, exist_ok=True)
                target.write_bytes(path.read_bytes())
        tfshard.convert(CACHE / "reading-sources", folder, shards=8)
    return tfshard.open(folder)["train"]


def with_pillow(paths: list[Path], classes: list[str]) -> Iterator[tuple[Any, int]]:
    while True:
        random.shuffle(paths)
        for path in paths:
            image = Image.open(path).convert("RGB")
            area = random.uniform(AREA, 1)
            across = min(max((area * (4 / 3) ** random.uniform(-1, 1)) ** 0.5, area), 1)
            width, height = int(across * image.width), int(area / across * image.height)
            left, top = random.randint(0, image.width - width), random.randint(0, image.height - height)
            image = image.resize(
                (SIDE, SIDE), Image.Resampling.BILINEAR, (left, top, left + width, top + height)
            )
            if random.random() < 0.5:
                image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
            for enhancer in (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color):
                image = enhancer(image).enhance(random.uniform(1 - CHANGE, 1 + CHANGE))
            yield np.asarray(image, np.float32), classes.index(path.parent.name)


def by_hand(split: tfshard.Split, buffer: int) -> tf.data.Dataset:
    """As TensorFlow's performance guide has it, and free to reorder."""
    files = (
        tf.data.Dataset.from_tensor_slices([file.path for file in split.files])
        .shuffle(len(split.files))
        .repeat()
    )
    records = files.interleave(
        lambda path: tf.data.TFRecordDataset(path, "GZIP"), 8, num_parallel_calls=AUTOTUNE
    )
    options = tf.data.Options()
    options.deterministic = False
    options.threading.max_intra_op_parallelism = 1
    return records.shuffle(buffer).with_options(options)


def with_tensorflow(payload: tf.Tensor, colours: bool) -> tuple[tf.Tensor, tf.Tensor]:
    spec = {
        "image/encoded": tf.io.FixedLenFeature([], tf.string),
        "image/class/label": tf.io.FixedLenFeature([], tf.int64),
    }
    record = tf.io.parse_single_example(payload, spec)
    size = tf.cast(tf.io.extract_jpeg_shape(record["image/encoded"])[:2], tf.float32)
    area = tf.random.uniform([], AREA, 1)
    across = tf.clip_by_value(tf.sqrt(area * (4 / 3) ** tf.random.uniform([], -1, 1)), area, 1)
    sides = size * [area / across, across]
    window = tf.cast(tf.concat([tf.random.uniform([2]) * (size - sides), sides], 0), tf.int32)
    image = tf.image.resize(tf.io.decode_and_crop_jpeg(record["image/encoded"], window, 3), (SIDE, SIDE))
    image = tf.image.random_flip_left_right(image)
    if colours:
        image = tf.image.random_contrast(
            image * tf.random.uniform([], 1 - CHANGE, 1 + CHANGE), 1 - CHANGE, 1 + CHANGE
        )
        image = tf.clip_by_value(tf.image.random_saturation(image, 1 - CHANGE, 1 + CHANGE), 0, 255)
    return image, record["image/class/label"]


def images() -> Iterator[tuple[str, Pipelines]]:
    split = photos()

    def pair(colours: bool) -> Pipelines:
        amount = CHANGE * colours
        augment = tfshard.Augment(flip=True, crop=AREA, brightness=amount, contrast=amount, saturation=amount)
        tuned = by_hand(split, len(split)).map(lambda payload: with_tensorflow(payload, colours), AUTOTUNE)
        return {
            "load": split.load(
                BATCH, supervised=True, training=True, repeat=True, image_size=SIDE, augment=augment
            ),
            "hand-tuned tf.data": tuned.batch(BATCH).prefetch(AUTOTUNE),
        }

    paths = sorted((CACHE / "reading-sources").glob("*/*.jpg"))
    signature = tf.TensorSpec([SIDE, SIDE, 3]), tf.TensorSpec([], tf.int64)
    generated = tf.data.Dataset.from_generator(
        lambda: with_pillow(paths, split.classes), output_signature=signature
    )
    yield (
        "crop, flip, colours",
        pair(True) | {"`from_generator` with Pillow": generated.batch(BATCH).prefetch(AUTOTUNE)},
    )
    yield "crop, flip", pair(False)


def tables() -> Iterator[tuple[str, Pipelines]]:
    split = tfshard.open(clicks())["train"]
    kinds = {"int64": (tf.int64, 0), "float": (tf.float32, 0.0), "bytes": (tf.string, "")}
    spec = {name: tf.io.FixedLenFeature([], *kinds[feature.type]) for name, feature in split.features.items()}
    for size in (ROWS, BATCH):
        tuned = (
            by_hand(split, 20_000)
            .batch(size)
            .map(lambda payloads: tf.io.parse_example(payloads, spec), AUTOTUNE)
        )
        ours = split.load(size, shuffle=True, repeat=True, shuffle_bytes="18MB")
        yield f"click rows, {size} a batch", {"load": ours, "hand-tuned tf.data": tuned.prefetch(AUTOTUNE)}


def speckled(image: Any) -> Any:
    """Pure Python, which holds the GIL throughout: several milliseconds a call."""
    values = image.ravel().tolist()
    for _ in range(10):
        values = [(value * 31 + at) % 256 for at, value in enumerate(values)]
    return np.array(values, np.uint8).reshape(image.shape)


def python() -> Iterator[tuple[str, Pipelines]]:
    folder = CACHE / "reading-thumbnails"
    if not (folder / "manifest.json").exists():
        photos()
        tfshard.convert(CACHE / "reading-sources", folder, steps=[tfshard.Resize(64)])
    split = tfshard.open(folder)["train"]

    def in_process(record: dict[str, tf.Tensor]) -> tf.Tensor:
        return tf.py_function(lambda image: speckled(image.numpy()), [record["image"]], tf.uint8)

    ours = split.load(
        BATCH, columns="image", repeat=True, python_map=lambda record: {"image": speckled(record["image"])}
    )
    theirs = (
        split.load(columns="image", repeat=True).map(in_process, AUTOTUNE).batch(BATCH).prefetch(AUTOTUNE)
    )
    yield "pure-Python function", {"load": ours, "`tf.py_function`, parallel map": theirs}


def rates(dataset: tf.data.Dataset) -> list[float]:
    """Records a second in one window after another, once any lead that the buffers gave is used up."""
    batches, found = iter(dataset), []
    next(batches)
    for _ in range(1 + WINDOWS):
        start, count = time.perf_counter(), 0
        while time.perf_counter() - start < SECONDS:
            count += len(tf.nest.flatten(next(batches))[0])
        found.append(count / (time.perf_counter() - start))
    return found[1:]


def loading() -> Iterator[Table]:
    rows = []
    for case, pipelines in itertools.chain(images(), tables(), python()):
        ours, *others = map(rates, pipelines.values())
        for peer, theirs in zip(list(pipelines)[1:], others, strict=True):
            ratios = (ratio(pick(ours) / pick(theirs)) for pick in (statistics.median, min))
            rows.append([case, whole(statistics.median(ours)), peer, *ratios])
    header = "work", "`load`, records/s", "peer", "`load` over it, median window", "slowest window"
    yield Table("loading", header, rows)
