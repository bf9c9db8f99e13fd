"""How much of a local job more cores could share."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks import image_inputs, tables_inputs
from benchmarks.measure import CACHE, DATA, TFSHARD, converted, peer_python, run, scratch
from benchmarks.results import Cell, Figure, Table, ratio

Job = tuple[str, Path, Path, tuple[object, ...]]
"""Its name, its source, a tiny source of the same kind, and its flags."""


def _coco(copies: int) -> Path:
    """The public COCO sample, many times over."""
    path = CACHE / f"coco-copies-{copies}" / "instances.json"
    if not path.exists():
        sample = json.loads((DATA / "coco/annotations/instances_train2017.json").read_text())
        originals = [DATA / "coco/train2017" / image["file_name"] for image in sample["images"]]
        count, place = len(originals), {image["id"]: at for at, image in enumerate(sample["images"])}
        folder = image_inputs.repeated("coco", originals, count * copies)
        images = [
            sample["images"][at % count] | {"id": at, "file_name": f"{folder}/class{at % 5}/{at:06d}.jpg"}
            for at in range(count * copies)
        ]
        boxes = (
            box | {"image_id": copy * count + place[box["image_id"]]}
            for copy in range(copies)
            for box in sample["annotations"]
        )
        annotations = [box | {"id": at} for at, box in enumerate(boxes)]
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(sample | {"images": images, "annotations": annotations}))
    return path


def _jobs(folder: Path) -> Iterator[Job]:
    small, photos, fundus = image_inputs.small_jpegs, image_inputs.photos, image_inputs.fundus
    yield "600,000 small JPEGs", small(600_000), small(10), ()
    yield "400,000 of them, resized to 32", small(400_000), small(10), ("--resize", 32)
    yield "60,000 photos", photos(60_000), photos(10), ()
    yield "20,000 photos, resized to 256", photos(20_000), photos(10), ("--resize", 256)
    yield "2,002 fundus photographs, with the preset", fundus(2002), fundus(1), ("--preset", "fundus")
    yield "COCO, 30,000 images", _coco(600), _coco(1), ()
    for name, make, times in (
        ("JSON Lines", tables_inputs.json_lines, 6),
        ("click log", tables_inputs.click_log, 4),
    ):
        source = tables_inputs.repeated(make(), times, folder / make().name)
        yield f"{times} GB of {name}", source, make(10_000), ()
        source.unlink()


def _measured(command: str, source: object, *flags: object) -> dict[str, float]:
    py_spy = peer_python("py-spy", "py-spy").with_name("py-spy")
    with scratch() as folder:
        words = command, source, folder / "out", "--workers", 2, *flags
        return json.loads(run(sys.executable, "-m", "benchmarks.serial_job", py_spy, *words).stdout)


def _row(command: str, name: str, source: Path, tiny: Path, flags: tuple[object, ...]) -> list[Cell]:
    whole, start = _measured(command, source, *flags), _measured(command, tiny, *flags)
    work, gil, serial = (max(whole[key] - start[key], 0) for key in ("work", "gil", "serial"))
    return [name, Figure(work, ".0f"), Figure(gil / work, ".1%"), Figure(serial / work, ".1%")]


def serial() -> Iterator[Table]:
    with scratch() as folder:
        rows = [_row("convert", *job) for job in _jobs(folder)]
        for name, count in (("large", 200_000), ("tiny", 10)):
            run(*TFSHARD, "convert", image_inputs.photos(count), folder / name)
        rows.append(_row("reshard", "`reshard`, 13 GB", folder / "large", folder / "tiny", ()))
    yield Table("serial", ("job", "seconds of work", "GIL held", "serial share"), rows)


def two_workers() -> Iterator[Table]:
    def seconds(workers: int, *flags: object) -> float:
        large, tiny = (
            converted(image_inputs.small_jpegs(count), "--workers", workers, *flags)
            for count in (200_000, 10)
        )
        return large.seconds - tiny.seconds

    rows = []
    for name, flags in (("passed through", ()), ("resized to 32", ("--resize", 32))):
        one, two = seconds(1, *flags), seconds(2, *flags)
        rows.append([name, Figure(one), Figure(two), ratio(one / two)])
    yield Table("two workers", ("200,000 small JPEGs", "seconds, 1 worker", "2 workers", "ratio"), rows)
