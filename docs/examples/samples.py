"""Generates the small sources that the manual uses: `python samples.py FOLDER`."""

import csv
import json
import sys
import wave
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

SHAPES = {"circle": (225, 90, 60), "square": (50, 120, 220), "triangle": (60, 170, 100)}

Box = tuple[int, int, int, int]


def make_samples(folder: Path) -> None:
    random = np.random.default_rng(0)
    folder.mkdir(parents=True, exist_ok=True)
    for make in (photos, retina, shapes, trips, lines, sounds, proteins):
        make(folder, random)


def photos(folder: Path, random: np.random.Generator) -> None:
    """photos/CLASS/*.jpg"""
    for name in SHAPES:
        (folder / "photos" / name).mkdir(parents=True, exist_ok=True)
        for number in range(40):
            image = _backdrop(random, 160, 120)
            _draw(image, name, random)
            image.save(folder / "photos" / name / f"{name}_{number:02d}.jpg", quality=90)


def retina(folder: Path, random: np.random.Generator) -> None:
    """retina/*.jpg, two eyes of each patient, and retina.csv with a level for each."""
    (folder / "retina").mkdir(exist_ok=True)
    rows = ["image,level"]
    for name in (f"{patient}_{eye}" for patient in range(10, 22) for eye in ("left", "right")):
        image = Image.new("RGB", (960, 640))
        pen = ImageDraw.Draw(image)
        x, y, radius = 480 + random.uniform(-40, 40), 320 + random.uniform(-12, 12), random.uniform(270, 300)
        pen.circle((x, y), radius, fill=(int(random.uniform(150, 200)), 80, 40))
        pen.circle((x + 130, y), 36, fill=(240, 200, 130))
        for angle in random.uniform(0.9, 5.4, 12):
            pen.line((x + 130, y, x + 240 * np.cos(angle), y + 240 * np.sin(angle)), (120, 35, 25), 4)
        image.filter(ImageFilter.GaussianBlur(1.5)).save(folder / "retina" / f"{name}.jpg", quality=90)
        rows.append(f"{name},{random.integers(3)}")
    (folder / "retina.csv").write_text("\n".join(rows) + "\n")


def shapes(folder: Path, random: np.random.Generator) -> None:
    """shapes/*.jpg with COCO annotations in shapes/annotations.json."""
    (folder / "shapes").mkdir(exist_ok=True)
    images, annotations = [], list[dict[str, object]]()
    for number in range(1, 41):
        image = _backdrop(random, 320, 240)
        for category in random.integers(len(SHAPES), size=random.integers(1, 4)).tolist():
            left, top, right, bottom = _draw(image, list(SHAPES)[category], random)
            box = [left, top, right - left, bottom - top]
            place = {"id": len(annotations) + 1, "image_id": number, "category_id": category + 1}
            annotations.append(place | {"bbox": box, "area": box[2] * box[3], "iscrowd": 0})
        image.save(folder / "shapes" / f"{number:03d}.jpg", quality=90)
        images.append({"id": number, "file_name": f"{number:03d}.jpg", "width": 320, "height": 240})
    categories = [{"id": number, "name": name} for number, name in enumerate(SHAPES, 1)]
    document = {"images": images, "annotations": annotations, "categories": categories}
    (folder / "shapes" / "annotations.json").write_text(json.dumps(document))


def trips(folder: Path, random: np.random.Generator) -> None:
    """trips.csv, with some empty cells."""
    with open(folder / "trips.csv", "w", newline="") as stream:
        table = csv.writer(stream)
        table.writerow(["trip", "driver", "miles", "fare", "passengers", "payment", "tipped"])
        for trip in range(5000):
            miles = round(random.gamma(2, 2) * 4) / 4
            passengers = "" if random.random() < 0.05 else random.integers(1, 5)
            payment = ("card", "cash", "voucher")[random.integers(3)]
            tipped = int(random.random() < (0.8 if payment == "card" else 0.2))
            table.writerow(
                [trip, f"d{random.integers(200)}", miles, 3 + 2 * miles, passengers, payment, tipped]
            )


def lines(folder: Path, random: np.random.Generator) -> None:
    """lines.txt"""
    words = ["a", "shard", "holds", "many", "records", "and", "every", "block", "is", "checked", "twice"]
    sentences = (" ".join(random.choice(words, random.integers(4, 14))) for _ in range(2000))
    (folder / "lines.txt").write_text("\n".join(sentences) + "\n")


def sounds(folder: Path, random: np.random.Generator) -> None:
    """sounds/CLASS/*.wav"""
    for name, pitch in {"low": 220, "high": 880}.items():
        (folder / "sounds" / name).mkdir(parents=True, exist_ok=True)
        for number in range(10):
            seconds = np.arange(random.integers(2000, 4000)) / 8000
            with wave.open(str(folder / "sounds" / name / f"{name}_{number}.wav"), "wb") as sound:
                sound.setparams((1, 2, 8000, 0, "NONE", ""))
                sound.writeframes((9000 * np.sin(2 * np.pi * pitch * seconds)).astype("<i2").tobytes())


def proteins(folder: Path, random: np.random.Generator) -> None:
    """proteins.fasta"""
    with open(folder / "proteins.fasta", "w") as stream:
        for number in range(60):
            letters = "".join(random.choice(list("ACDEFGHIKLMNPQRSTVWY"), random.integers(70, 120)))
            stream.write(
                f">P{number:05d} {('enzyme', 'hormone')[number % 2]}\n{letters[:60]}\n{letters[60:]}\n"
            )


def _backdrop(random: np.random.Generator, width: int, height: int) -> Image.Image:
    corners = random.integers(190, 250, (2, 2, 3), np.uint8)
    return Image.fromarray(corners).resize((width, height), Image.Resampling.BILINEAR)


def _draw(image: Image.Image, name: str, random: np.random.Generator) -> Box:
    side = int(random.uniform(0.25, 0.5) * image.height)
    left, top = int(random.integers(image.width - side)), int(random.integers(image.height - side))
    box = left, top, left + side, top + side
    pen = ImageDraw.Draw(image)
    if name == "triangle":
        pen.polygon([(left, top + side), (left + side // 2, top), (left + side, top + side)], SHAPES[name])
    else:
        (pen.ellipse if name == "circle" else pen.rectangle)(box, SHAPES[name])
    return box


if __name__ == "__main__":
    make_samples(Path(sys.argv[1]))
