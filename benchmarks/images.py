"""Speed and memory on images."""

import io
import json
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks import image_inputs
from benchmarks.measure import CACHE, Run, converted, peer_python, run, scratch
from benchmarks.results import Cell, Table, ratio, whole
from tfshard import CropCircle, Resize
from tfshard.core.media.image.geometry import Size
from tfshard.core.media.image.options import PictureOptions
from tfshard.core.media.image.picture import Picture, open_picture

PEERS = Path(__file__).with_name("images_peers.py")
SMALL_FILES, ARRAYS, FUNDUS_FILES, PHOTO_FILES, STEP_FILES = 200_000, 60_000, 2002, 20_000, 1000
HEADER = ("job", "program", "images/s", "tfshard's rate over it")


def convert(source: Path, count: int, *flags: object, workers: int = 2) -> Run:
    done = converted(source, "--workers", workers, *flags)
    if json.loads(done.stdout)["records"] != count:
        raise SystemExit(f"expected {count} records: {done.stdout}")
    return done


def _rate(source: Path, count: int, *flags: object, workers: int = 2) -> float:
    return count / convert(source, count, *flags, workers=workers).seconds


def _scripts(job: str, source: Path, count: int, name: str) -> dict[str, float]:
    """The usual script, and the same on two processes with the quickest gzip."""
    rates = {}
    for title, processes, level in ((name, 1, 6), ("the same on 2 processes, gzip 1", 2, 1)):
        with scratch() as folder:
            words = job, source, folder, count, processes, level
            done = run(sys.executable, "-m", "benchmarks.image_scripts", *words, offline=True)
        rates[title] = count / float(done.stdout)
    return rates


def _rows(job: str, ours: float, peers: Mapping[str, float]) -> list[list[Cell]]:
    shown = whole if ours > 1000 else ratio
    theirs: list[list[Cell]] = [["", name, shown(rate), ratio(ours / rate)] for name, rate in peers.items()]
    return [[job, "tfshard", shown(ours), ""], *theirs]


def small() -> Iterator[Table]:
    jpegs, arrays = image_inputs.small_jpegs(SMALL_FILES), image_inputs.small_arrays(ARRAYS)
    loop = "a loop that reads each file, unchecked"
    rows = _rows(
        "JPEGs, passed through", _rate(jpegs, SMALL_FILES), _scripts("files", jpegs, SMALL_FILES, loop)
    )
    rows += _rows(
        "JPEGs, resized to 32",
        _rate(jpegs, SMALL_FILES, "--resize", 32),
        _scripts("pillow", jpegs, SMALL_FILES // 10, "a Pillow loop"),
    )
    rows += _rows("arrays", _rate(arrays, ARRAYS), _scripts("arrays", arrays, ARRAYS, "the `image_raw` loop"))
    yield Table("small images", HEADER, rows)


def photos() -> Iterator[Table]:
    source = image_inputs.photos(PHOTO_FILES)
    python = peer_python("tfds", "tensorflow-datasets", "tensorflow", "pillow", "importlib_resources")
    with scratch() as folder:
        tfds = PHOTO_FILES / run(python, PEERS, "tfds", source, folder / "out", offline=True).seconds
    loops = _scripts("files", source, PHOTO_FILES // 10, "a loop that reads each file, unchecked")
    rows = _rows("passed through", _rate(source, PHOTO_FILES), loops | {"TensorFlow Datasets": tfds})
    python = peer_python("img2dataset", "img2dataset", "tensorflow", "tensorflow-io")
    with scratch() as folder:
        theirs = run(python, PEERS, "img2dataset", source, folder / "out", offline=True)
        written = sum(json.loads(path.read_text())["successes"] for path in folder.glob("out/*_stats.json"))
    ours = _rate(source, PHOTO_FILES, "--resize", 256, "--resize-mode", "pad")
    yield Table(
        "photos", HEADER, rows + _rows("padded to 256", ours, {"img2dataset": written / theirs.seconds})
    )


def reduced_decode_psnr(data: bytes) -> float:
    """The 512 px crop from the reduced decode, against the same crop from Pillow's full decode."""
    options = PictureOptions()
    fast = CropCircle().before([Resize(512)])(open_picture(data, options))
    x, y, radius = (fast.findings[f"circle/{name}"] for name in ("x", "y", "radius"))
    side = round(2 * radius)
    left, top = round(x - side / 2), round(y - side / 2)
    full = Picture.from_array(np.asarray(Image.open(io.BytesIO(data)))).cropped(left, top, Size(side, side))
    exact = Resize(512)(full).pixels.astype(np.float64)
    return float(10 * np.log10(255**2 / np.mean((Resize(512)(fast).pixels - exact) ** 2)))


def fundus() -> Iterator[Table]:
    source = image_inputs.fundus(FUNDUS_FILES)
    ours = _rate(source, FUNDUS_FILES, "--preset", "fundus")
    peers = _scripts("fundus", source, 70, "an OpenCV script")
    peers["decoding alone, on 2 threads"] = FUNDUS_FILES / float(
        run(sys.executable, PEERS, "decode", source).stdout
    )
    yield Table("fundus", HEADER[1:], [row[1:] for row in _rows("", ours, peers)])
    lowest = min(reduced_decode_psnr(path.read_bytes()) for path in image_inputs.full_size_fundus())
    yield Table("reduced decode", ["lowest PSNR against a full decode"], [[f"{lowest:.1f} dB"]])


def step() -> Iterator[Table]:
    source = image_inputs.photos(STEP_FILES)
    one, two = (_rate(source, STEP_FILES, "--step", f"{PEERS}:busy_step", workers=count) for count in (1, 2))
    yield Table(
        "step", ("images/s, 1 worker", "2 workers", "ratio"), [[ratio(one), ratio(two), ratio(two / one)]]
    )


def memory() -> Iterator[Table]:
    large = CACHE / "50-megapixels.jpg"
    if not large.exists():
        Image.open(image_inputs.full_size_fundus()[0]).resize((8660, 5774)).save(large, quality=90)
    rows = []
    # CLAHE before the resize needs every pixel, which is the worst case.
    for flags, few in ((("--preset", "fundus"), 20), (("--clahe", "--resize", "512"), 4)):
        runs = (
            convert(image_inputs.repeated("large", [large], count), count, *flags)
            for count in (few, 10 * few)
        )
        rows.append([f"`{' '.join(flags)}`", few, *(whole(done.peak_bytes / 1e6) for done in runs)])
    yield Table("image memory", ("flags", "files", "peak MB", "for ten times the files"), rows)
