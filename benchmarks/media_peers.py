"""What converting DICOM, sound and video is measured against: `python -m benchmarks.media_peers KIND JOB FOLDER N`.

Each prints the files that it does in a second, timed without its imports.
"""

import io
import multiprocessing
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
import pydicom
import soundfile
import soxr
from pydicom.pixels import apply_modality_lut, apply_voi_lut


def dicom_script(path: str) -> list[bytes]:
    file = pydicom.dcmread(path)
    values = apply_voi_lut(apply_modality_lut(file.pixel_array, file), file)
    pixels = ((values - values.min()) / np.ptp(values) * 255).astype(np.uint8)
    return [cv2.imencode(".png", cv2.resize(pixels, (512, 512), interpolation=cv2.INTER_AREA))[1].tobytes()]


def audio_script(path: str) -> list[bytes]:
    samples, rate = soundfile.read(path, dtype="float32")
    soundfile.write(stream := io.BytesIO(), soxr.resample(samples, rate, 16000), 16000, format="WAV")
    return [stream.getvalue()]


def video_script(path: str) -> list[bytes]:
    capture, frames = cv2.VideoCapture(path), []
    count = int(capture.get(cv2.CAP_PROP_FRAME_COUNT))
    wanted = set(np.linspace(0, count - 1, 16).round().astype(int).tolist())
    for at in range(count):
        if capture.grab() and at in wanted:
            small = cv2.resize(capture.retrieve()[1], (224, 224), interpolation=cv2.INTER_AREA)
            frames.append(cv2.imencode(".jpg", small)[1].tobytes())
    assert len(frames) == 16
    return frames


def dicom_decode(path: str) -> int:
    return pydicom.dcmread(path).pixel_array.size


def audio_decode(path: str) -> int:
    return len(soundfile.read(path, dtype="int16")[0])


def video_decode(path: str) -> int:
    with av.open(path) as file:
        file.streams.video[0].codec_context.thread_count = 1
        return sum(1 for _ in file.decode(video=0))


def _write(script: Callable[[str], list[bytes]], paths: list[str]) -> None:
    tf: Any = sys.modules["tensorflow"]
    with tempfile.TemporaryDirectory() as folder, tf.io.TFRecordWriter(f"{folder}/out", "GZIP") as writer:
        for path in paths:
            features = {
                "data": tf.train.Feature(bytes_list=tf.train.BytesList(value=script(path))),
                "label": tf.train.Feature(
                    int64_list=tf.train.Int64List(value=[int(Path(path).parent.name[-1])])
                ),
            }
            writer.write(tf.train.Example(features=tf.train.Features(feature=features)).SerializeToString())


def main(kind: str, job: str, folder: str, count: str) -> None:
    """`job` is `decode`, or how many processes run the script."""
    import tensorflow  # noqa: F401

    paths = sorted(map(str, Path(folder).glob("*/*")), key=lambda path: int(Path(path).stem))[: int(count)]
    script = globals()[f"{kind}_script"]
    with multiprocessing.get_context("fork").Pool(2) as pool:
        start = time.perf_counter()
        if job == "decode":
            pool.map(globals()[f"{kind}_decode"], paths, chunksize=3)
        elif job == "1":
            _write(script, paths)
        else:
            pool.starmap(_write, [(script, paths[half::2]) for half in range(2)])
        print(len(paths) / (time.perf_counter() - start))


if __name__ == "__main__":
    main(*sys.argv[1:])
