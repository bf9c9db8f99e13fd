"""Generates the small sources that the manual uses: `python samples.py FOLDER`."""

import csv
import importlib.util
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
    for make in (photos, retina, shapes, trips, lines, sounds, proteins, fields, segments, links):
        make(folder, random)
    for library, make in {"pydicom": scans, "nibabel": volumes, "av": videos}.items():
        if importlib.util.find_spec(library):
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
        _fundus(random).save(folder / "retina" / f"{name}.jpg", quality=90)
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
    """lines.txt, and a tokenizer.json for its words."""
    words = ["a", "shard", "holds", "many", "records", "and", "every", "block", "is", "checked", "twice"]
    sentences = (" ".join(random.choice(words, random.integers(4, 14))) for _ in range(2000))
    (folder / "lines.txt").write_text("\n".join(sentences) + "\n")
    _word_tokenizer(folder / "tokenizer.json", words)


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


def fields(folder: Path, random: np.random.Generator) -> None:
    """fields/*.tif, with six bands of 16 bits."""
    import tifffile

    (folder / "fields").mkdir(exist_ok=True)
    for number in range(3):
        bands = np.dstack([_backdrop(random, 256, 256) for _ in range(2)]).astype(np.uint16) * 40
        tifffile.imwrite(
            folder / f"fields/{number}.tif", bands, photometric="minisblack", planarconfig="contig"
        )


def segments(folder: Path, random: np.random.Generator) -> None:
    """segments/images/*.jpg, and their masks in segments/masks, with a colour for each shape."""
    for name in ("images", "masks"):
        (folder / "segments" / name).mkdir(parents=True, exist_ok=True)
    for number in range(12):
        _draw(mask := Image.new("RGB", (160, 120)), list(SHAPES)[number % 3], random)
        image = _backdrop(random, 160, 120)
        image.paste(mask, mask=mask.convert("L").point(lambda value: 255 * (value > 0)))
        image.save(folder / f"segments/images/{number}.jpg", quality=90)
        mask.save(folder / f"segments/masks/{number}.png")


def links(folder: Path, random: np.random.Generator) -> None:
    """links.csv, with the addresses of some photos on a server of your own. The last one is dead."""
    names = [(shape, f"{shape}_{number:02d}") for shape in SHAPES for number in range(5)] + [
        ("circle", "gone")
    ]
    rows = (f"http://127.0.0.1:8731/photos/{shape}/{name}.jpg,{shape}\n" for shape, name in names)
    (folder / "links.csv").write_text("url,label\n" + "".join(rows))


def scans(folder: Path, random: np.random.Generator) -> None:
    """scans/CLASS/PATIENT/IM*, a CT series of each patient."""
    import pydicom

    for patient in range(8):
        own = folder / "scans" / ("clear", "nodule")[patient % 2] / f"case{patient}"
        own.mkdir(parents=True, exist_ok=True)
        for number, values in enumerate(_phantom(random, patient % 2)[0]):
            file = pydicom.Dataset()
            file.SOPClassUID, file.Modality = pydicom.uid.CTImageStorage, "CT"
            file.PatientID, file.SeriesInstanceUID = f"P{patient}", f"1.2.3.{patient}"
            file.ImagePositionPatient, file.ImageOrientationPatient = [0, 0, 5 * number], [1, 0, 0, 0, 1, 0]
            file.PixelSpacing, file.WindowCenter, file.WindowWidth = [2, 2], 40, 400
            file.RescaleSlope, file.RescaleIntercept = 1, -1024
            file.set_pixel_data((values + 1024).astype(np.uint16), "MONOCHROME2", 12)
            file.save_as(own / f"IM{number}", enforce_file_format=True)


def volumes(folder: Path, random: np.random.Generator) -> None:
    """organs/images/*.nii.gz, and their masks in organs/labels."""
    import nibabel

    for number in range(6):
        for name, values in zip(("images", "labels"), _phantom(random, 1), strict=True):
            (folder / "organs" / name).mkdir(parents=True, exist_ok=True)
            image = nibabel.Nifti1Image(values.T, np.diag([-2.0, -2, 5, 1]))
            nibabel.save(image, folder / "organs" / name / f"{number}.nii.gz")


def videos(folder: Path, random: np.random.Generator) -> None:
    """videos/CLASS/*.mp4, of three seconds each."""
    import av

    for number in range(8):
        (own := folder / "videos" / ("left", "right")[number % 2]).mkdir(parents=True, exist_ok=True)
        _draw(image := _backdrop(random, 160, 120), "circle", random)
        with av.open(str(own / f"{number}.mp4"), "w") as file:
            track = file.add_stream("h264", 10, width=160, height=120)
            for at in range(30):
                pixels = np.roll(np.asarray(image), (-2, 2)[number % 2] * at, axis=1)
                file.mux(track.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
            file.mux(track.encode())


def _fundus(random: np.random.Generator) -> Image.Image:
    """A dim disc on black, with a bright optic disc from which faint vessels wind."""
    x, y, radius = 480 + random.uniform(-40, 40), 320 + random.uniform(-12, 12), random.uniform(270, 300)
    image = Image.new("RGB", (960, 640), (165, 80, 40))
    pen = ImageDraw.Draw(image)
    pen.circle((x + 130, y), 34, fill=(215, 150, 90))
    for angle in random.uniform(0, 2 * np.pi, 22):
        turns = angle + np.cumsum(random.normal(0, 0.16, 30))
        path = np.cumsum(14 * np.stack([np.cos(turns), np.sin(turns)], 1), 0) + np.array([x + 130, y])
        pen.line(path.ravel().tolist(), (148, 62, 33), int(random.integers(2, 7)), "curve")
    rows, columns = np.ogrid[:640, :960]
    distance = np.hypot(rows - y, columns - x)[..., None] / radius
    light = (distance < 1) * (1 - 0.4 * distance**2) * random.uniform(0.75, 1)
    return Image.fromarray((np.asarray(image) * light).astype(np.uint8)).filter(ImageFilter.GaussianBlur(1.2))


def _word_tokenizer(path: Path, words: list[str]) -> None:
    vocabulary = {word: number for number, word in enumerate(["[UNK]", "</s>", *words])}
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    document = {
        "version": "1.0",
        "added_tokens": [{"id": 1, "content": "</s>", "special": True} | flags],
        "pre_tokenizer": {"type": "Whitespace"},
        "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": "[UNK]"},
    }
    path.write_text(json.dumps(document))


def _phantom(random: np.random.Generator, nodules: int) -> tuple[np.ndarray, np.ndarray]:
    """Twelve slices of a body in Hounsfield units, and the mask of its nodule."""
    z, y, x = np.ogrid[:12, :64, :64]
    body = np.hypot(y - 32, (x - 32) * 0.8) + 0 * z < 22
    mask = (
        np.hypot(np.hypot(y - random.uniform(24, 40), x - random.uniform(24, 40)), 2.5 * (z - 6))
        < 8 * nodules
    )
    values = np.where(body, 30 + 150 * mask + random.normal(0, 10, body.shape), -1000)
    return values.astype(np.int16), mask.astype(np.uint8)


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
